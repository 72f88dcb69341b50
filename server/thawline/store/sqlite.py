"""SQLite: one file in WAL mode, and lock files beside it."""

import errno
import fcntl
import json
import math
import os
import shutil
import sqlite3
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from thawline.domain.errors import ThawlineError, Unavailable
from thawline.store.database import POOL, Database, DiskFull, Row, Session

_POLL = 0.0005
_ROWS_A_STATEMENT = 256
_PASSING = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")


class SqliteSession(Session):
    dialect = SQLiteDialect(paramstyle="named")

    def _streaming_cursor(self) -> Any:
        return self.driver.cursor()

    def _list(self, values: Collection[Any]) -> str:
        return json.dumps(list(values), ensure_ascii=False)

    def _insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        # Many rows a statement, since each statement hands the GIL over and must wait to get it
        # back. Sizes are powers of two, so that few statements need preparing.
        # A failure undoes the whole transaction, and `OR FAIL` spares a copy of each page that
        # SQLite would make so as to undo the statement alone.
        start = f"INSERT OR FAIL INTO {table} ({','.join(columns)})"
        marks, first = "?" * len(columns), 0
        while first < len(rows):
            size = min(1 << (len(rows) - first).bit_length() - 1, _ROWS_A_STATEMENT)
            values = ",".join([f"({','.join(marks)})"] * size)
            cells = list(chain.from_iterable(rows[first : first + size]))
            self.driver.execute(f"{start} VALUES {values}", cells)
            first += size


class Sqlite(Database):
    _session = SqliteSession
    _driver_error = sqlite3.Error
    _begin_snapshot = "BEGIN"

    def __init__(self, path: Path, timeout: float, durable: bool = True) -> None:
        self.path = path
        self.name = str(path)
        self._timeout = timeout
        self._durable = durable
        self._locks = path.with_name(f"{path.name}-locks")
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
            self._presence = os.open(self._locks / "open", os.O_RDONLY | os.O_CREAT, 0o666)
        except OSError as error:
            raise self._explain(error) from None
        self._leave = weakref.finalize(self, os.close, self._presence)
        fcntl.flock(self._presence, fcntl.LOCK_SH)
        self._found_shared = False
        url = sa.URL.create("sqlite", database=self.name)
        self.engine = sa.create_engine(url, creator=self._open, pool_timeout=timeout, **POOL)

    def is_shared(self) -> bool:
        self._found_shared = not _try_lock(self._presence)
        fcntl.flock(self._presence, fcntl.LOCK_SH)
        return self._found_shared

    def close(self) -> None:
        super().close()
        self._leave()

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, self._timeout, check_same_thread=False)
        connection.executescript(f"""
            PRAGMA synchronous = {"FULL" if self._durable else "NORMAL"};
            PRAGMA secure_delete = ON;
            PRAGMA cache_size = -49152;
            PRAGMA cache_spill = 30000;  -- a bulk commit then writes each page once
            PRAGMA journal_size_limit = {320 << 20};
        """)
        return connection

    @contextmanager
    def writing(self, patient: bool = False) -> Iterator[Session]:
        with self._turn(patient), self._transaction("BEGIN IMMEDIATE", patient) as session:
            before = session.driver.total_changes
            yield session
            # Bulk commits rewrite much the same index pages, so a few of them share a
            # checkpoint. Among small ones, which callers wait for, checkpoints come early.
            pages = min(500 + 30 * (session.driver.total_changes - before), 60_000)
            if self._found_shared:  # or a live write would wait for an import's long checkpoint
                pages = 500
            session.driver.execute(f"PRAGMA wal_autocheckpoint = {pages}").fetchall()

    @contextmanager
    def _turn(self, patient: bool = False) -> Iterator[None]:
        """SQLite's own lock lets a busy writer starve others. Here, whoever has got through
        the queue lock writes next. Checkpoints, which run in commits, take turns too."""
        deadline = time.monotonic() + (math.inf if patient else self._timeout)
        with ExitStack() as turn:
            with self._lock("queue", deadline) as queued:
                if not (queued and turn.enter_context(self._lock("write", deadline))):
                    raise Unavailable(f"another process has held {self.name} for too long")
            yield

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        with self._lock(f"lease-{quote(name, safe='')}", deadline=0) as held:
            yield held

    @contextmanager
    def _lock(self, name: str, deadline: float) -> Iterator[bool]:
        try:
            file = os.open(f"{self._locks}/{name}", os.O_RDONLY | os.O_CREAT, 0o666)
        except OSError as error:
            raise self._explain(error) from None
        try:
            while not (held := _try_lock(file)) and time.monotonic() < deadline:
                time.sleep(_POLL)
            yield held
        finally:
            os.close(file)

    def for_exposures(self) -> "Sqlite":
        return Sqlite(self.path.with_stem(f"{self.path.stem}-exposures"), self._timeout, False)

    def prepare(self) -> None:
        with self.reading() as session:
            if session.driver.execute("PRAGMA journal_mode").fetchall() != [("wal",)]:
                with self._turn():
                    session.driver.execute("PRAGMA journal_mode = WAL").fetchall()

    def scrub(self) -> None:
        # A long reader, such as a backup, makes this give up. Housekeeping repeats it.
        with self._turn(), self.reading() as session:
            session.connection.detach()  # so that the short timeout goes with it
            session.driver.execute("PRAGMA busy_timeout = 500")
            session.driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def rewrite(self) -> None:
        # `secure_delete` misses the copies that rows leave behind when pages are rebalanced.
        if shutil.disk_usage(self.path).free < 2 * self.size():
            raise Unavailable(f"rewriting {self.name} needs twice its size in free disk space")
        with self._turn(), self.reading() as session:
            session.driver.execute("VACUUM")

    def back_up(self, file: Path) -> None:
        """A compact copy of one moment, while writers go on."""
        with self.reading() as session:
            try:
                session.driver.execute("VACUUM INTO ?", [str(file)])
            except sqlite3.Error as error:
                if error.sqlite_errorname == "SQLITE_FULL":
                    raise DiskFull(file) from None
                raise

    def size(self) -> int:
        return sum(
            file.stat().st_size for file in (self.path, Path(f"{self.path}-wal")) if file.exists()
        )

    def _lift_timeout(self, session: Session) -> None:
        """Statements have no timeout here."""

    def _explain(self, error: BaseException) -> ThawlineError:
        code = getattr(error, "sqlite_errorname", "")
        if (
            code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(error, "errno", 0) == errno.ENOSPC
        ):
            return DiskFull(self.name)
        kind = Unavailable if code.startswith(_PASSING) else ThawlineError
        return kind(f"cannot use the database {self.name}: {error}")


def sqlite_url(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
