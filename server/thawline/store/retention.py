"""Drops old events, in a sweep over the log of which each step is one short commit.

An index on time would find them sooner, but every write would pay for it.
"""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import bindparam, exists, func, select

from thawline.domain import clock
from thawline.domain.log import EVERYONE
from thawline.store import values
from thawline.store.database import among
from thawline.store.experiments.outcomes import LOOKBACK
from thawline.store.schema import credits, enrolments, events
from thawline.store.store import Store
from thawline.store.writing.commit import Commit

_EVENTS_A_STEP = 500
_POSITIONS_A_STEP = 50_000

_SWEEP = "retention.sweep"
_POSITION = events.c.position
_NEXT = select(func.min(_POSITION)).where(bindparam("after") < _POSITION)
_IS_HELD = exists().where(
    enrolments.c.user_id == events.c.user_id,
    among(enrolments.c.experiment),
    events.c.time >= enrolments.c.time - LOOKBACK,
)
_EXPIRED = (
    select(_POSITION)
    .where(_POSITION.between(bindparam("first"), bindparam("last")))
    .where(events.c.time < bindparam("cutoff"), ~_IS_HELD)
    .order_by(_POSITION)
    .limit(bindparam("most"))
)
_DROP = [table.delete().where(among(table.c.position)) for table in (credits, events)]


class Sweep(NamedTuple):
    cutoff: int = 0
    """The one that it began with."""
    position: int = 0
    dropped: int = 0
    is_finished: bool = True


def is_due(store: Store, cutoff: int) -> bool:
    sweep = _last_sweep(store)
    return not sweep.is_finished or sweep.cutoff != cutoff


def step(store: Store, cutoff: int, experiments: Collection[str]) -> Sweep:
    """Drops some events from before `cutoff`, but none that these experiments' results need."""
    if (sweep := _last_sweep(store)).is_finished:
        sweep = Sweep(cutoff, is_finished=False)
    with store.database.snapshot() as session:
        if (first := session.value(_NEXT, after=sweep.position)) is None:
            expired, sweep = [], sweep._replace(is_finished=True)
        else:
            last, most = first + _POSITIONS_A_STEP, _EVENTS_A_STEP
            expired = session.column(
                _EXPIRED, first=first, last=last, cutoff=cutoff, ids=experiments, most=most
            )
            last = expired[-1] if len(expired) == most else last
            sweep = sweep._replace(position=last, dropped=sweep.dropped + len(expired))
    with store.database.writing() as session:
        for statement in _DROP:
            session.run(statement, ids=expired)
        if sweep.is_finished and sweep.dropped:
            commit = Commit(session, clock.now())
            commit.notify([EVERYONE])
            commit.finish()
        values.put(session, _SWEEP, sweep)
    store.database.checkpoint()  # the usual ones go by new positions, and dropping takes none
    return sweep


def _last_sweep(store: Store) -> Sweep:
    return Sweep(*store.get_setting(_SWEEP, ()))
