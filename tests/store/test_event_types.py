import math
from collections import defaultdict
from functools import reduce

import numpy as np
import pytest

from support.stores import click, record
from support.trials import Trial
from thawline import config
from thawline.config.events import EventSettings
from thawline.domain.event_types import SYNONYMS, spellings
from thawline.evaluation.log import UsersAsOf
from thawline.plugin.history import WINDOW, History
from thawline.state import User
from thawline.state.users import step
from thawline.testing import Sandbox
from thawline.training.reading import read_log

DEFAULTS = EventSettings()


@pytest.mark.parametrize(
    ("weight", "names"),
    [
        (1, ["view_item", "Product Viewed", "select_item", "read", "Watch", "detail-page-view"]),
        (2, ["addtocart", "Product Added", "add_to_wishlist", "star", "COMMENT CREATED"]),
        (3, ["transaction", "Order Completed", "buy"]),
        (0, ["view_item_list", "Product List Viewed", "unlike", "remove_from_cart", "skip"]),
        (-1, ["not_interested", "Order Refunded", "refund", "thumbs-down"]),
    ],
)
def test_the_usual_names_are_known(weight, names):
    assert {name: DEFAULTS.weigh(name, None) for name in names} == dict.fromkeys(names, weight)
    assert all(map(DEFAULTS.knows, names))


def test_no_name_has_two_meanings():
    names = spellings(*SYNONYMS)
    assert len(names) == len(set(names))


def test_a_standard_weight_covers_the_synonyms_that_have_none():
    settings = config.parse('[events.weights]\npurchase = 5\nbuy = 4\n"Try On" = 2').events
    weights = [settings.weigh(name, None) for name in ("transaction", "buy", "try_on", "other")]
    assert weights == [5, 4, 2, 1]
    assert settings.knows("try_on") and not settings.knows("other")


@pytest.mark.parametrize(("brief", "whole"), [(1, 100), (0.01, 1), (36, 3600)])
def test_a_brief_watch_weighs_far_less_than_a_whole_one_in_any_unit(brief, whole):
    assert 0 < DEFAULTS.weigh("watch", brief) <= DEFAULTS.weigh("watch", whole) / 2.5


@pytest.mark.parametrize(
    ("types", "weights", "disliked", "count"),
    [
        (["like", "unlike"], [], False, 1),
        (["like", "unlike", "like"], [2], False, 2),
        (["view", "product added", "addtocart", "remove_from_cart"], [1], False, 3),
        (["add_to_cart", "transaction", "product removed"], [3], False, 2),
        (["transaction", "order refunded"], [], True, 1),
        (["click", "dislike", "undislike"], [1], False, 2),
        (["click", "not_interested"], [], True, 2),
        (["unlike", "view_item_list", "product list viewed", "skip"], [], False, 0),
    ],
)
def test_live_stored_and_replayed_histories_agree(store, types, weights, disliked, count):
    record(store, *(click(str(at), time=at + 1, type=name) for at, name in enumerate(types)))
    log = read_log(store, DEFAULTS)
    with Sandbox() as sandbox:
        for name in types:
            sandbox.event("ann", "a", name)
        live = sandbox.user("ann")
    stored = User.of(store.users(["ann"], store.head())["ann"], DEFAULTS)
    for user in live, stored, UsersAsOf(log, len(log))[0]:
        history = user.history
        assert (history.weights.tolist(), history.count) == (weights, count)
        assert len(history.disliked) == disliked
    assert log.events.liked.weights.tolist() == weights


def test_an_undoing_with_a_weight_of_its_own_is_an_opinion():
    with Sandbox("[events.weights]\nunlike = -1") as sandbox:
        sandbox.event("ann", "a", "like")
        sandbox.event("ann", "a", "unlike")
        assert sandbox.user("ann").history.disliked.tolist() == [0]


def test_a_withdrawn_rating_is_forgotten():
    with Sandbox() as sandbox:
        sandbox.event("ann", "a", "rate", 1.0)
        assert sandbox.user("ann").history.ratings == {0: 1.0}
        sandbox.event("ann", "a", "unrate")
        history = sandbox.user("ann").history
        assert (history.ratings, history.disliked.tolist()) == ({}, [])


def test_a_displayed_item_stays_on_offer_and_a_skipped_one_does_not():
    with Sandbox() as sandbox:
        for _ in range(20):
            sandbox.event("ann", "displayed", "view_item_list")
            sandbox.event("ann", "skipped", "skip")
        answer = sandbox.recommend("ann")
        assert (answer.item_ids, answer.route) == (["displayed"], "cold")


def test_sql_leaves_out_every_kind_of_display(store):
    names = ["impression", "view_item_list", "product list viewed", "view-item-list", "view_item"]
    record(store, *(click(name, type=name) for name in names))
    assert [row[2] for row in store.users(["ann"], store.head())["ann"].events] == ["view_item"]
    assert read_log(store, DEFAULTS).events.of_type("impression").sum() == 4


def test_experiments_understand_synonyms(store):
    trial = Trial(store)
    request = trial.serve("ann", "control")
    for item, name in enumerate(["order completed", "view_item_list", "unlike", "refund"]):
        trial.act("ann", item, request=request, type=name)
    assert trial.values("conversion") == [1, None]
    assert trial.values("click_through") == [1 / 4, None]


def test_extending_a_history_is_adding_each_step():
    rng = np.random.default_rng(0)
    draws = rng.integers([0, 0, -1, -5], [400, 50, 3, 6], (2 * WINDOW, 4)).tolist()
    steps = [(item, time, float(weight), math.nan, action) for item, time, weight, action in draws]
    added = start = History.of(steps[:20])
    for each in steps[20:]:
        added = added.add(each)
    extended = start.extended(steps[20:])
    assert extended.count == added.count
    for name in "items", "times", "weights", "seen", "disliked":
        assert getattr(extended, name).tolist() == getattr(added, name).tolist()
    assert len(added.events("purchase").items) > 50
    np.testing.assert_equal(extended.events("purchase"), added.events("purchase"))


@pytest.mark.parametrize("seed", range(3))
def test_a_long_history_knows_all_that_stands_in_bounded_memory(seed):
    rng, kinds = np.random.default_rng(seed), ["view", "like", "unlike", "dislike", "undislike"]
    items, codes = rng.zipf(1.3, 20 * WINDOW) % 300, rng.integers(len(kinds), size=20 * WINDOW)
    events = [(int(items[at]), at, kinds[codes[at]]) for at in range(len(items))]
    opinions = defaultdict(list)
    for item, _, kind in events:
        if kind in ("like", "dislike"):
            opinions[item].append(kind)
        elif kind != "view":
            opinions[item] = [each for each in opinions[item] if f"un{each}" != kind]
    likes = {item for item, held in opinions.items() if "like" in held}
    dislikes = sorted(item for item, held in opinions.items() if held[-1:] == ["dislike"])

    steps = [step(DEFAULTS, *events[at], None) for at in rng.permutation(len(events))]
    for history in History.of(steps), reduce(History.add, steps, History.of()):
        assert set(history.events("like").items.tolist()) == likes
        assert history.ever_disliked.tolist() == dislikes != history.disliked.tolist()
        assert history.size < 150_000


def test_a_history_knows_types_and_remembers_events_beyond_its_window():
    with Sandbox() as sandbox:
        for item_id, kind, value in [
            ("kept", "Order Completed", 2),
            ("cancelled", "purchase", 1),
            ("old", "like", None),
            *[("browsed", "view_item", None)] * WINDOW,
            ("cancelled", "cancel_order", None),
            ("webinar", "signed_up", None),
            ("film", "watch", 40),
            ("film", "skip", None),
        ]:
            sandbox.event("u", item_id, kind, value)
        history, ids = sandbox.user("u").history, sandbox.engine.catalogue.ids

    def found(*types):
        return [ids[item] for item in history.events(*types).items]

    assert history.types[-3:].tolist() == ["view", "signed_up", "watch"]
    assert len(history.types) == len(history.items) and not history.ratings
    assert (found("purchase"), found("like")) == (["kept"], ["old"])
    assert found("Signed Up", "skip") == ["webinar", "film"]
    assert history.events("buy", "watch").values.tolist() == [2, 40]
