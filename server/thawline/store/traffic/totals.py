"""Sums by period, which outlive the lists that they count. They name no user."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from operator import add
from typing import NamedTuple

from sqlalchemy import ClauseElement, Table, bindparam, func, select
from sqlalchemy.dialects import postgresql, sqlite

from thawline.domain.clock import DAY, HOUR, MINUTE
from thawline.store.database import Database, Row, Session, among
from thawline.store.schema import item_traffic, route_traffic, source_traffic

LIFETIMES = {MINUTE: 2 * HOUR, HOUR: 8 * DAY, DAY: 400 * DAY}
"""By the width of a period, how long its totals are kept."""
ITEM_DAYS = 30

_LIFETIMES = {
    route_traffic: LIFETIMES,
    source_traffic: LIFETIMES,
    item_traffic: {DAY: ITEM_DAYS * DAY},
}

_ANY = select(route_traffic).limit(1)
_I = item_traffic.c
_ITEM_SUMS = _I["shown", "clicks", "conversions", "value"]
_OF_ITEMS = select(_I.item, _I.time, *_ITEM_SUMS).where(
    _I.width == bindparam("width"), among(_I.time, "days"), among(_I.item)
)
_MOST_CLICKED = (
    select(_I.item)
    .where(_I.width == bindparam("width"), _I.time >= bindparam("since"), _I.clicks > 0)
    .group_by(_I.item)
    .order_by(func.sum(_I.clicks).desc(), _I.item)
    .limit(bindparam("limit"))
)


class Funnel(NamedTuple):
    shown: float = 0
    """Items, over all lists."""
    clicks: float = 0
    conversions: float = 0
    value: float = 0

    @classmethod
    def sum(cls, parts: Iterable[Sequence[float]]) -> "Funnel":
        return cls(*map(sum, zip(*parts, strict=True)))

    def plus(self, other: Sequence[float]) -> "Funnel":
        return Funnel(*map(add, self, other))

    @property
    def click_through(self) -> float | None:
        return self.clicks / self.shown if self.shown else None

    @property
    def conversion(self) -> float | None:
        return self.conversions / self.clicks if self.clicks else None


class Increments:
    """What one commit adds. Each key starts with a time."""

    def __init__(self) -> None:
        self.routes: dict[Row, list[float]] = defaultdict(lambda: [0.0] * 2)
        """Lists and degraded lists, by (time, placement, route, strategy, maturity)."""
        self.sources: dict[Row, list[float]] = defaultdict(lambda: [0.0] * 4)
        """`Funnel`, by (time, placement, route, source)."""
        self.items: dict[Row, list[float]] = defaultdict(lambda: [0.0] * 4)
        """`Funnel`, by (time, item)."""

    def save(self, session: Session) -> None:
        _add(session, route_traffic, self.routes)
        _add(session, source_traffic, self.sources)
        _add(session, item_traffic, self.items)


def _add(session: Session, table: Table, amounts: Mapping[Row, list[float]]) -> None:
    periods: dict[Row, list[float]] = {}
    for width in _LIFETIMES[table]:
        for (time, *names), sums in amounts.items():
            key = width, time - time % width, *names
            periods[key] = [*map(add, periods[key], sums)] if key in periods else sums
    columns = table.columns.keys()
    rows = [dict(zip(columns, (*key, *periods[key]), strict=True)) for key in sorted(periods)]
    session.run_many(_upsert(table, session.dialect.name), rows)


@cache
def _upsert(table: Table, dialect: str) -> ClauseElement:
    insert = sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)
    sums = {
        each.name: each + insert.excluded[each.name] for each in table.c if not each.primary_key
    }
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def read(database: Database, width: int, since: int, until: int) -> tuple[list[Row], list[Row]]:
    """The totals by route and by source: rows of an `Increments` key and then its sums."""
    with database.snapshot() as session:
        return (
            session.rows(_between(route_traffic), width=width, since=since, until=until),
            session.rows(_between(source_traffic), width=width, since=since, until=until),
        )


@cache
def _between(table: Table) -> ClauseElement:
    query = select(*list(table.c)[1:]).where(table.c.width == bindparam("width"))
    return query.where(table.c.time >= bindparam("since"), table.c.time < bindparam("until"))


def has_any(database: Database) -> bool:
    with database.reading() as session:
        return bool(session.rows(_ANY))


def of_items(database: Database, items: list[int], days: range) -> dict[int, dict[int, Funnel]]:
    """By item, and then by the start of each of these days."""
    found = {item: dict.fromkeys(days, Funnel()) for item in items}
    with database.reading() as session:
        for item, day, *sums in session.rows(_OF_ITEMS, width=DAY, days=days, ids=items):
            found[item][day] = Funnel(*sums)
    return found


def most_clicked(database: Database, since: int, limit: int) -> list[int]:
    with database.snapshot() as session:
        return session.column(_MOST_CLICKED, width=DAY, since=since, limit=limit)


def expire(database: Database, now: int) -> None:
    with database.writing() as session:
        for table, lifetimes in _LIFETIMES.items():
            for width, lifetime in lifetimes.items():
                session.run(_older(table), width=width, before=now - lifetime)


@cache
def _older(table: Table) -> ClauseElement:
    return table.delete().where(
        table.c.width == bindparam("width"), table.c.time < bindparam("before")
    )
