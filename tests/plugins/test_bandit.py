from thawline.testing import StrategyContract


class TestBandit(StrategyContract):
    plugin = "bandit"
    options = {"sources": ["popular", "newest"]}  # noqa: RUF012
