"""SQLite: one file in WAL mode, and lock files beside it."""

import errno
import fcntl
import json
import os
import shutil
import sqlite3
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote

import sqlalchemy as sa
from sqlalchemy.dialects.sqlite.base import SQLiteDialect

from thawline.domain.errors import ThawlineError, Unavailable
from thawline.store.database import (
    ENGINE_OPTIONS,
    Database,
    DiskFull,
    Mode,
    Row,
    Session,
    last_columns,
)

_POLL = 0.0005
_ROWS_A_STATEMENT = 256
_COLD_BYTES = 4 << 20
_TRANSIENT = ("SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_PROTOCOL")


class SqliteSession(Session):
    dialect = SQLiteDialect(paramstyle="named")

    def __init__(self, connection: sa.Connection, database: "Sqlite") -> None:
        super().__init__(connection)
        self._database = database
        self._writing = False
        self._cold_bytes = 0

    @cached_property
    def _locks(self) -> tuple[BinaryIO, BinaryIO]:
        return self._database.lock_file("queue"), self._database.lock_file("write")

    def lock(self, timeout: float) -> None:
        """SQLite's own lock lets a busy writer starve others. Here, the holder of the queue lock
        writes next. Checkpoints need this lock too: before 3.51.3, one that runs beside a write
        can corrupt the database."""
        (queue, write), deadline = self._locks, time.monotonic() + timeout
        self._writing = _flock(queue, deadline) and _flock(write, deadline)
        fcntl.flock(queue, fcntl.LOCK_UN)
        if not self._writing:
            raise Unavailable(f"another process has held {self._database.name} for too long")

    def unlock(self) -> None:
        if self._writing:
            fcntl.flock(self._locks[1], fcntl.LOCK_UN)
            self._writing = False

    def begin(self, mode: Mode, timeout: float) -> None:
        if mode == "write":
            self.lock(timeout)
        self.driver.execute("BEGIN IMMEDIATE" if mode == "write" else "BEGIN")

    def commit(self) -> None:
        self.driver.execute("COMMIT")
        self.unlock()

    def expect_cold(self, size: int) -> None:
        # The page cache is for indexes, and would otherwise fill with the text of old items.
        self._cold_bytes += size
        if self._cold_bytes > _COLD_BYTES:
            self._cold_bytes = 0
            self.driver.execute("PRAGMA shrink_memory")

    def close(self) -> None:
        super().close()
        for file in vars(self).get("_locks", ()):
            file.close()

    def _streaming_cursor(self) -> Any:
        return self.driver.cursor()

    def _list(self, values: Collection[Any]) -> str:
        return json.dumps(list(values), ensure_ascii=False)

    def _insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        # Many rows a statement, since each statement releases the GIL and must wait to get it
        # back. Sizes are powers of two, so that few statements need preparing.
        first = 0
        while first < len(rows):
            size = min(1 << (len(rows) - first).bit_length() - 1, _ROWS_A_STATEMENT)
            cells = list(chain.from_iterable(rows[first : first + size]))
            self.driver.execute(_insert_statement(table, len(rows[0]), size), cells)
            first += size


@lru_cache
def _insert_statement(table: sa.Table, width: int, rows: int) -> str:
    # A failure undoes the whole transaction, and `OR FAIL` spares a copy of each page that SQLite
    # would make so as to undo the statement alone.
    values = ",".join([f"({','.join('?' * width)})"] * rows)
    return f"INSERT OR FAIL INTO {last_columns(table, width)} VALUES {values}"


class Sqlite(Database):
    _driver_error = sqlite3.Error

    def __init__(self, path: Path, timeout: float, durable: bool = True) -> None:
        super().__init__(str(path), timeout)
        self.path = path
        self._durable = durable
        self._locks = path.with_name(f"{path.name}-locks")
        try:
            self._locks.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise self._explain(error) from None
        self._presence = self.lock_file("open")
        fcntl.flock(self._presence, fcntl.LOCK_SH)
        url = sa.URL.create("sqlite", database=self.name)
        self.engine = sa.create_engine(url, creator=self._open, **ENGINE_OPTIONS)

    def is_shared(self) -> bool:
        shared = not _flock(self._presence, deadline=0)
        fcntl.flock(self._presence, fcntl.LOCK_SH)
        return shared

    def close(self) -> None:
        super().close()
        self._presence.close()

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, self._timeout, check_same_thread=False)
        connection.executescript(f"""
            PRAGMA synchronous = {"FULL" if self._durable else "NORMAL"};
            PRAGMA secure_delete = ON;
            PRAGMA cache_size = -49152;
            PRAGMA cache_spill = 30000;  -- a bulk commit then writes each page once
            PRAGMA wal_autocheckpoint = 60000;  -- a server's supervisor checkpoints far sooner
            PRAGMA journal_size_limit = {320 << 20};
        """)
        return connection

    def _connect(self) -> SqliteSession:
        return SqliteSession(self.engine.connect(), self)

    @contextmanager
    def _locked(self) -> Iterator[sqlite3.Connection]:
        """The write lock, without a transaction."""
        with self.reading() as session:
            assert isinstance(session, SqliteSession)
            session.lock(self._timeout)
            yield session.driver
            session.unlock()

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        with self.lock_file(f"lease-{quote(name, safe='')}") as file:
            yield _flock(file, deadline=0)

    def lock_file(self, name: str) -> BinaryIO:
        try:  # read-only, since it may be another account's
            return os.fdopen(os.open(self._locks / name, os.O_RDONLY | os.O_CREAT, 0o666), "rb", 0)
        except OSError as error:
            raise self._explain(error) from None

    def for_exposures(self) -> "Sqlite":
        return Sqlite(self.path.with_stem(f"{self.path.stem}-exposures"), self._timeout, False)

    def prepare(self) -> None:
        with self.reading() as session:
            ((mode,),) = session.driver.execute("PRAGMA journal_mode")
        if mode != "wal":
            with self._locked() as driver:
                driver.execute("PRAGMA journal_mode = WAL").fetchall()

    def checkpoint(self) -> None:
        with self._locked() as driver:
            driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def truncate_wal(self) -> None:
        # A long reader, such as a backup, makes this give up. Housekeeping repeats it.
        with self._locked() as driver:
            driver.execute("PRAGMA busy_timeout = 500")
            driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            driver.execute(f"PRAGMA busy_timeout = {round(self._timeout * 1000)}")

    def rewrite(self) -> None:
        # `secure_delete` misses the copies that rows leave behind when pages are rebalanced.
        if shutil.disk_usage(self.path).free < 2 * self.size():
            raise Unavailable(f"rewriting {self.name} needs twice its size in free disk space")
        with self._locked() as driver:
            driver.execute("VACUUM")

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

    def _explain(self, error: BaseException) -> ThawlineError:
        code = getattr(error, "sqlite_errorname", "")
        if (
            code in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
            or getattr(error, "errno", 0) == errno.ENOSPC
        ):
            return DiskFull(self.name)
        kind = Unavailable if code.startswith(_TRANSIENT) else ThawlineError
        return kind(f"cannot use the database {self.name}: {error}")


def sqlite_url(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def _flock(file: BinaryIO, deadline: float) -> bool:
    while True:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL)
