"""The splits that judge one list for each user by a set of items."""

import numpy as np
import pytest

from support.logs import START, config_text, log_of, walks
from support.trainees import spec
from thawline import config as configs
from thawline.domain.model import Part
from thawline.evaluation.lists import collect
from thawline.evaluation.replay import alone, engine_for, replay
from thawline.evaluation.splits import Protocol, sets
from thawline.pipeline import registry

CONFIG = configs.parse(config_text("latest", latest=spec("Latest"), new='plugin = "newest"'))


@pytest.fixture(scope="module")
def log():
    return log_of(walks(1_200))


def items_of(log, user):
    return log.events.items[log.events.users == user].tolist()


def requests(split):
    """Each request's user, history, time and relevant items."""
    rows, future = split.asked(False), split.future.events
    with engine_for(CONFIG, split, {}) as engine:
        histories = [user.history for step in replay(engine, split, rows) for user in step.users]
    relevant = [set(row.nonzero()[0]) for row in split.relevant(rows, False).toarray()]
    return list(zip(future.users[rows], histories, future.times[rows], relevant, strict=True))


def test_later_asks_each_user_once_at_the_end_about_their_newest_fifth(log):
    split = Protocol("later").split(log)
    asked = requests(split)
    assert len(asked) == 80
    for user, history, time, relevant in asked:
        own = items_of(log, user)
        assert (history.items.tolist(), relevant) == (own[:12], set(own[12:]))
        assert time == split.past.events.times.max()


def test_period_asks_known_users_about_the_newest_fifth_of_the_log():
    log = log_of([*walks(599), ("stranger", "i0", START + 10**12)])
    asked = requests(Protocol("period").split(log))
    assert len(asked) == 40
    for user, history, _, relevant in asked:
        assert history.count == 12 and relevant == set(items_of(log, user)[12:])


def test_picks_gives_five_likes_of_unseen_users_with_one_time(log):
    split = Protocol("picks").split(log)
    asked = requests(split)
    assert len(asked) == 16
    for user, history, time, relevant in asked:
        assert not items_of(split.past, user) and history.times.tolist() == [time] * 5
        assert sorted([*history.items, *relevant]) == sorted(items_of(log, user))


def test_only_new_items_that_were_liked_for_good_are_relevant():
    later = [
        ("old", "click"),
        ("loved", "rating", 4.0),
        ("so-so", "rating", 3.5),
        ("sent back", "purchase"),
        ("sent back", "return"),
        ("twice", "click"),
        ("twice", "like"),
    ]
    rows = [("ann", item, START + 1 + at, *rest) for at, (item, *rest) in enumerate(later)]
    log = log_of([("ann", "old", START), *rows])
    split = sets(log, log.events.times > START)
    for repeats, wanted in (False, ["loved", "twice"]), (True, ["old", "loved", "twice"]):
        relevant = split.relevant(split.asked(repeats), repeats)
        assert [log.items[item].item_id for item in relevant.indices] == wanted


def test_the_report_has_paired_differences_and_the_candidates_recall(log):
    split = Protocol("later").split(log)
    digest = registry.digest(CONFIG.strategies["latest"])
    parts = {"latest": Part({"items": split.past.events.items}, len(split.past), digest)}
    placements = {name: alone(CONFIG.placements["default"], name) for name in ("latest", "new")}
    lists = collect(CONFIG, split, parts, placements, split.asked(False))

    lead, lag = lists.differences()["latest"]["new"], lists.differences()["new"]["latest"]
    assert lead["value"] == pytest.approx(np.mean(lists.ndcg("latest") - lists.ndcg("new")))
    assert (lead["low"], lead["high"]) == pytest.approx((-lag["high"], -lag["low"]))
    newest = lists.report()["new"]["all"]
    assert newest["recall"]["value"] < 0.5 < newest["candidate_recall"]["value"] == 1
    assert newest["precision"]["value"] == pytest.approx(newest["recall"]["value"] * 3 / 10)
