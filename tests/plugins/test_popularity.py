from thawline.testing import StrategyContract


class TestPopularity(StrategyContract):
    plugin = "popularity"
