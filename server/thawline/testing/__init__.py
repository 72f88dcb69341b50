"""The test kit for plugins. It runs them in the pipeline that serves, without a database."""

import pytest

pytest.register_assert_rewrite("thawline.testing.contract")

from thawline.testing.contract import RerankerContract, StrategyContract  # noqa: E402
from thawline.testing.sandbox import Sandbox  # noqa: E402

__all__ = ["RerankerContract", "Sandbox", "StrategyContract"]
