"""Expiring what the log needs only for a while."""

from sqlalchemy import bindparam

from thawline.domain.clock import DAY, HOUR
from thawline.store.database import Database
from thawline.store.schema import notices, served

# A worker that has not read the log for this long has to drop its cached users.
NOTICE_LIFETIME = HOUR
SERVED_LIFETIME = 30 * DAY

_EXPIRE_NOTICES = notices.delete().where(notices.c.time < bindparam("before"))
_EXPIRE_SERVED = served.delete().where(served.c.time < bindparam("before"))


def expire(database: Database, now: int) -> None:
    with database.writing() as session:
        session.run(_EXPIRE_NOTICES, before=now - NOTICE_LIFETIME)
        session.run(_EXPIRE_SERVED, before=now - SERVED_LIFETIME)
