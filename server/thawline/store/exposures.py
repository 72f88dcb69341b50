"""The lists that were served, and the experiment enrolments that follow from them."""

from collections.abc import Sequence

from sqlalchemy import bindparam, func, select

from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.domain.log import Exposure, participations_of
from thawline.store import identity, rows
from thawline.store.database import PAGE, Database, Row, Session, among
from thawline.store.schema import TRAFFIC, enrolments, exposures, log, settings
from thawline.store.traffic import credits, totals

_SHORTEST_LIFE = 2 * clock.MINUTE
"""Whatever `max_exposures` says, so that every list is rolled up before it goes."""

_ID = exposures.c.id
_OWNER = select(log.c.database_id)
_ERASURES = select(log.c.database_id, log.c.erasure_time)
_ENROLLED = select(enrolments.c.experiment, enrolments.c.user_id).where(among(enrolments.c.user_id))
_LAST_ID = select(func.coalesce(func.max(_ID), 0))
_RECENT = (
    select(exposures)
    .where(bindparam("after") < _ID, bindparam("through") >= _ID)
    .where(exposures.c.time >= bindparam("since"), exposures.c.writer != bindparam("writer"))
    .order_by(_ID)
    .limit(bindparam("limit"))
)
_WRITTEN = select(exposures.c.request_id).where(
    exposures.c.time >= bindparam("since"), exposures.c.writer == bindparam("writer")
)
_LATEST = select(exposures).order_by(_ID.desc()).limit(bindparam("limit"))
_LATENCIES = (
    select(exposures.c.latency)
    .where(exposures.c.time >= bindparam("since"))
    .order_by(exposures.c.time.desc())
    .limit(20_000)
)
_FIRST_ID = select(func.min(_ID))
_OLDEST = select(func.min(exposures.c.time))
_LAST_BEFORE = (
    select(_ID)
    .where(exposures.c.time < bindparam("before"))
    .order_by(exposures.c.time.desc(), _ID.desc())
    .limit(1)
)
_TRIM = exposures.delete().where(bindparam("through") >= _ID)
_EXPIRE = exposures.delete().where(
    _ID.in_(select(_ID).where(exposures.c.time < bindparam("before")).limit(PAGE))
)
_ERASE = exposures.delete().where(exposures.c.user_id == bindparam("user"))
_MOVE = (
    exposures.update()
    .where(exposures.c.user_id == bindparam("user"))
    .values(user_id=bindparam("owner"))
)


class Exposures:
    def __init__(self, main: Database, database: Database, settings: StorageSettings) -> None:
        self.database = database
        self._main = main
        self._settings = settings

    def belong_to(self, database_id: str) -> None:
        """A SQLite file of exposures may outlive its log, whose item numbers it holds."""
        with self.database.reading() as session:
            if session.value(_OWNER) == database_id:
                return
        with self.database.writing() as session:
            if session.value(_OWNER) != database_id:
                for table in exposures, log, settings, *TRAFFIC:
                    session.run(table.delete())
                session.insert(log, [(database_id, 0, 0, 0, 0, 0, 0)])

    def append(self, served: Sequence[Exposure], writer: str, retry: bool = False) -> None:
        """`retry` skips those that are stored, since a commit that timed out may have succeeded."""
        if not served:
            return
        self._enrol([exposure for exposure in served if exposure.variant and exposure.user_id])
        with self.database.writing() as session:
            if retry:
                since = min(each.time for each in served)
                stored = set(session.column(_WRITTEN, writer=writer, since=since))
                served = [each for each in served if each.request_id not in stored]
            # Read under the write lock: a merge or erasure that we miss waits to fix these rows.
            with self._main.snapshot() as main:
                served = _as_of_now(main, served)
            session.insert(exposures, [rows.from_exposure(exposure, writer) for exposure in served])
            self._trim(session, clock.now())

    def recent(
        self, after_id: int, since_time: int, other_than_writer: str, limit: int
    ) -> tuple[int, list[Exposure]]:
        """The next exposures in order of arrival, and the id to go on from."""
        with self.database.reading() as session:
            last_id = session.value(_LAST_ID)
            if last_id <= after_id:
                return last_id, []
            found = session.rows(
                _RECENT,
                after=after_id,
                through=last_id,
                since=since_time,
                writer=other_than_writer,
                limit=limit,
            )
        return found[-1][0] if len(found) == limit else last_id, list(map(rows.to_exposure, found))

    def latest(self, limit: int) -> list[Exposure]:
        with self.database.reading() as session:
            return list(map(rows.to_exposure, session.rows(_LATEST, limit=limit)))

    def latencies(self, since: int) -> list[float]:
        """Of the latest lists."""
        with self.database.reading() as session:
            return session.column(_LATENCIES, since=since)

    def oldest_time(self) -> int | None:
        with self.database.reading() as session:
            time: int | None = session.value(_OLDEST)
        return time

    def is_full(self) -> bool:
        with self.database.reading() as session:
            first, last = session.value(_FIRST_ID), session.value(_LAST_ID)
        return bool(first and first > 1 and last - first + 1 >= self._settings.max_exposures)

    def last_id(self) -> int:
        with self.database.reading() as session:
            return int(session.value(_LAST_ID))

    def move(self, moves: Sequence[tuple[str, str | None]]) -> None:
        """Gives each user's exposures to another, or erases them."""
        with self.database.writing() as session:
            for user_id, owner in moves:
                if owner is None:
                    session.run(_ERASE, user=user_id)
                else:
                    session.run(_MOVE, user=user_id, owner=owner)

    def expire(self, now: int) -> None:
        self.database.delete_in_pages(_EXPIRE, before=now - self._settings.exposure_retention)
        with self.database.writing() as session:
            self._trim(session, now)
        credits.expire(self.database, self.oldest_time() or now, now)
        totals.expire(self.database, now)

    def _trim(self, session: Session, now: int) -> None:
        if (excess := session.value(_LAST_ID) - self._settings.max_exposures) > 0:
            old_enough = session.value(_LAST_BEFORE, before=now - _SHORTEST_LIFE) or 0
            session.run(_TRIM, through=min(excess, old_enough))

    def _enrol(self, counted: Sequence[Exposure]) -> None:
        if not counted:
            return
        with self._main.reading() as session:  # most are enrolled, and need no write lock
            if not _new_enrolments(session, counted):
                return
        with self._main.writing() as session:
            session.insert(enrolments, _new_enrolments(session, counted))


def _new_enrolments(session: Session, counted: Sequence[Exposure]) -> list[Row]:
    counted = _as_of_now(session, counted)
    enrolled = set(session.rows(_ENROLLED, ids={exposure.user_id for exposure in counted}))
    new = []
    for exposure in sorted(counted, key=lambda exposure: exposure.time):
        listed = participations_of(exposure.experiment, exposure.variant, exposure.participations)
        for name, variant, enrols in listed:
            if enrols and (key := (name, exposure.user_id)) not in enrolled:
                enrolled.add(key)
                new.append((*key, variant, exposure.time, exposure.interactions))
    return new


def _as_of_now(session: Session, served: Sequence[Exposure]) -> Sequence[Exposure]:
    """Applies the merges and erasures that happened while these were in a buffer."""
    user_ids = {exposure.user_id for exposure in served}
    ((database_id, erasure_time),) = session.rows(_ERASURES)
    if any(exposure.time <= erasure_time for exposure in served):
        erased = identity.Tombstones(session, database_id, "user").times(user_ids)
        served = [each for each in served if each.time > erased.get(each.user_id, -1)]
    if not (owners := identity.owners(session, user_ids)):
        return served
    return [
        each._replace(user_id=owners[each.user_id]) if each.user_id in owners else each
        for each in served
    ]
