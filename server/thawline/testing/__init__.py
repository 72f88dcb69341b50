"""The test kit for plugins. It runs them in the pipeline that serves, without a database."""

from thawline.testing.contract import RerankerContract, StrategyContract
from thawline.testing.sandbox import Sandbox

__all__ = ["RerankerContract", "Sandbox", "StrategyContract"]
