import asyncio

import numpy as np
import pytest

from support.logs import START, config_text, log_of, walks
from support.trainees import spec
from thawline import config as configs
from thawline.domain.model import Part
from thawline.evaluation.lists import collect
from thawline.evaluation.replay import engine_for, replay
from thawline.evaluation.splits import Protocol
from thawline.pipeline import Request, RequestContext, recommend, registry

CONFIG = configs.parse(config_text("latest", latest=spec("Latest")))


def fitted_on(log, config=CONFIG):
    digest = registry.digest(config.strategies["latest"])
    return {"latest": Part({"items": log.events.items}, len(log), digest)}


def lists_of(split, config=CONFIG):
    placements = {"latest": config.placements["default"]}
    return collect(config, split, fitted_on(split.past, config), placements, split.asked(False))


def noise(count, tied=1):
    """Nothing can be predicted, except that events with the same time are on the same item."""
    rng = np.random.default_rng(0)
    items = rng.integers(400, size=count)
    return [(f"u{n}", f"i{items[n // tied]}", START + n // tied) for n in range(count)]


def ids(log):
    events = log.events
    pairs = zip(events.users, events.items, strict=True)
    return [(events.user_ids[user], log.items[item].item_id) for user, item in pairs]


def test_events_with_the_same_time_are_hidden_from_each_other_by_default():
    log = log_of(noise(2_002, tied=4))
    hidden = Protocol().split(log)
    assert hidden.past.events.times.max() < hidden.future.events.times.min()
    assert lists_of(hidden).ndcg("latest").mean() < 0.05
    assert lists_of(Protocol(same_time=True).split(log)).ndcg("latest").mean() > 0.7


def test_events_are_replayed_by_time_whatever_the_order_of_their_arrival():
    rows = walks(300)
    in_order, backwards = (Protocol().split(log_of(each)) for each in (rows, rows[::-1]))
    assert ids(in_order.future) == ids(backwards.future)
    assert (lists_of(in_order).ndcg("latest") == lists_of(backwards).ndcg("latest")).all()


def test_an_item_is_not_on_offer_before_its_first_event():
    rows = [*walks(100), ("ann", "new", START + 10**12), ("bob", "new", START + 10**12 + 1)]
    split = Protocol().split(log_of(rows))
    assert split.past.items[-1].first_event_time is None
    lists = lists_of(split)
    assert (lists.shown["latest"] == lists.relevant.indices[-1]).any(axis=1).nonzero()[
        0
    ].tolist() == [len(lists.rows) - 1]


@pytest.mark.parametrize("kind", ["replay", "last", "users"])
def test_each_step_has_the_users_past_and_serves_what_the_engine_would(kind):
    rows = walks(700)
    split = Protocol(kind).split(log := log_of(rows))
    rows_asked = split.asked(False)
    assert len(rows_asked) > 20
    with engine_for(CONFIG, split, fitted_on(split.past)) as engine:
        for step in replay(engine, split, rows_asked):
            lists = asyncio.run(step.shown(CONFIG.placements["default"]))
            for row, user, shown in zip(step.rows, step.users, lists, strict=True):
                now = split.future.events.times.item(row)
                before = [i for u, i, time in rows if u == user.user_id and time < now]
                assert [log.items[i].item_id for i in user.history.items] == before
                assert split.lengths[row] == len(before)
                context = RequestContext(engine, Request(user.user_id), user, now)
                assert shown.tolist() == asyncio.run(recommend([context]))[0].items.tolist()
        learnt = len(engine.plugins["latest"].plugin.items)
    assert (learnt > len(split.past)) == (kind == "replay")


def test_only_signs_of_interest_are_targets_and_repeats_where_allowed():
    old = [("ann", "a", START + n) for n in range(20)]
    kinds = [("a",), ("b", "impression"), ("c", "rating", 1.0), ("b",), ("d", "return")]
    new = [("ann", item, START + 99 + n, *rest) for n, (item, *rest) in enumerate(kinds)]
    split = Protocol().split(log_of(old + new))
    assert split.asked(repeats=False).tolist() == [3]
    assert split.asked(repeats=True).tolist() == [0, 3]
    assert split.lengths.tolist() == [20, 21, 21, 22, 23]


@pytest.mark.parametrize(
    ("filter", "rows"),
    [
        ("", [0, 1, 2, 3]),
        ("price > 1 AND item_id NOT IN $events.purchase", [1, 3]),
        ("item_id IN $events.purchase", [0, 2]),
        ("price > 1 OR item_id IN $events.purchase", [0, 1, 2, 3]),
    ],
)
def test_what_a_filter_on_the_users_events_rules_out_is_no_target(filter, rows):
    old = [("ann", "bought", START, "purchase"), ("bob", "new", START, "purchase")]
    old += [("ann", "viewed", START + n, "view") for n in range(1, 15)]
    items = "bought", "viewed", "viewed", "new"
    new = [("ann", item, START + 99 + n, "purchase") for n, item in enumerate(items)]
    placement = CONFIG.placements["default"].model_copy(update={"repeats": True, "filter": filter})
    assert Protocol().split(log_of(old + new)).under([placement]).asked().tolist() == rows


def test_leave_last_out_and_its_validation():
    pairs = [("ann", "a"), ("ann", "b"), ("ann", "c"), ("bob", "d"), ("bob", "c"), ("eve", "a")]
    log = log_of([(*pair, START + n) for n, pair in enumerate(pairs)])
    split = Protocol("last").test(log)
    assert ids(split.future) == [("ann", "c"), ("bob", "c")]
    assert all(len(set(shown) - {-1}) == 4 - seen for shown, seen in zip(
        lists_of(split).shown["latest"], (2, 1), strict=True
    ))  # fmt: skip
    assert ids(Protocol("last", validation=True).test(log).future) == [("ann", "b")]


def test_unseen_users_are_absent_from_the_past():
    split = Protocol("users").split(log_of(walks(600)))
    assert len(set(split.future.events.users)) == 8
    assert set(split.future.events.users).isdisjoint(split.past.events.users)


def test_a_plugin_without_a_fit_is_told_the_past():
    config = configs.parse(config_text("latest", latest=spec("Online")))
    split = Protocol().split(log_of(walks(200)))
    with engine_for(config, split, {}) as engine:
        next(replay(engine, split, split.asked(False)))
        assert engine.plugins["latest"].plugin.items == split.past.events.items.tolist()
