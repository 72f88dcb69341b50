from thawline.testing import StrategyContract


class TestItemCF(StrategyContract):
    plugin = "item_cf"
