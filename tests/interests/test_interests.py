import math

import numpy as np
import pytest

from thawline.config.content import ContentSettings
from thawline.config.interests import InterestSettings
from thawline.domain.log import Item
from thawline.plugin import DAY, HOUR, MINUTE, Events, History
from thawline.state import Catalogue
from thawline.state.interests import Interests
from thawline.testing import Sandbox

TOPICS = ["sport", "tech", "finance", "film"]
SPORT, TECH, FINANCE, FILM = range(4)
START = 20_000 * DAY


@pytest.fixture(scope="module")
def catalogue():
    items = [Item(n, str(n), categories=(TOPICS[n % 4],)) for n in range(800)]
    return Catalogue(items, ContentSettings())


@pytest.fixture
def interests(catalogue):
    return Interests(InterestSettings(), catalogue)


def history(items, times=None):
    times = np.arange(len(items)) * 10 * MINUTE if times is None else times
    return History.of(
        (i, START + t, 1.0, math.nan, True) for i, t in zip(items, times, strict=True)
    )


def reading(topics, times=None):
    return history([4 * place + topic for place, topic in enumerate(topics)], times)


def test_no_events_no_profile(interests):
    taste = interests.taste(history([]))
    assert (taste.recent, taste.long_term, taste.shift, taste.since_shift) == ({}, {}, None, 0)


def test_recent_interest_halves_in_a_day_while_the_long_term_stays(interests):
    taste = interests.taste(reading([SPORT, TECH], [0, DAY]))
    assert taste.recent == pytest.approx({"tech": 2 / 3, "sport": 1 / 3})
    assert list(taste.recent) == ["tech", "sport"]
    assert taste.long_term == pytest.approx({"tech": 0.5, "sport": 0.5}, abs=0.001)


@pytest.mark.parametrize("limit", [{"window_events": 1}, {"window": "1h"}])
def test_the_window_slides(catalogue, limit):
    taste = Interests(InterestSettings(**limit), catalogue).taste(reading([SPORT, TECH], [0, DAY]))
    assert taste.recent == {"tech": 1.0}
    assert len(taste.long_term) == 2


def test_a_sudden_shift_shows_in_three_clicks_and_outweighs_the_past(interests):
    taste = interests.taste(reading([SPORT] * 20 + [TECH] * 3))
    assert taste.shift == ("sudden", "sport", "tech", START + 200 * MINUTE, pytest.approx(1))
    assert taste.since_shift == 3
    assert next(iter(taste.recent)) == "tech"
    assert next(iter(taste.long_term)) == "sport"


def test_a_shift_keeps_its_time_as_it_ages(interests):
    tastes = [interests.taste(reading([SPORT] * 30 + [TECH] * n)) for n in range(3, 40)]
    assert {(t.shift.kind, t.shift.time) for t in tastes} == {("sudden", START + 300 * MINUTE)}
    assert tastes[-1].since_shift == 0


@pytest.mark.parametrize("after", range(6))
def test_one_odd_article_is_no_shift(interests, after):
    taste = interests.taste(reading([SPORT] * 20 + [TECH] + [SPORT] * after))
    assert taste.shift is None
    assert taste.recent["sport"] > 0.9


def test_a_short_excursion_is_a_fluctuation(interests):
    taste = interests.taste(reading([SPORT] * 20 + [TECH] * 4 + [SPORT] * 3))
    assert taste.shift[:3] == ("fluctuation", "sport", "tech")
    assert taste.since_shift == 0


def test_mornings_and_nights_are_a_fluctuation(interests):
    hours = [(day, hour, n) for day in range(5) for hour in (8, 21) for n in range(8)]
    topics = [FINANCE if hour == 8 else FILM for _, hour, _ in hours]
    taste = interests.taste(reading(topics, [d * DAY + h * HOUR + n * MINUTE for d, h, n in hours]))
    assert taste.shift[:3] == ("fluctuation", "finance", "film")
    assert taste.since_shift == 0
    for hour, wanted in (8, 0), (21, 1):
        target, shares = taste.compare(np.array([FINANCE, FILM]), START + 5 * DAY + hour * HOUR)
        assert (shares @ target)[wanted] > 0.75


def test_slow_change_is_drift_and_a_steady_mix_is_nothing(interests):
    rng, times = np.random.default_rng(0), np.arange(80) * 17 * HOUR

    def shifts(chances):
        return [interests.taste(reading(rng.random(80) < chances, times)).shift for _ in range(40)]

    slow = shifts(np.linspace(0, 1, 80))
    assert (
        sum(shift is not None and shift[:3] == ("drift", "sport", "tech") for shift in slow) >= 35
    )
    assert shifts(0.5).count(None) >= 37


def test_the_order_of_arrival_does_not_matter(interests):
    steps = [(4 * n + (n >= 20), START + n * HOUR, 1.0, math.nan, True) for n in range(25)]
    late = History.of()
    for at in np.random.default_rng(0).permutation(25):
        late = late.add(steps[at])
    first, second = interests.taste(History.of(steps)), interests.taste(late)
    assert first.shift is not None
    assert (first.recent, first.shift) == (second.recent, second.shift)


def test_items_without_categories_fall_into_clusters_and_follow_edits():
    catalogue = Catalogue([Item(n, str(n), bare=True) for n in range(40)], ContentSettings())
    interests, read = (
        Interests(InterestSettings(), catalogue),
        history([*range(15), 20, 21, 22, 23]),
    )
    assert interests.taste(read).recent == {}
    titles = ["football league goal"] * 20 + ["software cloud chip"] * 20
    catalogue.update([Item(n, str(n), f"{title} {n}") for n, title in enumerate(titles)])
    interests.update(range(40))
    shift = interests.taste(read).shift
    assert shift.kind == "sudden"
    assert shift.before.startswith("like football")
    assert shift.after.startswith("like software")


def test_training_finds_shifts_that_categories_cannot_show(catalogue):
    rng = np.random.default_rng(0)

    def reads(circle, count):
        return 100 * circle + rng.choice(100, count, replace=False)

    items = np.concatenate([reads(user % 8, 40) for user in range(240)])
    zeros, size = np.zeros_like(items), len(items)
    columns = np.arange(size) // 40, items, np.arange(size), np.ones(size), np.full(size, np.nan)
    names = list(map(str, range(240))), ["click"], [{}]
    events = Events(*columns, zeros, zeros, *names, zeros, zeros, columns[-1], [""])
    trained = Interests(InterestSettings(), catalogue, Interests.fit(events, catalogue))
    untrained = Interests(InterestSettings(), catalogue)

    def found(interests, circle):
        histories = [history([*reads(0, 30), *reads(circle, 10)]) for _ in range(60)]
        return np.mean([interests.since_shift(each) > 0 for each in histories])

    assert found(trained, 3) > 0.9
    assert found(trained, 0) < 0.1
    assert found(untrained, 3) == 0
    odd = [history([*reads(0, 30), 300, *reads(0, after)]) for after in range(12)]
    assert not any(map(trained.since_shift, odd))


@pytest.mark.parametrize(("follow", "after_six"), [("true", "tech"), ("false", "sport")])
def test_strategies_rank_by_what_followed_a_shift(follow, after_six):
    config = f"""
        interests.follow_shifts = {follow}
        strategies.content = {{ plugin = "content", history = 50, decay = 1 }}
        placements.default = {{ routes = [{{ name = "all", use = "content" }}], rerank = [] }}
    """
    with Sandbox(config) as sandbox:
        for item_id in (f"{topic}-{number}" for topic in TOPICS for number in range(40)):
            sandbox.item(item_id, categories=(item_id.split("-")[0],))

        def topics_after(topic, numbers):
            for number in numbers:
                sandbox.event("ann", f"{topic}-{number}")
            return {item_id.split("-")[0] for item_id in sandbox.recommend("ann").item_ids}

        assert topics_after("sport", range(20)) == {"sport"}
        assert topics_after("tech", [0]) == {"sport"}
        assert topics_after("tech", range(1, 6)) == {after_six}
        assert sandbox.recommend("ann").interactions == 26
