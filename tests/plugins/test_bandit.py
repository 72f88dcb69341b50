from collections import Counter

import numpy as np
import pytest

from thawline.domain.log import Entries
from thawline.plugin import DAY, HOUR, Ranking, Served, Strategy
from thawline.testing import Sandbox, StrategyContract
from thawline_plugins.bandit.arms import CREDITED, Arms


class TestThompson(StrategyContract):
    plugin = "bandit"
    options = {"sources": ["popular", "newest"]}  # noqa: RUF012


class TestUcb(StrategyContract):
    plugin = "bandit"
    options = {"sources": ["popular", "newest"], "method": "ucb", "share": 0.5}  # noqa: RUF012


class Fixed(Strategy):
    """Ranks the first thirty items, in their order."""

    inline = True

    def recommend(self, query) -> Ranking:
        items = np.arange(min(len(self.catalogue), 30))
        return query.top(items, -items, "Fixed")


def sandbox(options="", items=30):
    box = Sandbox(f"""
        [strategies]
        fixed = {{ plugin = "{__name__}:Fixed" }}
        [strategies.bandit]
        sources = ["fixed", "newest"]
        {options}
        [placements.default]
        routes = [{{ name = "all", use = "bandit" }}]
        fallback = []
        fatigue = 0
        rerank = []
    """)
    for number in range(items):
        box.item(f"old-{number}", publish_time=box.now - 30 * DAY)
    return box


def serve(box, views):
    position = box.engine.state.position + 1
    numbers = [box.items[item].number for item in views]
    served = Served("bandit", box.now, numbers, list(views.values()), position)
    box.engine.apply(Entries(position, position, served=[served]), {})


def crowd(box, item, users, *kind, **fields):
    for _ in range(users):
        box.event(f"user-{len(box.events)}", item, *kind, time=box.now - 1, **fields)


def explored(box, user="", lists=200):
    """How often each item stands in the last slot."""
    return Counter(box.recommend(user).item_ids[-1] for _ in range(lists))


def test_items_without_events_fill_the_list():
    with Sandbox() as box:
        for number in range(15):
            box.item(f"item-{number}")
        answer = box.recommend("nobody")
        assert (answer.strategy, len(answer.item_ids), answer.degraded) == ("bandit", 10, [])


def test_the_share_shrinks_as_the_user_clicks():
    with sandbox("share = 0.4") as box:
        for number in range(60):
            box.item(f"new-{number}")
        for number in range(4):
            box.event("reader", f"old-{number}")
        for user, slots in (("newcomer", 4), ("reader", 2)):
            lists = np.array([box.recommend(user).item_ids for _ in range(20)])
            varies = [len(set(slot)) > 1 for slot in lists.T]
            assert varies == [False] * (10 - slots) + [True] * slots


def test_no_share_follows_the_first_source():
    with sandbox("share = 0") as box:
        box.item("new")
        assert explored(box, lists=20) == {"old-9": 20}


@pytest.mark.parametrize("method", ["thompson", "ucb"])
def test_a_new_item_is_tried_until_it_has_evidence(method):
    with sandbox(f'share = 0.1\nmethod = "{method}"') as box:
        for number in range(30):
            crowd(box, f"old-{number}", 5)
        serve(box, {f"old-{number}": 100 for number in range(30)})
        box.item("new")
        assert explored(box)["new"] > 15
        serve(box, {"new": 200})
        assert explored(box)["new"] < 2


def test_new_items_like_the_leaders_are_tried_first():
    with sandbox('share = 0.1\nmethod = "ucb"') as box:
        for number in range(3):
            box.item(f"old-{number}", title=f"football cup final {number}")
        box.item("alike", title="football cup replay")
        box.item("unlike", title="sourdough starter")
        assert explored(box, lists=5) == {"alike": 5}


def test_a_user_with_interests_explores_only_near_the_top_of_the_first_source():
    with sandbox("share = 0.5", items=300) as box:
        lists = [box.recommend(count=4, interests=["x"]).item_ids for _ in range(50)]
    assert {item for each in lists for item in each} == {f"old-{number}" for number in range(8)}


def test_items_that_no_source_proposes_get_a_chance():
    with sandbox("share = 0.1", items=300) as box:
        answers = [box.recommend() for _ in range(200)]
        wild = {a.item_ids[-1]: a.reasons[-1] for a in answers if a.sources[-1] == "bandit"}
        assert set(wild.values()) == {"Something different"}
        assert all(30 <= box.items[item].number < 250 for item in wild)


@pytest.mark.parametrize("restart", [False, True])
def test_credited_clicks_promote_an_item(restart):
    with sandbox("share = 0") as box:
        crowd(box, "old-20", 30, request_id="a list")
        crowd(box, "old-0", 3, request_id="a list")
        serve(box, {f"old-{number}": 100 for number in range(30)})
        if restart:
            box.snapshot()
            box.restart()
        answer = box.recommend()
        assert (answer.item_ids[0], answer.reasons[0]) == ("old-20", "Fixed")


@pytest.mark.parametrize("fit", [False, True])
def test_impressions_stand_in_for_served_lists(fit):
    with sandbox("share = 0") as box:
        for item, clicks, views in (("old-0", 10, 200), ("old-20", 10, 20), ("old-1", 2, 50)):
            crowd(box, item, views, "impression")
            crowd(box, item, clicks)
        if fit:
            box.fit()
        assert box.recommend().item_ids[0] == "old-20"


def test_clicks_from_anywhere_leave_the_order_alone():
    with sandbox("share = 0") as box:
        crowd(box, "old-20", 30)
        serve(box, {f"old-{number}": 100 for number in range(30)})
        assert box.recommend().item_ids[0] == "old-0"


def test_one_user_repeating_counts_once():
    with sandbox("share = 0") as box:
        for number in range(10):
            crowd(box, f"old-{number}", 4, request_id="a list")
        for _ in range(50):
            box.event("bot", "old-20", request_id="a list")
        serve(box, {f"old-{number}": 100 for number in range(30)})
        assert "old-20" not in box.recommend().item_ids


@pytest.mark.parametrize("fit", [False, True])
@pytest.mark.parametrize("site_sends_ids", [False, True])
@pytest.mark.parametrize(
    "events",
    [
        [("old-12", "click")],
        [("old-12", "dislike")] + [("old-12", "click")] * 50,
        [("old-12", "like"), ("old-12", "dislike")] * 25,
        [("old-12", "like"), ("old-12", "unlike")] * 25,
        [("old-12", "purchase"), ("old-12", "return")] * 25,
        [(f"old-{number}", "click") for number in range(12, 30)] * 5,
        [("old-9", "impression")] * 300,
    ],
)
def test_one_user_brings_no_item_into_others_lists(events, site_sends_ids, fit):
    with sandbox("share = 0") as box:
        for number in range(10):
            crowd(box, f"old-{number}", 3, request_id="a list" * site_sends_ids)
        views = {f"old-{number}": 50 for number in range(10)}
        serve(box, views)
        before = set(box.recommend().item_ids)
        for item, kind in events:
            box.event("bot", item, kind, request_id="a list")
        if fit:
            box.fit()  # which forgets what a sandbox served
            serve(box, views)
        assert set(box.recommend().item_ids) == before


def arms_with(rates, views=2_000, time=DAY):
    arms, items = Arms(DAY), np.arange(len(rates))
    clicks = items.repeat((np.array(rates) * views).astype(int))
    arms.add(CREDITED, [(f"user-{n}", item, time) for n, item in enumerate(clicks)])
    arms.add_served(Served("bandit", time, items, [views] * len(items)))
    return arms


def test_the_prior_is_as_wide_as_the_rates_differ():
    items, hints = np.arange(41), np.ones(41)
    alike, _ = arms_with([0.02] * 40).posteriors(items, hints)
    unlike, rates = arms_with([0.002, 0.038] * 20).posteriors(items, hints)
    assert alike[40] > 3 * unlike[40]
    assert (unlike / rates)[[0, 1, 40]] == pytest.approx([0.1, 1.9, 1], abs=0.05)


def test_evidence_fades():
    arms, items = arms_with([0.002, 0.038] * 20), np.arange(40)
    arms.add_served(Served("bandit", 20 * DAY, [99], [1]))
    shapes, rates = arms.posteriors(items, np.ones(40))
    assert shapes / rates == pytest.approx(1, abs=0.01)


def test_fresh_evidence_overrules_a_long_record():
    arms = arms_with([0.1, 0.02], views=20_000)
    arms.add(CREDITED, [(f"user-{n}", 1, DAY + 20 * HOUR) for n in range(40)])
    arms.add_served(Served("bandit", DAY + 20 * HOUR, [0, 1], [2_000, 2_000]))
    shapes, rates = arms.posteriors(np.arange(2), np.ones(2))
    assert shapes[0] / rates[0] < shapes[1] / rates[1]


def test_a_click_before_its_view_counts():
    arms = arms_with([0.02] * 10)
    arms.add(CREDITED, [("ann", 10, DAY), ("bob", 10, DAY)])
    shapes, rates = arms.posteriors(np.arange(12), np.ones(12))
    assert shapes[10] / rates[10] > shapes[11] / rates[11]


def test_a_mature_user_explores_again_after_a_sudden_shift():
    with sandbox("share = 0.5\nhalving_clicks = 1") as box:
        for topic in ("sport", "tech"):
            for number in range(70):
                box.item(f"{topic}-{number}", categories=(topic,))
        for user, last in (("steady", "sport"), ("shifted", "tech")):
            for number in range(66):
                box.event(user, f"{'sport' if number < 60 else last}-{number}")
        followed = {user: explored(box, user)["old-9"] for user in ("steady", "shifted")}
        assert followed["shifted"] < 120 < 160 < followed["steady"]
