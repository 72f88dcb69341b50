"""No single user decides what others see."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from support.lone_users import BEHAVIOURS, wide_crawler
from support.servers import ids
from thawline.client import Event, RecommendRequest
from thawline.domain.clock import HOUR, SECOND, to_datetime

NO_FATIGUE = "[placements.default]\nfatigue = 0\n"
EXPLORATION_SLOTS = 2


def record(site, rows, start, gap=SECOND):
    events = [
        Event(user_id=user, item_id=item, type=kind, value=value)
        for user, item, kind, value in rows
    ]
    for number, event in enumerate(events):
        event.event_time.FromDatetime(to_datetime(start) + timedelta(microseconds=number * gap))
    for first in range(0, len(events), 500):
        assert not site.client.record_events(events[first : first + 500]).rejected


def lists(site, users, count=10):
    requests = [RecommendRequest(user_id=user, count=count) for user in users]
    return [
        ids(response)[:-EXPLORATION_SLOTS]
        for first in range(0, len(users), 50)
        for response in site.client.batch_recommend(requests[first : first + 50]).responses
    ]


def reach(site, users, count=10):
    return Counter(item for items in lists(site, users, count) for item in items)


@pytest.mark.parametrize(("name", "hours"), [("shop", 72), ("news", 1), ("films", 14)])
def test_one_stranger_moves_few_lists_and_thirty_make_a_hit(serve, name, hours):
    site, rng = serve(name, NO_FATIGUE), np.random.default_rng(0)
    newcomers = [f"newcomer-{number}" for number in range(50)]
    users = [*rng.choice(site.users, 150, replace=False), *site.users[-100:], *newcomers]
    near = reach(site, users, count=40)
    hits = [item for item, _ in near.most_common(20)]
    targets = [item for item in rng.permutation(list(site.items)) if item not in near]
    start, pushed, rows = site.last_time + hours * HOUR, set(), []
    for number, behaviour in enumerate(BEHAVIOURS):
        events = behaviour(targets[25 * number :], hits)
        rows += [("stranger", *event) for event in events]
        pushed |= {item for item, _, _ in events if behaviour is not wide_crawler} - set(hits)
    record(site, rows, start)

    counts = reach(site, users)
    assert max(counts[item] for item in targets) <= 0.02 * len(users)
    site.retrain()
    counts = reach(site, users)
    assert max(counts[item] for item in pushed) <= 0.02 * len(users)

    crowd = [(f"fan-{number}", targets[-1], "click", None) for number in range(30)]
    record(site, crowd, start + HOUR, gap=20 * SECOND)
    assert reach(site, newcomers)[targets[-1]] >= 45


def test_one_persons_pair_is_not_similar(films):
    paddington, saw = films.find("Paddington (2014)"), films.find("Saw (2004)")
    record(films, [("ann", item, "like", None) for item in (paddington, saw)], films.last_time)
    assert saw not in ids(films.client.similar_items(paddington, count=30))


def test_reasons_name_only_related_films(films):
    def reasons(title):
        answer = films.client.similar_items(films.find(title), count=50)
        pairs = zip(films.titles(answer), answer.items, strict=True)
        return {title: item.reason for title, item in pairs}

    sequel = reasons("Godfather, The")["Godfather: Part II, The (1974)"]
    assert sequel == "Goes with Godfather, The (1972)"
    named = [title for title, reason in reasons("Shining, The").items() if "Goes with" in reason]
    assert len(named) < 25
    assert "WALL·E (2008)" not in named
