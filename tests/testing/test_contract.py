"""Each test of the contract fails for a plugin with the fault that it looks for."""

import inspect
import itertools

import numpy as np
import pytest

from support.trainees import spec
from thawline.plugin import Options, Ranking, Reranker, Strategy
from thawline.testing import RerankerContract, Sandbox, StrategyContract
from thawline.testing.contract import populate

INSTANCES = itertools.count()


class FaultOptions(Options):
    fault: str = ""


class Counting(Strategy):
    """Sound, unless it is given a fault."""

    options: FaultOptions
    inline = True

    def setup(self):
        self.counts, self.fitted_items = np.zeros(100), None
        self.fault, self.instance = self.options.fault, next(INSTANCES)

    def fit(self, data):
        self.fail("no events", not len(data.events))
        self.fail("one user", len(data.events.user_ids) == 1)
        return {"counts": np.bincount(data.events.items, minlength=100), "n": len(self.catalogue)}

    def load(self, state):
        self.fail("load")
        self.counts, self.fitted_items = state["counts"].astype(float), state["n"]

    def update(self, changes):
        for event in changes.events[: 1 if self.fault == "stretches" else None]:
            self.fail("dislike", event.weight < 0)
            self.counts[event.item] += 1

    def snapshot(self):
        return {} if self.fault == "snapshot" else {"counts": self.counts.copy()}

    def recommend(self, query):
        self.fail("unfitted", self.fitted_items is None)
        self.fail("newcomer", not query.history.count)
        self.fail("new items", self.fitted_items != len(self.catalogue))
        items = np.arange(0 if self.fault == "silent" else len(self.catalogue))
        scores = self.score(query, items)
        if self.fault in ("own seed", "query.rng"):
            rng = query.rng if self.fault == "query.rng" else np.random.default_rng(self.instance)
            scores = rng.random(len(items))
        return query.top(items, scores, f"For {query.user_id}")

    def score(self, query, items):
        return self.counts[items] * (np.nan if self.fault == "nan" else 1 + query.history.count)

    def recommend_many(self, queries):
        rankings = [self.recommend(query) for query in reversed(queries)][::-1]
        for ranking in rankings:
            if self.fault == "batch items":
                ranking.items = ranking.items[::-1]
            if self.fault == "batch reasons":
                ranking.reason = rankings[0].reason
        return rankings

    def score_many(self, queries, items):
        queries = queries[::-1] if self.fault == "batch scores" else queries
        return [self.score(*pair) * (1 + 1e-6) for pair in zip(queries, items, strict=True)]

    def fail(self, fault, condition=True):
        if self.fault == fault and condition:
            raise ValueError(fault)


class Reversing(Reranker):
    options: FaultOptions
    inline = True

    def rerank(self, query, ranking):
        return Ranking.empty() if self.options.fault == "silent" else ranking.take(np.s_[::-1])

    def rerank_many(self, queries, rankings):
        return rankings if self.options.fault == "batch" else super().rerank_many(queries, rankings)


class TestSoundStrategy(StrategyContract):
    plugin = f"{__name__}:Counting"


class TestSoundReranker(RerankerContract):
    plugin = f"{__name__}:Reversing"


def run(contract, test, fault):
    suite = contract()
    suite.options = {"fault": fault}
    method = getattr(suite, f"test_{test}")
    with Sandbox(suite.config()) as sandbox:
        if "fitted" in inspect.signature(method).parameters:
            populate(sandbox)
            sandbox.fit()
        method(sandbox)


BATCH = "batch_forms_agree_with_single_forms"
CAUGHT = {
    "empty_catalogue": ["no events", "load"],
    "one_user_with_one_item": ["one user"],
    "before_any_fit": ["unfitted"],
    "finds_items_of_its_own": ["silent", "nan", "load"],
    "unknown_user": ["newcomer"],
    "items_added_after_the_fit": ["new items", "silent"],
    "every_kind_of_event": ["dislike", "silent"],
    "same_seed_same_answer": ["own seed", "silent"],
    "save_and_load": ["snapshot", "silent"],
    "updates_do_not_depend_on_batching": ["stretches", "silent"],
    BATCH: ["batch items", "batch reasons", "batch scores"],
}


def test_every_test_is_shown_a_fault():
    assert {f"test_{n}" for n in CAUGHT} == {n for n in dir(StrategyContract) if n[:5] == "test_"}


@pytest.mark.parametrize(("test", "fault"), [(t, f) for t in CAUGHT for f in CAUGHT[t]])
def test_a_broken_strategy_fails(test, fault):
    with pytest.raises(ValueError if fault in ("no events", "one user") else AssertionError):
        run(TestSoundStrategy, test, fault)


@pytest.mark.parametrize(("test", "fault"), [("leaves_a_full_list", "silent"), (BATCH, "batch")])
def test_a_broken_reranker_fails(test, fault):
    with pytest.raises(AssertionError):
        run(TestSoundReranker, test, fault)


def test_a_batch_may_draw_its_random_numbers_in_another_order():
    run(TestSoundStrategy, BATCH, "query.rng")


def test_a_strategy_with_sources_gets_examples_from_sources_that_have_not_seen_them():
    config = f"""
        [strategies]
        latest = {{ {spec("Latest")} }}
        top = {{ {spec("Recorder", sources=["latest"])} }}
        [placements]
        default = {{ routes = [{{ name = "all", use = "top" }}], fallback = [], rerank = [] }}
        similar = {{ routes = [{{ name = "all", use = "top" }}], fallback = [] }}
    """
    with Sandbox(config) as sandbox:
        for number in range(50):
            sandbox.event(f"user-{number % 5}", f"item-{number}")
        sandbox.fit()
        assert sandbox.parts["top"].state == {"lengths": [8] * 5 + [9] * 5, "found": [False] * 10}
        assert len(sandbox.parts["latest"].state["items"]) == 50
