"""Adds each served list to the totals exactly once, whoever else is doing the same."""

from collections.abc import Callable, Sequence

from sqlalchemy import bindparam, select

from thawline.store import codec, values
from thawline.store.database import Database, Row
from thawline.store.schema import exposures
from thawline.store.traffic.totals import Increments

COUNTED = "traffic.lists"
"""The setting that holds the id of the last list that was counted."""

_COLUMNS = "id", "time", "placement", "route", "strategy", "interactions", "degraded", "items"
_NEXT = (
    select(*exposures.c[_COLUMNS], codec.item_count(exposures.c["items"]), exposures.c.sources)
    .where(exposures.c.id > bindparam("after"))
    .order_by(exposures.c.id)
    .limit(bindparam("limit"))
)


def last_counted(database: Database) -> int:
    with database.reading() as session:
        return int(values.get(session, COUNTED, 0))


def count_next(
    database: Database, limit: int, count: Callable[[Sequence[Row]], Increments]
) -> bool:
    """Gives `count` rows of `_COLUMNS`, slots and sources. Returns whether more may be waiting."""
    after = last_counted(database)
    with database.reading() as session:
        lists = session.rows(_NEXT, after=after, limit=limit)
    if not lists:
        return False
    increments = count(lists)
    with database.writing() as session:
        if values.get(session, COUNTED, 0) != after:
            return True
        increments.save(session)
        values.put(session, COUNTED, lists[-1][0])
    return len(lists) == limit
