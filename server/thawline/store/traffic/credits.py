"""What each event has added to the totals, so that a second look at it adds only a difference."""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from sqlalchemy import bindparam, select

from thawline.domain.clock import DAY
from thawline.store import values
from thawline.store.database import PAGE, Database, among
from thawline.store.schema import traffic_credits
from thawline.store.traffic.totals import Increments

CONVERSION_LIFETIME = 90 * DAY
"""How long a return can still take a conversion back."""

PROGRESS = "traffic.events"
_C = traffic_credits.c
_BY_POSITION = select(traffic_credits).where(among(_C.position))
_BY_CLICK = select(_C.click, _C.position).where(among(_C.click))
_BEYOND = traffic_credits.delete().where(_C.position > bindparam("head"))
_EXPIRE = traffic_credits.delete().where(
    _C.position.in_(
        select(_C.position)
        .where(_C.conversions == bindparam("conversions"), _C.time < bindparam("before"))
        .limit(PAGE)
    )
)


class Credit(NamedTuple):
    position: int
    """The event's."""
    time: int
    """The list's. A conversion that came from no list has its own, and no placement."""
    placement: str
    route: str
    source: str
    item: int
    click: int | None
    """A hash of the list and the item, for their first sign of interest."""
    conversions: int = 0
    value: float = 0.0


class Progress(NamedTuple):
    done: int = 0
    """Events up to this position need no further look."""
    head: int = 0
    """Where the log ended at `time`."""
    time: int = 0


def read_progress(database: Database) -> Progress:
    with database.reading() as session:
        return Progress(*values.get(session, PROGRESS, ()))


def save_progress(database: Database, progress: Progress) -> None:
    with database.writing() as session:
        values.put(session, PROGRESS, progress)


def rewind(database: Database, head: int) -> None:
    """For a log that was restored to an earlier state, and will use its later positions again."""
    with database.writing() as session:
        session.run(_BEYOND, head=head)
        done, seen, time = Progress(*values.get(session, PROGRESS, ()))
        values.put(session, PROGRESS, (min(done, head), min(seen, head), time))


def update(
    database: Database,
    positions: Collection[int],
    revise: Callable[[dict[int, Credit]], Iterable[Credit]],
) -> None:
    """`revise` turns the credits that these events have into those that they should have."""
    with database.writing() as session:
        stored = {row[0]: Credit(*row) for row in session.rows(_BY_POSITION, ids=positions)}
        wanted = sorted(revise(stored))
        clicks = {credit.click for credit in wanted if credit.click is not None}
        firsts: dict[int | None, int] = dict(session.rows(_BY_CLICK, ids=clicks))
        increments, changed = Increments(), []
        for credit in wanted:
            if firsts.setdefault(credit.click, credit.position) != credit.position:
                credit = credit._replace(click=None)
            if credit != (old := stored.get(credit.position)):
                changed.append(credit)
                _count(increments, credit, 1)
                if old:
                    _count(increments, old, -1)
        increments.save(session)
        session.replace(traffic_credits, changed)


def _count(increments: Increments, credit: Credit, sign: int) -> None:
    totals = [increments.sources[credit.time, credit.placement, credit.route, credit.source]]
    if credit.placement:
        totals.append(increments.items[credit.time, credit.item])
    for sums in totals:
        sums[1] += sign * (credit.click is not None)
        sums[2] += sign * credit.conversions
        sums[3] += sign * credit.value


def expire(database: Database, oldest_list: int, now: int) -> None:
    for conversions, before in (0, oldest_list), (1, now - CONVERSION_LIFETIME):
        database.delete_in_pages(_EXPIRE, conversions=conversions, before=before)
