import numpy as np
import pytest

from thawline.plugin import DAY, HOUR
from thawline.testing import Sandbox, StrategyContract
from thawline_plugins.popularity.boards import POOL


class TestPopularity(StrategyContract):
    plugin = "popularity"


class TestByRateAndSegment(StrategyContract):
    plugin = "popularity"
    options = {"by": "rate", "segments": ["country"]}  # noqa: RUF012


def sandbox(options=""):
    return Sandbox(f"""
        [strategies.popular]
        {options}
        [placements]
        default = {{ routes = [{{ name = "all", use = "popular" }}], fallback = [], rerank = [] }}
        similar = {{ routes = [{{ name = "all", use = "popular" }}], fallback = [] }}
    """)


def crowd(box, item, users, *kind, **fields):
    for _ in range(users):
        box.event(f"user-{len(box.events)}", item, *kind, **fields)


def top(box, count, user="", **fields):
    answer = box.recommend(user, count=count, **fields)
    assert not answer.degraded
    return answer.item_ids


@pytest.fixture(params=["live", "fitted", "restarted"])
def settle(request):
    """Each way for the same events to reach the plugin."""

    def settle(box):
        if request.param == "fitted":
            box.fit()
        elif request.param == "restarted":
            box.snapshot()
            box.restart()

    return settle


def test_a_stated_half_life_is_exact_in_any_order(settle):
    # One more of each than is counted, as an item's newest vote is pending.
    events = [("old", 2 * HOUR)] * 7 + [("middle", HOUR)] * 3 + [("new", 0)] * 3
    for seed in range(3):
        with sandbox("half_life_hours = 1\nnewcomers = false") as box:
            start = box.now
            for at in np.random.default_rng(seed).permutation(len(events)):
                crowd(box, events[at][0], 1, time=start - events[at][1])
            settle(box)
            answer = box.recommend(count=3)
            assert answer.item_ids == ["new", "old", "middle"]
            assert answer.scores == pytest.approx(np.array([2, 1.5, 1]) / 4.5)


def test_a_late_backlog_does_not_trend(settle):
    with sandbox() as box:
        crowd(box, "today", 5)
        crowd(box, "last month", 15, time=box.now - 30 * DAY)
        settle(box)
        assert top(box, 2) == ["today", "last month"]


def test_an_old_export_keeps_its_order_after_a_live_event(settle):
    with sandbox() as box:
        for item, users in (("second", 20), ("first", 30), ("third", 10)):
            crowd(box, item, users, time=box.now - 9_000 * DAY)
        box.fit()
        before = top(box, 3)
        crowd(box, "live", 1)
        settle(box)
        assert top(box, 4) == [*before, "live"]


def test_one_user_repeating_counts_once(settle):
    with sandbox() as box:
        crowd(box, "liked", 3)
        for _ in range(200):
            box.event("bot", "pushed", time=box.events[0].time)
        settle(box)
        assert top(box, 2) == ["liked", "pushed"]


def test_a_purchase_after_a_click_counts_as_a_purchase(settle):
    with sandbox() as box:
        crowd(box, "viewed", 10, time=box.now)
        for kind in "click", "purchase":
            for user in range(5):
                box.event(f"buyer-{user}", "bought", kind, time=box.events[0].time)
        settle(box)
        assert top(box, 2) == ["bought", "viewed"]


def test_dislikes_and_impressions_count_for_nothing(settle):
    with sandbox() as box:
        crowd(box, "liked", 1)
        for kind in (["dislike"], ["impression"], ["return"], ["rating", 1.0]):
            crowd(box, "unloved", 5, *kind)
        settle(box)
        assert box.recommend(count=2).sources == ["popular", "catalogue"]
        assert top(box, 1) == ["liked"]


@pytest.mark.parametrize(("fashions_last", "winner"), [(3, "burst"), (10_000, "steady")])
def test_the_half_life_is_learnt(fashions_last, winner):
    rng = np.random.default_rng(0)
    with sandbox() as box:
        start = box.now - 400 * HOUR
        for at in range(1_200):
            item = f"{at // 3 // fashions_last}-{rng.integers(3 if winner == 'burst' else 20)}"
            crowd(box, item, 1, time=start + at * HOUR // 3)
        box.fit()
        end = box.now = start + 500 * HOUR
        crowd(box, "steady", 25, time=end - 30 * HOUR)
        crowd(box, "burst", 2, time=end - 29 * HOUR + 20 * HOUR)
        assert top(box, 1, candidate_ids=["steady", "burst"]) == [winner]


def test_newcomers_see_what_newcomers_pick(settle):
    with sandbox() as box:
        for user in range(40):
            fillers = [f"filler-{user}-{step}" for step in range(10)]
            for item in ["starter" if user % 4 else f"own-{user}", *fillers, "connoisseur"]:
                box.event(f"user-{user}", item, time=box.events[0].time if box.events else None)
        for step in range(10):
            box.event("regular", f"other-{step}", time=box.events[0].time)
        settle(box)
        assert top(box, 1) == ["starter"]
        assert top(box, 1, "regular") == ["connoisseur"]


def test_segments_back_off(settle):
    with sandbox('segments = ["country"]') as box:
        time = box.now
        crowd(box, "baseball", 60, time=time, context={"country": "US"})
        crowd(box, "sumo", 1, time=time, context={"country": "JP"})
        for user in range(25):
            box.profile(f"fan-{user}", country="IN")
            box.event(f"fan-{user}", "cricket", time=time)
        box.profile("visitor", country="IN")
        settle(box)
        assert top(box, 2, context={"country": "IN"}) == ["cricket", "baseball"]
        assert top(box, 1, "visitor") == ["cricket"]
        assert top(box, 1, "visitor", context={"country": "US"}) == ["baseball"]
        for thin in ({"country": "JP"}, {"country": "FR"}, {}):
            assert top(box, 1, context=thin) == ["baseball"]


def test_by_rate(settle):
    with sandbox('by = "rate"') as box:
        for item, clicks, views in (("pushed", 30, 300), ("gem", 20, 40), ("fluke", 2, 2)):
            crowd(box, item, views, "impression")
            crowd(box, item, clicks)
        settle(box)
        assert top(box, 3) == ["gem", "fluke", "pushed"]


def test_looks_past_a_seen_head_and_a_full_pool():
    with sandbox() as box:
        items = [f"item-{number}" for number in range(POOL + 300)]
        for item in items:
            box.event("reader", item)
        for item in items[300:]:
            box.event("latecomer", item)
        assert set(top(box, 10, "latecomer")) <= set(items[:300])
        assert len(top(box, 10, exclude_item_ids=items[-900:])) == 10


@pytest.mark.parametrize("options", ["", "segments = []"])
def test_training_finds_the_fields_that_predict_newcomers_choices(options):
    rng = np.random.default_rng(0)
    with sandbox(options) as box:
        for user in range(150):
            country, plan = rng.choice(["de", "fr"]), rng.choice(["free", "paid"])
            box.profile(f"u{user}", plan=str(plan), email=f"{user}@example.com")
            device = str(rng.choice(["phone", "desk"]))
            for group in rng.permutation([country, plan]):
                item = f"{group}-{rng.integers(3)}"
                context = {"country": str(country), "device": device, "page": item}
                box.event(f"u{user}", item, context=context)
        box.fit()
        if options:
            assert box.parts["popular"].state["fields"] == []
            return
        assert set(box.parts["popular"].state["fields"]) == {"country", "plan"}
        box.snapshot()
        box.restart()
        box.profile("new", plan="paid")
        liked = top(box, 6, "new", context={"country": "fr"})
        assert {item.partition("-")[0] for item in liked} == {"fr", "paid"}
