from types import SimpleNamespace

import numpy as np
import pytest

from thawline.pipeline import Request
from thawline.pipeline.host import LocalHost
from thawline.plugin import HOUR, Example, History, Query, Ranking, Table, TrainingData
from thawline.testing import Sandbox, StrategyContract
from thawline.testing.contract import populate
from thawline_plugins.blend import Blend, BlendOptions

ITEMS, NOW = np.arange(40), 1_000 * HOUR
CATALOGUE = SimpleNamespace(publish_times=NOW - (1 + ITEMS) * HOUR)


class TestContract(StrategyContract):
    plugin = "blend"
    options = {"sources": ["popular", "item_cf", "content"]}  # noqa: RUF012


class Anything:
    def top(self, items, scores, limit):
        best = np.argsort(-scores, kind="stable")[:limit]
        return items[best], scores[best]


def query_of(sources, length=3, interests=()):
    rankings = [
        Ranking(*Anything().top(ITEMS[: len(scores)], scores, 40), f"by {name}", name)
        for name, scores in sources.items()
    ]
    history = History.of([(0, NOW, 1.0, np.nan, True)] * length)
    request = "", "", history, {}, interests, {}, 10, 40, NOW, NOW, np.inf, None, None, None
    table = Table.of(list(sources), rankings)
    return Query(*request, False, False, {}, print, Anything(), None, table)


def fitted(examples):
    blend = Blend("blend", BlendOptions(), CATALOGUE, LocalHost())
    blend.load(blend.fit(TrainingData(None, 10.0, examples=examples)))
    return blend


def hit_rate(blend, examples):
    return np.mean([blend.recommend(each.query).items[0] == each.item for each in examples])


def examples_of(count, choose, seed, lengths=(3,)):
    """Source `a` gives counts, and `content` signed scores on another scale."""
    rng, examples = np.random.default_rng(seed), []
    for _ in range(count):
        a, b = rng.normal(size=(2, 40))
        length = rng.choice(lengths)
        query = query_of({"a": 1e4 * np.exp(a), "content": b - 7}, length)
        examples.append(Example(query, int(choose(a, b, length).argmax())))
    return examples


def test_unfitted_it_fuses_by_reciprocal_rank_and_credits_the_sources():
    query = query_of({"a": np.array([9, 8, 1, 2, 3.0]), "b": np.array([1, 8, 9, 3, 2.0])})
    ranking = fitted([]).recommend(query)
    assert ranking.items[0] == 1
    assert (ranking.source(0), ranking.reason(2)) == ("a", "by b")


@pytest.mark.parametrize(
    "choose",
    [
        pytest.param(lambda a, b, length: a + b, id="both sources"),
        pytest.param(lambda a, b, length: a if length < 5 else b, id="by history length"),
        pytest.param(lambda a, b, length: a - np.log(2 + ITEMS), id="newer items"),
    ],
)
def test_it_learns_what_no_source_knows(choose):
    blend = fitted(examples_of(600, choose, 0, (1, 30)))
    assert hit_rate(blend, examples_of(100, choose, 1, (1, 30))) > 0.75


def test_with_few_examples_it_is_as_good_as_its_best_source():
    def choose(a, b, length):
        return b

    assert hit_rate(fitted(examples_of(40, choose, 0)), examples_of(100, choose, 1)) > 0.9


def test_stated_interests_count_though_the_log_shows_no_use_for_content():
    blend = fitted(examples_of(100, lambda a, b, length: a, 0))
    sources = {"a": 1e4 * np.exp(-ITEMS / 10), "content": ITEMS / 10 - 7}

    def on_topic(**request):
        return (blend.recommend(query_of(sources, **request)).items[:10] >= 30).sum()

    assert on_topic(length=0) == 0
    assert on_topic(length=0, interests=["x"]) == 10
    assert 0 < on_topic(length=99, interests=["x"]) < on_topic(length=3, interests=["x"]) < 10


@pytest.mark.parametrize(("worth", "length", "spare"), [(0, 30, ["c"]), (1, 30, []), (0, 3, [])])
def test_a_source_that_adds_nothing_becomes_spare(worth, length, spare):
    rng, examples = np.random.default_rng(0), []
    for _ in range(3_000):
        a, b, c = rng.normal(size=(3, 40))
        chosen = (4 * a + 3 * b + worth * c + rng.gumbel(size=40)).argmax()
        examples.append(Example(query_of({"a": a, "b": b, "c": c}, length), int(chosen)))
    assert fitted(examples).spare_sources == spare


def test_a_spare_source_is_asked_only_where_the_others_are_not_enough():
    with Sandbox('[strategies.personal]\nsources = ["popular", "content"]') as sandbox:
        populate(sandbox)
        sandbox.engine.plugins["personal"].plugin.spare_sources = ["content"]
        requests = [
            Request("user-9", explain=True),
            Request("user-9", explain=True, interests=["bread"]),
            Request("user-9", explain=True, candidate_ids=list(sandbox.items)),
            Request("user-9", explain=True, count=60),
            Request("user-19", explain=True),
        ]
        answers = sandbox.recommend_many(requests)
    asked = [{source.name for source in answer.trace.sources} for answer in answers]
    assert ["content" in names for names in asked] == [False, True, True, True, False]
