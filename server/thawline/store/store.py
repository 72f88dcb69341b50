"""The store's front: synchronous and safe to share between threads."""

import heapq
import secrets
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from sqlalchemy import bindparam, func, select

from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.domain.log import Entries, Item, Served, StoredUser
from thawline.domain.records import Event
from thawline.domain.writes import Write, WriteResult
from thawline.store import (
    copying,
    housekeeping,
    identity,
    opening,
    reading,
    rows,
    schema,
    values,
    writing,
)
from thawline.store.columns import EventColumns, read_columns
from thawline.store.database import SMALL_PAGE, Database, Row, among
from thawline.store.exposures import Exposures
from thawline.store.parts import sync
from thawline.store.readings import Readings
from thawline.store.schema import events, fingerprints, items, log
from thawline.store.sqlite import Sqlite, sqlite_url
from thawline.store.writing.commit import Commit
from thawline.store.writing.users import set_units

_CHECKPOINT_POSITIONS = 250
_CHECKPOINT_EXPOSURES = 2_000

_DATABASE_ID = select(log.c.database_id)
_ITEM_COUNT = select(log.c.item_count)
_NEWEST = select(log.c.newest_event_time)
_LAST_TIMES = (
    select(func.max(events.c.time))
    .where(events.c.position > bindparam("after"))
    .group_by(events.c.user_id + "")  # not the bare column, or SQLite walks its whole index
)
_CLOCK_POSITIONS = 20_000
_ERASURE = select(log.c.erasure_position, log.c.erasure_time)
_ITEM = select(items).where(items.c.item_id == bindparam("item_id"))
_NUMBERED_ITEMS = select(items).where(among(items.c.number)).order_by(items.c.number)
_CHANGED_ITEMS = select(items.c.number).where(items.c.position > bindparam("after"))
_DATED_ITEMS = select(items.c.number, items.c.first_event_time).where(
    items.c.number.in_(select(events.c.item).where(events.c.position > bindparam("after"))),
    items.c.publish_time.is_(None),
    items.c.first_event_time < items.c.added_time,
)
_EVENTS = select(events, items.c.item_id).join(items, items.c.number == events.c.item)
_STORED_IDS = select(events.c.event_id).where(among(events.c.event_id))
_LATER_EVENTS = select(events.c.position).where(events.c.position > bindparam("after"))
_COUNT_EVENTS = select(func.count()).select_from(_LATER_EVENTS.limit(bindparam("most")).subquery())
_LATEST_USERS = select(events.c.user_id).order_by(events.c.position.desc()).limit(500)
_FINGERPRINT = select(fingerprints.c.token).where(fingerprints.c.position == bindparam("position"))


class Erasure(NamedTuple):
    """Where a user or an event was last erased, and when a user was. 0 if never."""

    position: int
    time: int


class Store:
    def __init__(
        self, database: Database, exposure_db: Database, settings: StorageSettings
    ) -> None:
        self.database = database
        self.exposures = Exposures(database, exposure_db, settings)
        self.readings = Readings(database)
        self._rewrite_gap = settings.rewrite_interval
        self._event_retention = settings.event_retention
        self._checkpointed = {database: 0, exposure_db: 0}
        self._truncated = 0
        self._take_identity()

    @classmethod
    def open(cls, settings: StorageSettings) -> Self:
        with ExitStack() as on_failure:
            main = opening.connect(settings.database_url, settings.timeout)
            on_failure.callback(main.close)
            opening.migrate(main)
            exposure_db = main.for_exposures()
            on_failure.callback(exposure_db.close)
            opening.migrate(exposure_db)
            store = cls(main, exposure_db, settings)
            on_failure.pop_all()
        return store

    def close(self) -> None:
        self.exposures.database.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def write(self, writes: Sequence[Write]) -> list[WriteResult]:
        """Applies the writes in order, in one durable commit."""
        return self.commit(writes)[0]

    def commit(self, writes: Sequence[Write]) -> tuple[list[WriteResult], Commit]:
        """`write`, which also gives the finished commit."""
        with self.database.writing() as session:
            commit = Commit(session, clock.now(), self._event_retention)
            outcomes = writing.apply(commit, writes)
            # Exposures commit separately. Erased first too, so that a crash cannot leave them.
            if erasures := [move for move in commit.moves if move[1] is None]:
                self.exposures.move(erasures)
        if commit.moves:
            self.exposures.move(commit.moves)
        if erasures:
            self._truncate_wal()
        return outcomes, commit

    def set_units(self, units: Mapping[str, str]) -> None:
        """Restores what experiments hash for each user. Aliases and erased ids are passed over."""
        with self.database.writing() as session:
            commit = Commit(session, clock.now())
            set_units(commit, units)
            commit.finish()

    def head(self) -> int:
        with self.database.reading() as session:
            return int(session.value(reading.HEAD))

    def read(self, after: int, items_after: int, limit: int) -> Entries:
        """The `limit` positions after `after`, and every item changed after `items_after`."""
        with self.database.reading() as session:  # workers poll, and a transaction costs most
            if usual := reading.only_events(session, after, items_after, limit):
                return usual
        with self.database.snapshot() as session:
            return reading.entries(session, after, items_after, limit)

    def users(self, user_ids: Collection[str], position: int) -> dict[str, StoredUser]:
        """An entry for every id. Events run up to `position`; all else is as it stands now."""
        with self.database.snapshot() as session:
            return reading.users(session, user_ids, position)

    def merged_ids(self, user_ids: Collection[str]) -> list[str]:
        """Those that are aliases, with no event left to move."""
        with self.database.reading() as session:
            return identity.merged(session, user_ids)

    def item(self, item_id: str) -> Item | None:
        """A deleted item is returned too, marked as such."""
        with self.database.reading() as session:
            found = session.rows(_ITEM, item_id=item_id)
        return rows.to_item(found[0]) if found else None

    def items(self) -> list[Item]:
        return list(self.iter_items())

    def profiles(self) -> dict[str, StoredUser]:
        """Every user who has a profile, interests or a handed-over unit, without events."""
        return {user.user_id: user for user in self.iter_users()}

    def served(self, after: int = 0) -> list[Served]:
        return list(map(rows.to_served, self._scan(select(schema.served), after)))

    def event_columns(self, through: int | None = None, most: int | None = None) -> EventColumns:
        head = self.head()
        return read_columns(self.database, head if through is None else min(through, head), most)

    def iter_items(self, numbers: Sequence[int] | None = None) -> Iterator[Item]:
        """By number, deleted ones included. `numbers` are in order."""
        found = self._scan(select(items), -1) if numbers is None else self._numbered(numbers)
        return map(rows.to_item, found)

    def items_changed_after(self, position: int) -> list[int]:
        with self.database.snapshot(no_timeout=True) as session:
            return session.column(_CHANGED_ITEMS, after=position)

    def items_dated_after(self, position: int) -> list[Row]:
        """(number, first event time) of the items that a later event may have dated."""
        with self.database.snapshot(no_timeout=True) as session:
            return session.rows(_DATED_ITEMS, after=position)

    def iter_events(self) -> Iterator[Event]:
        """In log order, up to the head at the time of the call."""
        logged = _EVENTS.where(events.c.position <= self.head())
        return map(rows.to_sent_event, self._scan(logged, 0))

    def iter_users(self) -> Iterator[StoredUser]:
        return map(rows.to_user, self._scan(select(schema.users), ""))

    def iter_user_ids(self) -> Iterator[str]:
        """Everyone with an event or a profile, once each, in the order of their ids."""
        tables = schema.events, schema.users
        scans = (self._scan(select(table.c.user_id).distinct(), "") for table in tables)
        return (user_id for user_id, _ in groupby(heapq.merge(*scans), itemgetter(0)))

    def iter_aliases(self) -> Iterator[tuple[str, str]]:
        """(anonymous id, user id)."""
        return self._scan(select(schema.aliases), "")

    def stored_event_ids(self, event_ids: Collection[str]) -> list[str]:
        with self.database.reading() as session:
            return session.column(_STORED_IDS, ids=event_ids)

    def latest_user_ids(self) -> list[str]:
        """Of the last few hundred events, newest first."""
        with self.database.reading() as session:
            return list(dict.fromkeys(session.column(_LATEST_USERS)))

    def count_items(self) -> int:
        with self.database.reading() as session:
            return int(session.value(_ITEM_COUNT))

    def count_events(self, after: int = 0, most: int = 2**31 - 1) -> int:
        """It stops at `most`, since counting a long log takes long."""
        with self.database.snapshot(no_timeout=True) as session:
            return int(session.value(_COUNT_EVENTS, after=after, most=most))

    def newest_event_time(self) -> int:
        """0 before the first event. It never goes back, not even for an erasure."""
        with self.database.reading() as session:
            return int(session.value(_NEWEST))

    def event_clock(self) -> int:
        """The newest event time that two users have reached, as far as the log's tail shows."""
        newest, after = self.newest_event_time(), self.head() - _CLOCK_POSITIONS
        with self.database.reading() as session:
            times = sorted(session.column(_LAST_TIMES, after=after))
        return int(times[-2] if newest in times[1:] else newest)

    def last_erasure_position(self) -> Erasure:
        with self.database.reading() as session:
            return Erasure(*session.rows(_ERASURE)[0])

    def erased_users(self) -> Container[str]:
        if not self.last_erasure_position().time:
            return ()
        with self.database.snapshot(no_timeout=True) as session:
            return identity.Tombstones(session, self.database_id, "user").copy()

    def fingerprint(self, position: int) -> str:
        """A random token, drawn when first asked for and then kept. Empty beyond the head.

        A backup from before that moment lacks it, so a restored log draws another.
        """
        if token := self.known_fingerprint(position):
            return token
        with self.database.writing() as session:
            token = session.value(_FINGERPRINT, position=position) or ""
            if not token and position <= session.value(reading.HEAD):
                token = secrets.token_hex(8)
                session.insert(fingerprints, [(position, token)])
        return token

    def known_fingerprint(self, position: int) -> str:
        """Empty if none has been drawn."""
        with self.database.reading() as session:
            return session.value(_FINGERPRINT, position=position) or ""

    def spend(self, name: str, day: str | int, amount: float, limit: float | None) -> bool:
        """Adds to a day's total unless that would pass the limit. A negative amount refunds."""
        with self.database.writing() as session:
            return values.spend(session, name, str(day), amount, limit)

    def accumulate(self, name: str, amount: float) -> float:
        """Adds to a total that belongs to no day, and returns it."""
        with self.database.writing() if amount else self.database.reading() as session:
            if amount:
                values.spend(session, name, "", amount, None)
            return values.spent(session, name, "")

    def spent_since(self, day: str) -> list[tuple[str, float]]:
        """(name, amount) for each budget and each day from that one on."""
        with self.database.reading() as session:
            return values.spent_since(session, day)

    def lease(self, name: str) -> AbstractContextManager[bool]:
        """Gives True to one holder across all hosts, and False at once to the others."""
        return self.database.lease(name)

    def get_setting(self, name: str, default: Any = None) -> Any:
        with self.database.reading() as session:
            return values.get(session, name, default)

    def put_setting(self, name: str, value: Any) -> None:
        with self.database.writing() as session:
            values.put(session, name, value)

    def checkpoint(self) -> None:
        """For one process to call often. It acts once a few megabytes have been written."""
        for database, rows_written, every in (
            (self.database, self.head(), _CHECKPOINT_POSITIONS),
            (self.exposures.database, self.exposures.last_id(), _CHECKPOINT_EXPOSURES),
        ):
            if rows_written - self._checkpointed[database] >= every:
                database.checkpoint()
                self._checkpointed[database] = rows_written

    def prune(self, now: int) -> None:
        """Housekeeping, for one process at a time to call every few minutes."""
        housekeeping.expire(self.database, now)
        self.exposures.expire(now)
        databases = self.database, self.exposures.database
        rewritten = housekeeping.rewrite_if_due(*databases, now, self._rewrite_gap)
        # Writers wait for this, and commit more slowly until the file has grown again.
        erased = now < self.last_erasure_position().time + 2 * housekeeping.NOTICE_LIFETIME
        if rewritten or erased or now >= self._truncated + clock.HOUR:
            self._truncate_wal()
            self._truncated = now

    def copy_to(self, other: "Store") -> None:
        """Into an empty store, which takes over positions, item numbers and the database id."""
        copying.copy_log(self.database, other.database)
        other._take_identity()
        copying.copy_exposures(self.exposures.database, other.exposures.database)

    def back_up(self, file: Path) -> None:
        """Writes a new SQLite database, from either kind, while others go on writing."""
        if file.exists():
            raise InvalidInput(f"{file} exists already")
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(self.database, Sqlite):
            self.database.back_up(file)
        with Store.open(StorageSettings().at(sqlite_url(file))) as copy:
            if isinstance(self.database, Sqlite):
                copying.copy_exposures(self.exposures.database, copy.exposures.database)
            else:
                self.copy_to(copy)
        sync(file)

    def _take_identity(self) -> None:
        self.database_id = _identify(self.database)
        self.exposures.belong_to(self.database_id)

    def _truncate_wal(self) -> None:
        self.database.truncate_wal()
        self.exposures.database.truncate_wal()

    def _numbered(self, numbers: Sequence[int]) -> Iterator[Row]:
        for first in range(0, len(numbers), SMALL_PAGE):
            with self.database.reading() as session:
                page = session.rows(_NUMBERED_ITEMS, ids=numbers[first : first + SMALL_PAGE])
            yield from page

    def _scan(self, query: Any, after: int | str) -> Iterator[Row]:
        return chain.from_iterable(self.database.pages(query, after, SMALL_PAGE))


def _identify(database: Database) -> str:
    with database.reading() as session:
        database_id: str | None = session.value(_DATABASE_ID)
    if database_id is None:
        with database.writing() as session:
            if (database_id := session.value(_DATABASE_ID)) is None:
                database_id = secrets.token_hex(16)
                session.insert(log, [(database_id, 0, 0, 0, 0, 0, 0)])
    return database_id
