"""Readings of stated interests. An interest itself is stored only as a hash.

A row without a reading is a worker's claim to make one, so that no other pays for it too.
"""

import json
from collections.abc import Collection, Sequence

from sqlalchemy import bindparam, select

from thawline.domain import clock
from thawline.domain.readings import Reading, interest_digest
from thawline.store import identity
from thawline.store.database import Database, Session, among
from thawline.store.schema import log, readings

_CURRENT = select(readings.c.digest, readings.c.reading).where(
    among(readings.c.digest),
    readings.c.reader == bindparam("reader"),
    readings.c.expire_time > bindparam("now"),
)
_SETTLE = (
    readings.update()
    .where(readings.c.digest == bindparam("key"), readings.c.reading == "")
    .values(reading=bindparam("text"), expire_time=bindparam("until"))
)
_DATABASE_ID = select(log.c.database_id)
_EXPIRE = readings.delete().where(readings.c.expire_time <= bindparam("now"))
_ERASE_BY_USER = readings.delete().where(among(readings.c.user_id))
_ERASE_BY_DIGEST = readings.delete().where(among(readings.c.digest))


class Readings:
    """`reader` stands for the model and its prompt. Another reader's rows count for nothing."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, digests: Collection[str], reader: str) -> dict[str, Reading | None]:
        """None for an interest that is claimed, and no entry for one that is not."""
        with self._database.reading() as session:
            rows = session.rows(_CURRENT, ids=digests, reader=reader, now=clock.now())
        return {key: Reading(*map(tuple, json.loads(text))) if text else None for key, text in rows}

    def claim(self, digest: str, reader: str, user_id: str, stated: int, until: int) -> bool:
        """False if it is taken, or if the user who `stated` it at that time is erased by now."""
        with self._database.writing() as session:
            now = clock.now()
            erasures = identity.Tombstones(session, session.value(_DATABASE_ID), "user")
            erased = erasures.times([user_id]).get(user_id, 0) >= stated
            if erased or session.rows(_CURRENT, ids=[digest], reader=reader, now=now):
                return False
            session.replace(readings, [(digest, reader, user_id, "", until)])
        return True

    def settle(self, digest: str, reading: Reading | None, until: int) -> None:
        """Fills a claim, or with None only moves its end. One that was erased stays erased."""
        text = json.dumps(reading, ensure_ascii=False) if reading else ""
        with self._database.writing() as session:
            session.run(_SETTLE, key=digest, text=text, until=until)


def expire(session: Session, now: int) -> None:
    session.run(_EXPIRE, now=now)


def erase(session: Session, user_ids: Sequence[str]) -> None:
    """Those that were made for these users, and those of the interests in their profiles."""
    session.run(_ERASE_BY_USER, ids=user_ids)
    users = identity.profiles(session, user_ids).values()
    if digests := [interest_digest(text) for user in users for text in user.interests]:
        session.run(_ERASE_BY_DIGEST, ids=digests)
