import math
from typing import ClassVar

import numpy as np
import pytest

from support.optional import require
from thawline.domain.log import Entries
from thawline.testing import Sandbox, StrategyContract
from thawline_plugins.ftrl import learner

CONFIG = """
[strategies]
ftrl = { plugin = "ftrl", bits = 16 }
[placements.default]
routes = [{ name = "all", use = "ftrl" }]
rerank = []
repeats = true
fatigue = 0
"""


class TestAlone(StrategyContract):
    plugin = "ftrl"
    options: ClassVar = {"bits": 14}


class TestWithSources(StrategyContract):
    plugin = "ftrl"
    options: ClassVar = {"bits": 14, "sources": ["popular", "newest"]}


@pytest.mark.parametrize("rates", [(0.1, 1.0, 0.0, 1.0), (0.5, 0.5, 1.5, 0.1)])
def test_agrees_with_river(rates):
    try:
        from river import optim
    except ImportError:
        require(False, "river is not installed")
    rng = np.random.default_rng(0)
    truth, table = rng.normal(size=40), np.zeros((40, 2), np.float32)
    reference = optim.FTRLProximal(*rates)
    for _ in range(2_000):
        slots = rng.choice(40, 4, replace=False)
        clicked = bool(rng.logistic() < truth[slots].sum())
        # River refreshes a weight only in a step, and never back to 0. The paper does both first.
        weights = reference.step(dict.fromkeys(slots, 0.0), dict.fromkeys(slots, 0.0))
        odds = sum(weights.values())
        assert learner.predict(table, rates, slots) == pytest.approx(odds, abs=1e-4)
        reference.step(weights, dict.fromkeys(slots, 1 / (1 + math.exp(-odds)) - clicked))
        learner.learn(table, rates, slots, clicked)
    learnt = [learner.predict(table, rates, np.array([slot])) for slot in range(40)]
    assert np.corrcoef(learnt, truth)[0, 1] > 0.9


@pytest.fixture
def sandbox():
    with Sandbox(CONFIG) as sandbox:
        sandbox.item("clip", categories=("video",))
        sandbox.item("essay", categories=("text",))
        yield sandbox


def show(sandbox, user_id, chosen, context=None):
    for item_id in "clip", "essay":
        sandbox.event(user_id, item_id, "impression", context=context or {})
    sandbox.event(user_id, chosen, context=context or {})


def test_learns_what_each_context_and_profile_clicks(sandbox):
    for number in range(30):
        show(sandbox, f"p{number}", "clip", {"device": "phone"})
        show(sandbox, f"d{number}", "essay", {"device": "desk"})
        for user_id, age, chosen in (f"y{number}", 15.0, "clip"), (f"o{number}", 70.0, "essay"):
            sandbox.profile(user_id, age=age)
            show(sandbox, user_id, chosen)
    sandbox.profile("young", age=15.5)
    sandbox.profile("old", age=71.0)
    for _ in "online", "fitted":
        assert sandbox.recommend("new", context={"device": "phone"}).item_ids[0] == "clip"
        assert sandbox.recommend("new", context={"device": "desk"}).item_ids[0] == "essay"
        assert [sandbox.recommend(each).item_ids[0] for each in ("young", "old")] == [
            "clip",
            "essay",
        ]
        sandbox.fit()


def test_an_erased_user_leaves_no_weights(sandbox):
    show(sandbox, "ann", "clip")
    plugin, position = sandbox.engine.plugins["ftrl"].plugin, sandbox.engine.state.position + 1
    assert plugin.snapshot()["table"][2**15 :].any()
    sandbox.engine.apply(Entries(position, position, erased_users=["ann"]), {})
    assert not plugin.snapshot()["table"][2**15 :].any()
