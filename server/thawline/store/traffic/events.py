"""The events that the totals are made of."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from thawline.domain.records import IMPRESSION
from thawline.store.database import Database, among
from thawline.store.event_types import NORMALISED_TYPE, type_is_not
from thawline.store.experiments.credits import EnrolledEvent
from thawline.store.schema import events

_EVENTS = select(*events.c[EnrolledEvent._fields])
_NEXT = (
    _EVENTS.where(events.c.position > bindparam("after"), events.c.position <= bindparam("through"))
    .where(events.c.time >= bindparam("since"), type_is_not(IMPRESSION))
    .order_by(events.c.position)
    .limit(bindparam("limit"))
)
_OF_USERS = _EVENTS.where(
    among(events.c.user_id), among(events.c.item + 0, "items"), among(NORMALISED_TYPE, "types")
).order_by(events.c.user_id, events.c.time, events.c.position)


def between(
    database: Database, after: int, through: int, since: int, limit: int
) -> list[EnrolledEvent]:
    """The first `limit` at these positions that are no impressions, and not older than `since`."""
    with database.snapshot(no_timeout=True) as session:
        found = session.rows(_NEXT, after=after, through=through, since=since, limit=limit)
    return list(map(EnrolledEvent._make, found))


def like(
    database: Database, examples: Collection[EnrolledEvent], types: Collection[str]
) -> list[EnrolledEvent]:
    """All events of these types by the same user on the same item, each user's in time order."""
    pairs = {(event.user_id, event.item) for event in examples}
    users, items = map(set, zip(*pairs, strict=True))
    with database.snapshot(no_timeout=True) as session:
        found = session.rows(_OF_USERS, ids=users, items=items, types=types)
    return [EnrolledEvent._make(row) for row in found if row[1:3] in pairs]
