"""Expiring what the log needs only for a while."""

from sqlalchemy import bindparam

from thawline.domain.clock import DAY, HOUR
from thawline.store import readings, values
from thawline.store.database import Database
from thawline.store.schema import notices, served

# A worker that has not read the log for this long has to drop its cached users.
NOTICE_LIFETIME = HOUR
SERVED_LIFETIME = 7 * DAY

_REWRITE_NEEDED = "rewrite.needed"
_REWRITE_TIME = "rewrite.time"
_EXPIRE_NOTICES = notices.delete().where(notices.c.time < bindparam("before"))
_EXPIRE_ERASURES = _EXPIRE_NOTICES.where(notices.c.erased)
_EXPIRE_SERVED = served.delete().where(served.c.time < bindparam("before"))


def expire(database: Database, now: int) -> None:
    with database.writing() as session:
        if session.run(_EXPIRE_ERASURES, before=now - NOTICE_LIFETIME).rowcount:
            values.put(session, _REWRITE_NEEDED, True)
        session.run(_EXPIRE_NOTICES, before=now - NOTICE_LIFETIME)
        session.run(_EXPIRE_SERVED, before=now - SERVED_LIFETIME)
        readings.expire(session, now)


def rewrite_if_due(main: Database, exposure_db: Database, now: int, gap: int) -> bool:
    """Due once the last plain copy of an erased id has expired, but only every `gap`."""
    with main.reading() as session:
        needed, last = values.get(session, _REWRITE_NEEDED), values.get(session, _REWRITE_TIME, 0)
    due = bool(needed) and now >= last + gap
    if due:
        main.rewrite()
        exposure_db.rewrite()
        with main.writing() as session:
            values.put(session, _REWRITE_NEEDED, False)
            values.put(session, _REWRITE_TIME, now)
    return due
