import numpy as np
import pytest

from support.stores import click, record, write
from thawline import config
from thawline.domain import clock
from thawline.domain.clock import DAY, HOUR
from thawline.domain.records import ItemPatch
from thawline.domain.writes import UpsertItems
from thawline.state import Catalogue, ServingState, User
from thawline.training.reading import read_log

YEAR = 365 * DAY
CONFIG = config.parse("")


def dates(store, *writes):
    """Each item's age in days, which a worker, a restart and a training must agree on."""
    now = clock.now()
    write(store, UpsertItems([ItemPatch("a"), ItemPatch("b")]))
    state = ServingState(Catalogue([], CONFIG.content), CONFIG.events, 1e9)
    for number, batch in enumerate(writes):
        events = [
            click(f"{number} {at}", user, item, 0 if age is None else now - age)
            for at, (user, item, age) in enumerate(batch)
        ]
        record(store, *events)
        entries = store.read(state.position, state.position, 1_000)
        state.apply(entries, {event.user_id: User.unknown(event.user_id) for event in events})
    log = read_log(store, CONFIG.events)
    times = [item.shown_from for item in store.items()]
    assert state.catalogue.publish_times.tolist() == times
    assert [item.shown_from for item in log.only(np.ones(len(log), bool)).items] == times
    return [round((now - time) / DAY) for time in times]


@pytest.mark.parametrize("age", [None, 50 * YEAR, 25 * YEAR, YEAR])
def test_one_absurd_date_ages_nothing_on_a_live_site(store, age):
    live = [("ann", "b", 2 * DAY), ("bob", "b", HOUR)]
    assert dates(store, live, [("eve", "a", age), ("eve", "b", age)]) == [0, 2]


@pytest.mark.parametrize("age", [None, 25 * YEAR])
def test_one_absurd_row_ages_nothing_in_an_import(store, age):
    history = [("eve", "a", age), ("ann", "a", 900 * DAY), ("ann", "b", 400 * DAY)]
    assert dates(store, history) == [900, 400]


def test_unset_clocks_do_not_bear_each_other_out(store):
    assert dates(store, [("ann", "a", None), ("bob", "a", None)], [("cy", "b", DAY)]) == [0, 1]


def test_history_that_comes_after_live_events_dates_items(store):
    backfill = [[("bob", "b", 901 * DAY)], [("cy", "a", 900 * DAY)], [("bob", "b", 400 * DAY)]]
    assert dates(store, [("ann", "a", HOUR)], *backfill) == [900, 400]
