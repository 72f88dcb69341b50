import numpy as np
import pytest

from thawline.plugin import DAY, HOUR
from thawline.testing import Sandbox, StrategyContract
from thawline_plugins.item_cf import graph

GENERAL = "Chosen by people with similar interests"


class TestItemCF(StrategyContract):
    plugin = "item_cf"


class TestFading(StrategyContract):
    plugin = "item_cf"
    options = {"half_life_hours": 1}  # noqa: RUF012


class TestCosine(StrategyContract):
    plugin = "item_cf"
    options = {"similarity": "cosine"}  # noqa: RUF012


def sandbox(options="", placement=""):
    return Sandbox(f"""
        [strategies.item_cf]
        {options}
        [placements.default]
        routes = [{{ name = "all", use = "item_cf" }}]
        fallback = []
        rerank = []
        {placement}
        [placements.similar]
        fallback = []
    """)


def read(box, items, users=3, **fields):
    for _ in range(users):
        user = f"user-{len(box.events)}"
        for item in items.split():
            box.event(user, item, **fields)
    return user


def found(box, user="", **fields):
    """The plugin's own items and their scores, best first."""
    answer = box.recommend(user, count=50, **fields)
    assert not any("raised" in cause for cause in answer.degraded)
    rows = zip(answer.item_ids, answer.scores, answer.sources, strict=True)
    return {item: score for item, score, source in rows if source == "item_cf"}


@pytest.fixture(params=["live", "fitted"])
def settle(request):
    return lambda box: box.fit() if request.param == "fitted" else None


def test_what_follows_beats_what_precedes(settle):
    with sandbox() as box:
        read(box, "one two three four", users=3)
        settle(box)
        assert list(found(box, similar_to="two")) == ["three", "four", "one"]


def test_the_latest_item_counts_most_and_gives_the_reason(settle):
    with sandbox('reason = "As you saw {title} {0}"') as box:
        box.item("tea", title="Tea {title}")
        read(box, "tea scones", users=3)
        read(box, "coffee cake", users=3)
        settle(box)
        answer = box.recommend(recent_item_ids=["coffee", "tea"], count=2)
        assert answer.item_ids == ["scones", "cake"]
        assert answer.reasons == ["As you saw Tea {title} {0}", "As you saw coffee {0}"]


@pytest.mark.parametrize("options", ["", "half_life_hours = 2"])
def test_live_updates_learn_what_a_fit_does(options):
    rng = np.random.default_rng(0)
    with sandbox(options) as box:
        for _ in range(180):
            box.event(f"user-{rng.integers(9)}", f"item-{rng.integers(24)}")
        live = found(box, recent_item_ids=["item-3"])
        box.fit()
        assert len(live) > 10
        assert found(box, recent_item_ids=["item-3"]) == pytest.approx(live, rel=0.02)


def test_one_event_after_a_fit_changes_the_next_answer():
    with sandbox() as box:
        read(box, "old classic")
        box.fit()
        read(box, "old breaking", users=4)
        assert list(found(box, similar_to="old")) == ["breaking", "classic"]


def test_a_late_event_is_paired_by_its_time():
    with sandbox() as box:
        for _ in range(3):
            user = read(box, "first last", users=1)
            box.event(user, "middle", time=box.events[-2].time + 1)
        assert list(found(box, similar_to="middle")) == ["last", "first"]


def test_late_pairs_have_faded(settle):
    with sandbox("half_life_hours = 1") as box:
        read(box, "news yesterday", time=box.now - DAY)
        for _ in range(6):
            box.now += HOUR
            read(box, "other things")
        read(box, "news today")
        read(box, "news yesterday", users=4, time=box.now - DAY)
        settle(box)
        assert list(found(box, similar_to="news")) == ["today", "yesterday"]


def test_years_of_silence_erase_nothing(settle):
    with sandbox("half_life_hours = 1") as box:
        read(box, "film sequel", users=9, time=box.now - 4_000 * DAY)
        box.fit()
        read(box, "film whim")
        settle(box)
        assert list(found(box, similar_to="film")) == ["sequel", "whim"]


def test_the_half_life_is_learnt():
    rng = np.random.default_rng(0)
    with sandbox() as box:
        for visit in range(1_200):
            read(box, f"front story-{visit // 30}-{rng.integers(2)}", users=1)
            box.now += HOUR // 4
        box.fit(seconds=60)
        read(box, "front scoop", users=12)
        box.now += 6 * HOUR
        read(box, "front update", users=8)
        assert next(iter(found(box, similar_to="front"))) == "update"


def test_one_user_repeating_makes_no_pair(settle):
    with sandbox() as box:
        read(box, "hit related", users=3)
        read(box, "hit spam " * 100, users=1)
        settle(box)
        assert list(found(box, recent_item_ids=["hit"])) == ["related"]


def test_two_users_make_a_pair_and_three_a_similar_item(settle):
    with sandbox() as box:
        read(box, "film sequel", users=3)
        read(box, "film whim", users=2)
        settle(box)
        answer = box.recommend(recent_item_ids=["film"], count=2)
        assert answer.item_ids == ["sequel", "whim"]
        assert answer.reasons == ["Because you chose film", GENERAL]
        assert list(found(box, similar_to="film")) == ["sequel"]


def test_one_user_suffices_for_a_rare_source_but_not_for_its_similar_items(settle):
    with sandbox() as box:
        read(box, " ".join(f"filler-{number}" for number in range(20)), users=55)
        read(box, "rare find", users=1)
        settle(box)
        assert list(found(box, recent_item_ids=["rare"])) == ["find"]
        assert found(box, similar_to="rare") == {}


@pytest.mark.parametrize("change", [{"deleted": True}, {"hidden": True}, {"publish_time": 2**60}])
def test_a_reason_never_names_a_withdrawn_item(change):
    with sandbox() as box:
        read(box, "secret sequel")
        box.event("reader", "secret")
        assert box.recommend("reader", count=1).reasons == ["Because you chose secret"]
        box.item("secret", **change)
        assert box.recommend("reader", count=1).reasons == [GENERAL]


def test_likeness_of_content_lets_a_weaker_link_give_the_reason(settle):
    with sandbox() as box:
        box.item("first", title="Space Saga", categories=("science fiction",))
        box.item("second", title="Space Saga Returns", categories=("science fiction",))
        box.item("other", title="Summer Wedding", categories=("romance",))
        for items in "first", "second", "other":
            read(box, items, users=12)
        read(box, "first second", users=4)
        read(box, "first other")
        settle(box)
        answer = box.recommend(recent_item_ids=["first"], count=2)
        assert answer.reasons == ["Because you chose Space Saga", GENERAL]


def test_on_a_fast_log_only_a_like_story_gives_the_reason():
    with sandbox("half_life_hours = 9") as box:
        titles = {"crash": "Flight search goes on", "more": "Flight search ends", "tax": "New tax"}
        for item_id, title in titles.items():
            box.item(item_id, title=title)
        read(box, "crash more", users=6)
        read(box, "crash tax", users=5)
        answer = box.recommend(recent_item_ids=["crash"], count=2)
        assert dict(zip(answer.item_ids, answer.reasons, strict=True)) == {
            "more": "Because you chose Flight search goes on",
            "tax": GENERAL,
        }


def test_a_reason_does_not_blame_an_item_for_what_everyone_chooses(settle):
    with sandbox() as box:
        read(box, "horror", users=40)
        read(box, "blockbuster", users=40)
        read(box, "horror blockbuster")
        settle(box)
        answer = box.recommend(recent_item_ids=["horror"], count=1)
        assert (answer.item_ids, answer.reasons) == (["blockbuster"], [GENERAL])


def test_a_dislike_leads_nowhere(settle):
    with sandbox() as box:
        user = read(box, "film")
        box.event(user, "flop", "dislike")
        read(box, "flop sequel")
        settle(box)
        assert found(box, user) == {}


def test_own_items_return_where_repeats_are_allowed(settle):
    with sandbox(placement="repeats = true") as box:
        user = read(box, "milk milk milk jam " + " ".join(f"other-{n}" for n in range(40)))
        settle(box)
        answer = box.recommend(user, candidate_ids=["jam", "milk"])
        assert answer.item_ids == ["milk", "jam"]
        assert answer.reasons == ["You chose this before"] * 2


def test_looks_past_excluded_leaders():
    with sandbox() as box:
        for number in range(100):
            read(box, f"hub item-{number}", users=3 if number < 10 else 4)
        excluded = [f"item-{number}" for number in range(10, 100)]
        answer = box.recommend(similar_to="hub", exclude_item_ids=excluded)
        assert answer.sources == ["item_cf"] * 10


def test_an_evicted_row_falls_back_on_the_fit(monkeypatch):
    monkeypatch.setattr(graph, "LIVE_ROWS", 5)
    with sandbox() as box:
        read(box, "item fitted")
        box.fit()
        read(box, "item live")
        assert set(found(box, similar_to="item")) == {"fitted", "live"}
        for number in range(6):
            read(box, f"left-{number} right-{number}")
        assert list(found(box, similar_to="item")) == ["fitted"]
        assert list(found(box, similar_to="left-5")) == ["right-5"]


@pytest.mark.parametrize("similarity", ["cosine", "adjusted_cosine"])
def test_classic_similarities_match_their_definitions(similarity):
    rng = np.random.default_rng(1)
    rated = rng.random((25, 12)) < np.linspace(0.8, 0.05, 12)
    rated[:, 0] = True
    ratings = rng.integers(1, 6, rated.shape) * rated
    means = ratings.sum(axis=1, keepdims=True) / rated.sum(axis=1, keepdims=True)
    values = rated * 1.0 if similarity == "cosine" else (ratings - means) * rated
    expected = {}
    for item in range(1, 12):
        common = rated[:, 0] & rated[:, item]
        left, right = values[slice(None) if similarity == "cosine" else common][:, [0, item]].T
        if common.sum() >= 2 and left @ right > 0:
            cosine = left @ right / np.linalg.norm(left) / np.linalg.norm(right)
            expected[str(item)] = cosine * min(common.sum() / 10, 1)
    with sandbox(f'similarity = "{similarity}"') as box:
        for user, item in np.argwhere(rated).tolist():
            kind = ["click"] if similarity == "cosine" else ["rating", float(ratings[user, item])]
            box.event(str(user), str(item), *kind)
        box.fit()
        assert expected
        assert found(box, recent_item_ids=["0"]) == pytest.approx(expected, rel=1e-5)
