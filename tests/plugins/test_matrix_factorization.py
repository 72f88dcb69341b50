import sys
from importlib.util import find_spec
from typing import ClassVar

import pytest

from support.optional import require
from thawline.plugin import MissingExtra
from thawline.testing import Sandbox, StrategyContract
from thawline.testing.contract import populate

CONFIG = """
[strategies]
als = { plugin = "matrix_factorization", factors = 6, regularization = 5, live_items = 3 }
[placements.default]
routes = [{ name = "all", use = "als" }]
rerank = []
fatigue = 0
"""


@pytest.fixture(autouse=True)
def als_extra():
    require(find_spec("implicit"), "the als extra is not installed")


class TestMatrixFactorization(StrategyContract):
    plugin = "matrix_factorization"
    options: ClassVar = {"factors": 8, "live_items": 16}


@pytest.fixture
def sandbox():
    with Sandbox(CONFIG) as sandbox:
        populate(sandbox)
        sandbox.fit()
        yield sandbox


def topics(sandbox, user_id):
    return {item_id.split("-")[0] for item_id in sandbox.recommend(user_id, count=4).item_ids}


def test_a_new_user_is_folded_in_at_once(sandbox):
    sandbox.event("new", "food-8")
    assert topics(sandbox, "new") == {"food"}
    for number in range(6, 9):
        sandbox.event("new", f"tech-{number}")
    assert topics(sandbox, "new") == {"tech"}


def test_a_new_item_reaches_those_like_its_first_readers(sandbox):
    sandbox.item("fresh", title="Just published")
    for user in 6, 9, 27, 6, 9:
        sandbox.event(f"user-{user}", "fresh")
    sandbox.event("fan", "sport-12")
    sandbox.event("cook", "food-12")
    assert "fresh" in sandbox.recommend("fan").item_ids
    assert "fresh" not in sandbox.recommend("cook").item_ids


def test_live_items_are_bounded(sandbox):
    for number in range(10):
        sandbox.event("user-9", f"fresh-{number}")
    assert len(sandbox.engine.plugins["als"].plugin.snapshot()["overlay"]) == 3


def test_names_the_missing_extra(sandbox, monkeypatch):
    monkeypatch.setitem(sys.modules, "implicit.cpu.als", None)
    with pytest.raises(MissingExtra, match=r"\[als\]"):
        sandbox.fit()
