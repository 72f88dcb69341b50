from thawline.testing import StrategyContract


class TestContract(StrategyContract):
    plugin = "sequential"


class TestMaskedContract(StrategyContract):
    plugin = "sequential"
    options = {"objective": "masked"}  # noqa: RUF012
