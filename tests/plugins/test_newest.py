from thawline.testing import StrategyContract


class TestNewest(StrategyContract):
    plugin = "newest"
