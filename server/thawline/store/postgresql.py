"""PostgreSQL: advisory locks order the writers, and the client keeps its own deadline.

No setting, lock or prepared statement outlives its transaction, so a pooler in transaction mode can
hand the server's connection to another client.
"""

import hashlib
import math
import select
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
import sqlalchemy as sa
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy.dialects.postgresql.base import PGDialect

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

# With these, both ends notice a vanished peer in about a minute, which frees its locks.
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
_MARGIN = 0.5  # seconds, so that a live server's own timeout comes first


class _Connection(psycopg.Connection[Any]):
    """Gives up on a frozen server, which neither TCP nor `statement_timeout` would."""

    time_limit = math.inf

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._until(time.monotonic() + self.time_limit, gen), *args, **options)

    def _until(self, deadline: float, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(steps)
            while (ready := (yield wanted)) or time.monotonic() < deadline:
                wanted = steps.send(ready)
        except StopIteration as finished:
            return finished.value
        with suppress(psycopg.Error):  # or a statement that waits for a lock would stay behind
            self.cancel_safe(timeout=_MARGIN)
        self.pgconn.finish()
        raise psycopg.OperationalError("it did not answer in time")


class PostgresqlSession(Session):
    dialect = PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def __init__(self, connection: sa.Connection, durable: bool) -> None:
        super().__init__(connection)
        self._idle_limit = self.driver.time_limit
        self._lock = f"SELECT pg_advisory_xact_lock({_lock_key('log' if durable else 'exposures')})"
        if not durable:
            self._lock += "; SET LOCAL synchronous_commit = off"

    def begin(self, mode: Mode, timeout: float) -> None:
        self.driver.time_limit = timeout + _MARGIN
        if mode == "write":
            self.driver.execute(f"{_begin('READ COMMITTED', timeout)}; {self._lock}")
        else:
            self.driver.execute(_begin("REPEATABLE READ READ ONLY", timeout))

    def commit(self) -> None:
        self.driver.commit()
        self.driver.time_limit = self._idle_limit

    def is_open(self) -> bool:
        """An idle connection has something to read only if the server has hung up on it."""
        if self.driver.closed:
            return False
        poll = select.poll()
        poll.register(self.driver.fileno(), select.POLLIN)
        return not poll.poll(0)

    def _streaming_cursor(self) -> Any:
        return self.driver.cursor("stream")

    def _list(self, values: Collection[Any]) -> list[Any]:
        return list(values)

    def _insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        target = last_columns(table, len(rows[0]))
        with self.driver.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


class Postgresql(Database):
    _driver_error = psycopg.Error

    def __init__(self, url: sa.URL, hosts: str, timeout: float, durable: bool = True) -> None:
        """`hosts`, if given, is libpq's `HOST:PORT,HOST:PORT`, which a `URL` cannot hold."""
        shown = url.set(query={}, host="{hosts}" if hosts else url.host)
        super().__init__(shown.render_as_string().replace("{hosts}", hosts), timeout)
        self._url = url
        self._hosts = hosts
        self._durable = durable
        url = url.set(drivername="postgresql+psycopg")
        self.engine = sa.create_engine(url, use_native_hstore=False, **ENGINE_OPTIONS)
        sa.event.listen(self.engine, "do_connect", self._open)

    def _open(self, dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> _Connection:
        defaults: dict[str, Any] = {
            "connect_timeout": math.ceil(self._timeout),
            "application_name": "thawline",
        }
        if self._hosts:
            defaults |= conninfo_to_dict(f"postgresql://{self._hosts}")
            defaults["target_session_attrs"] = "read-write"  # the primary, wherever it is listed
        options = {**defaults, **_KEEPALIVES, **options, "client_encoding": "utf8"}
        connection = _Connection.connect(*args, autocommit=True, prepare_threshold=None, **options)
        connection.time_limit = self._timeout + _MARGIN
        return connection

    def _connect(self) -> PostgresqlSession:
        return PostgresqlSession(self.engine.connect(), self._durable)

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        # The open transaction holds no snapshot between statements, so it does not delay vacuum.
        statements = [
            _begin("READ COMMITTED", math.inf),
            *(f"SET LOCAL tcp_{setting} = {value}" for setting, value in _KEEPALIVES.items()),
        ]
        with self.reading() as session:
            session.driver.execute(";".join(statements))
            lock = f"SELECT pg_try_advisory_xact_lock({_lock_key(f'lease {name}')})"
            yield session.driver.execute(lock).fetchone()[0]
            with suppress(psycopg.OperationalError):  # a lost connection has freed the lock
                session.driver.rollback()

    def is_shared(self) -> bool:
        with self.reading() as session:
            (connections,) = session.driver.execute(
                "SELECT count(usename) FROM pg_stat_activity WHERE datname = current_database()"
            ).fetchone()
        own = len(self._idle) + 1  # and one for exposures
        return bool(connections > own)

    def for_exposures(self) -> "Postgresql":
        return Postgresql(self._url, self._hosts, self._timeout, durable=False)

    def prepare(self) -> None:
        with self.reading() as session:
            encoding = session.driver.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ThawlineError(f"{self.name} has the encoding {encoding}; create it with UTF8")

    def checkpoint(self) -> None:
        """The server does this."""

    def truncate_wal(self) -> None:
        """Autovacuum does this."""

    def rewrite(self) -> None:
        """Left to the operator, as the server's own files and backups are."""

    def _explain(self, error: BaseException) -> ThawlineError:
        if isinstance(error, psycopg.errors.DiskFull):
            return DiskFull(self.name)
        transient = (
            psycopg.OperationalError,
            psycopg.InterfaceError,
            psycopg.errors.IdleInTransactionSessionTimeout,
            psycopg.errors.ReadOnlySqlTransaction,  # a standby, during a failover
        )
        kind = Unavailable if isinstance(error, transient) else ThawlineError
        cause = str(error).partition("\n")[0]  # later lines quote rows
        return kind(f"cannot use the database {self.name}: {cause}")


def _begin(isolation: str, timeout: float) -> str:
    limit = 0 if timeout == math.inf else math.ceil(timeout * 1000)
    return (
        f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL statement_timeout = {limit}; "
        # A frozen client must not keep its locks for ever.
        f"SET LOCAL idle_in_transaction_session_timeout = {3 * limit}"
    )


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"thawline {name}".encode()).digest()[:7])
