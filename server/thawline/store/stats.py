"""What a store holds, in figures."""

from typing import NamedTuple

from sqlalchemy import Table, func, select

from thawline.store.database import Database, Session
from thawline.store.schema import aliases, events, exposures, items, log, users

_TIME = events.c.time
_TYPES = select(events.c.type, func.count(), func.min(_TIME), func.max(_TIME)).group_by(
    events.c.type
)
_USERS = select(func.count(events.c.user_id.distinct()))
_ITEMS = select(items.c.deleted, items.c.bare, func.count()).group_by(items.c.deleted, items.c.bare)


class Stats(NamedTuple):
    database: str
    """Its path or URL, without the password."""
    size: int
    """Bytes on disk, of the main database."""
    head: int
    events: int
    users: int
    """Those with an event."""
    profiles: int
    aliases: int
    items: int
    """Bare ones included, deleted ones not."""
    bare_items: int
    deleted_items: int
    exposures: int
    oldest_event_time: int | None
    newest_event_time: int | None
    event_types: dict[str, int]


def gather_stats(main: Database, exposure_db: Database) -> Stats:
    size = main.size()
    with exposure_db.snapshot(no_timeout=True) as session:
        served = _count(session, exposures)
    with main.snapshot(no_timeout=True) as session:
        types, kinds = session.rows(_TYPES), session.rows(_ITEMS)
        return Stats(
            database=main.name,
            size=size,
            head=session.value(select(log.c.head)),
            events=sum(row[1] for row in types),
            users=session.value(_USERS),
            profiles=_count(session, users),
            aliases=_count(session, aliases),
            items=sum(count for deleted, _, count in kinds if not deleted),
            bare_items=sum(count for deleted, bare, count in kinds if bare and not deleted),
            deleted_items=sum(count for deleted, _, count in kinds if deleted),
            exposures=served,
            oldest_event_time=min((row[2] for row in types), default=None),
            newest_event_time=max((row[3] for row in types), default=None),
            event_types={row[0]: row[1] for row in types},
        )


def _count(session: Session, table: Table) -> int:
    return int(session.value(select(func.count()).select_from(table)))
