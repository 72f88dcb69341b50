from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pytest

from support.habits import read_one_topic_each
from support.logs import log_of
from thawline.pipeline import Request
from thawline.pipeline.host import LocalHost
from thawline.plugin import (
    DAY,
    HOUR,
    Changes,
    Example,
    History,
    Query,
    Ranking,
    Table,
    TrainingData,
)
from thawline.testing import Sandbox, StrategyContract
from thawline.testing.contract import TOPICS, populate
from thawline_plugins.blend import Blend, BlendOptions

ITEMS, NOW = np.arange(40), 1_000 * HOUR
KINDS = [("click", None), ("purchase", 1.0), ("purchase", 50.0)]
CLICK, CHEAP, DEAR = 0, 40, 80
"""Added to an item, they give the row of `EVENTS` that does this to it."""
EVENTS = log_of([("ann", f"i{n % 40}", NOW + n, *KINDS[n // 40]) for n in range(120)]).events


class Shelf(list):
    """A catalogue of items with these attributes."""

    publish_times = NOW - (1 + ITEMS) * HOUR

    def __init__(self, attributes=({},) * 40):
        super().__init__(SimpleNamespace(attributes=each) for each in attributes)


class TestContract(StrategyContract):
    plugin = "blend"
    options = {"sources": ["popular", "item_cf", "content"]}  # noqa: RUF012


class Anything:
    def top(self, items, scores, limit):
        best = np.argsort(-scores, kind="stable")[:limit]
        return items[best], scores[best]


def query_of(sources, length=3, interests=(), pause=0, user="", own=0):
    rankings = [
        Ranking(*Anything().top(ITEMS[: len(scores)], scores, 40), f"by {name}", name)
        for name, scores in sources.items()
    ]
    history = History.of([(own, NOW - pause - n, 1.0, np.nan, True) for n in range(length)])
    request = "", user, history, {}, interests, {}, 10, 40, NOW, NOW, np.inf, None, None, None
    table = Table.of(list(sources), rankings)
    return Query(*request, False, False, {}, print, Anything(), None, _table=table)


def fitted(examples, catalogue=None, **options):
    blend = Blend("blend", BlendOptions(**options), catalogue or Shelf(), LocalHost())
    blend.load(blend.fit(TrainingData(EVENTS, 10.0, examples=examples)))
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


def test_a_few_random_choices_leave_it_near_the_untrained_order():
    rng = np.random.default_rng(0)

    few = [examples_of(40, lambda *_: rng.gumbel(size=40), seed) for seed in range(3)]
    later = examples_of(200, lambda a, b, length: a + b, 9)
    assert min(hit_rate(fitted(each), later) for each in few) > 0.75 * hit_rate(fitted([]), later)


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
        for user in "user-9", "user-19":
            sandbox.event(user, f"{list(TOPICS)[2]}-0")  # which ends their streaks
        sandbox.engine.plugins["personal"].plugin.spare_sources = ["content"]
        requests = [
            Request("user-9", explain=True),
            Request("user-9", explain=True, interests=["bread"]),
            Request("user-9", explain=True, candidate_ids=list(sandbox.items)),
            Request("user-9", explain=True, count=60),
            Request("user-19", explain=True),
            Request("user-29", explain=True),
        ]
        answers = sandbox.recommend_many(requests)
    asked = [{source.name for source in answer.trace.sources} for answer in answers]
    assert ["content" in names for names in asked] == [False, True, True, True, False, True]


@pytest.mark.parametrize(("topic", "asked"), [("common", False), ("rare", True)])
def test_on_a_streak_a_spare_source_is_asked_if_the_others_lack_its_topic(topic, asked):
    with Sandbox('[strategies.personal]\nsources = ["popular", "content"]') as box:
        for name in "common", "rare", "other":
            for n in range(30):
                box.item(f"{name}-{n}", categories=(name,))
        for user in range(3):
            for n in range(30):
                box.event(f"reader-{user}", f"common-{n}")
        for n in range(10):
            box.event("fan", f"{topic}-{n}")
        box.engine.plugins["personal"].plugin.spare_sources = ["content"]
        answer = box.recommend("fan", explain=True)
    assert ("content" in {source.name for source in answer.trace.sources}) == asked
    assert sum(item.startswith(topic) for item in answer.item_ids) >= 8


def opinions(rng, **request):
    """A query, and the favourite of each of its three sources."""
    scores = dict(zip(("session", "taste", "popular"), rng.normal(size=(3, 40)), strict=True))
    query = query_of(scores, user=str(rng.integers(10**9)), **request)
    return query, {name: int(each.argmax()) for name, each in scores.items()}


def follows(blend, **request):
    """The source whose favourite most often leads the list."""
    rng = np.random.default_rng(1)
    asked = [opinions(rng, **request) for _ in range(30)]
    firsts = [each.items[0] for each in blend.recommend_many([query for query, _ in asked])]
    wins = [
        n for first, (_, best) in zip(firsts, asked, strict=True) for n in best if best[n] == first
    ]
    return max(set(wins), key=wins.count)


def taught(choose, pauses=(0,), count=300):
    """`choose` gives rows of `EVENTS`: the next choice, and then the later ones."""
    rng, examples = np.random.default_rng(0), []
    for pause in pauses * count:
        query, best = opinions(rng, pause=pause)
        later = EVENTS.take(np.array(choose(best, pause)))
        examples.append(Example(query, int(later.items[0]), later))
    return examples


def test_taste_answers_after_a_pause_that_the_log_has_not_seen():
    blend = fitted(taught(lambda best, _: [best["session"], best["taste"] + CHEAP]))
    assert follows(blend) == "session"
    assert follows(blend, pause=400 * DAY) == "taste"
    queries = [opinions(np.random.default_rng(0), pause=pause)[0] for pause in (0, 400 * DAY)]
    for query, ranking in zip(queries, blend.recommend_many(queries), strict=True):
        assert ranking.scores == pytest.approx(blend.recommend(query).scores, rel=1e-4)


def test_where_only_trends_predict_they_answer_after_any_pause():
    blend = fitted(taught(lambda best, pause: [best["popular" if pause else "session"]], (0, DAY)))
    assert [follows(blend, pause=days * DAY) for days in (0, 1, 400)] == [
        "session",
        "popular",
        "popular",
    ]


@pytest.mark.parametrize(
    ("objective", "source"), [("interest", "session"), ("purchases", "popular"), ("value", "taste")]
)
def test_it_aims_at_its_objective(objective, source):
    rng = np.random.default_rng(0)

    def choose(best, _):
        return [
            best["session"],
            best["taste"] + DEAR if rng.random() < 0.2 else best["popular"] + CHEAP,
        ]

    assert follows(fitted(taught(choose), objective=objective)) == source


@pytest.mark.parametrize("values", [[5.0, 500.0], ["Acme", "Zenith"]], ids=["price", "brand"])
def test_it_reads_attributes_against_those_of_the_users_items(values):
    shelf = Shelf([{"link": f"/{item}", "trait": values[item % 2]} for item in ITEMS])
    rng, examples = np.random.default_rng(0), []
    for own in [0, 1] * 150:
        query, _ = opinions(rng, own=own, length=9)
        examples.append(Example(query, 2 * int(rng.integers(20)) + own))
    blend = fitted(examples, shelf)
    odd = opinions(rng, own=1, length=9)[0]
    assert (blend.recommend(odd).items[:10] % 2 == 1).all()
    shelf[1].attributes["trait"] = values[0]
    blend.update(Changes(items=[1]))
    assert set(blend.recommend(odd).items[:10]) <= {1, *ITEMS[::2]}


@pytest.fixture(scope="module")
def site():
    config = """
        placements.default.fatigue = 0
        strategies.bandit.share = 0
        strategies.personal.sources = ["popular", "item_cf", "content", "ease"]
    """
    with Sandbox(config) as box:
        read_one_topic_each(box, ("sport", "food", "art"), users=150)
        for number in range(30):
            box.item(f"western-{number}", title=f"duel {number}", categories=("western",))
        box.fit()
        yield box


def test_events_with_one_time_give_the_same_list_in_any_order(site):
    lists, time = set(), site.now
    orders = list(permutations(["art-1", "food-2", "sport-3"]))
    for number, picks in enumerate(orders):
        for item in picks:
            site.event(f"picker-{number}", item, "like", time=time)
    for number in range(len(orders)):
        lists.add(tuple(site.recommend(f"picker-{number}").item_ids))
    assert len(lists) == 1


@pytest.mark.parametrize(("before", "clicks"), [(0, 10), (0, 8), (10, 8)])
def test_a_streak_on_a_topic_that_nobody_else_reads_wins_most_slots(site, before, clicks):
    user = f"fan-{before}-{clicks}"
    for item in [f"sport-{n}" for n in range(before)] + [f"western-{n}" for n in range(clicks)]:
        site.event(user, item)
    assert sum(item.startswith("western") for item in site.recommend(user).item_ids) >= 8


@pytest.mark.parametrize(("shared", "on_streak"), [("poetry", True), ("book", False)])
def test_a_category_that_most_items_have_makes_no_streak(shared, on_streak):
    with Sandbox() as box:
        for n in range(40):
            box.item(f"i{n}", categories=("book", shared if n < 8 else "prose"))
            if n < 8:
                box.event("ann", f"i{n}")
        is_on_streak, history = box.engine.interests.is_on_streak, box.user("ann").history
        assert is_on_streak(history, box.now) == on_streak
        assert not is_on_streak(history, box.now + 2 * DAY)
