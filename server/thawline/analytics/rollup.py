"""Keeps the totals up to date. Any number of processes may do so at once."""

from functools import partial

from thawline.analytics.events import credit_events
from thawline.analytics.lists import count_lists
from thawline.config import Config
from thawline.domain.clock import MINUTE, SECOND
from thawline.store import Store
from thawline.store.traffic import credits, lists

# Lists are written after the response, so an event can be stored before its list is.
SETTLE_TIME = 10 * SECOND

_LISTS_A_STEP = 10_000
_EVENTS_A_STEP = 5_000
_EVENTS_AHEAD = 2_000
_LATE, _LATE_LISTS = MINUTE, 100_000


def roll_up(config: Config, store: Store, now: int) -> bool:
    """One step of bounded size. Returns whether more is waiting."""
    more_lists = _count_lists(config, store)
    return _credit_settled_events(config, store, now) or more_lists


def catch_up(config: Config, store: Store, now: int) -> bool:
    """Counts the last moments ahead of `roll_up`, as far as that is cheap.

    Returns whether the totals are now at most seconds behind.
    """
    database, head = store.exposures.database, store.head()
    last = store.exposures.last_id()
    while 0 < last - lists.last_counted(database) <= _LISTS_A_STEP and _count_lists(config, store):
        pass
    progress = credits.read_progress(database)
    after = max(progress.done, head - _EVENTS_AHEAD)
    credit_events(config, store, range(after, head), _EVENTS_AHEAD, now)
    events_are_late = after > progress.done and 0 < progress.time < now - _LATE
    return not events_are_late and last - lists.last_counted(database) <= _LATE_LISTS


def _count_lists(config: Config, store: Store) -> bool:
    return lists.count_next(store.exposures.database, _LISTS_A_STEP, partial(count_lists, config))


def _credit_settled_events(config: Config, store: Store, now: int) -> bool:
    database = store.exposures.database
    progress, head = credits.read_progress(database), store.head()
    if head < progress.head:
        credits.rewind(database, head)
        return True
    if progress.done == head or abs(now - progress.time) < SETTLE_TIME:
        return False
    done = credit_events(config, store, range(progress.done, progress.head), _EVENTS_A_STEP, now)
    more = done < progress.head
    progress = progress._replace(done=done) if more else credits.Progress(done, head, now)
    credits.save_progress(database, progress)
    return more
