"""Tests that need something a contributor may not have."""

import os
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).parents[3] / "shared" / "data"


def require(present, reason):
    """Skip without it, but fail in CI, where everything is installed."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def data_set(name):
    require((SHARED_DATA / name).is_dir(), f"../shared/data/{name} is not beside the checkout")
    return SHARED_DATA / name
