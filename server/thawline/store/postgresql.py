"""PostgreSQL: advisory locks order the writers, and the client keeps its own deadline."""

import hashlib
import math
import select
import time
from collections.abc import Collection, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, cast

import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects.postgresql.base import PGDialect

from thawline.domain.errors import ThawlineError, Unavailable
from thawline.store.database import POOL, Database, DiskFull, Row, Session

# With these, both ends notice a vanished peer in about a minute, which frees its locks.
_KEEPALIVES = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}


class _Connection(psycopg.Connection[Any]):
    """Gives up on a frozen server, which neither TCP nor `statement_timeout` would."""

    patience = math.inf

    def wait(self, gen: Any, *args: Any, **options: Any) -> Any:
        return super().wait(self._until(time.monotonic() + self.patience, gen), *args, **options)

    def _until(self, deadline: float, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(steps)
            while (ready := (yield wanted)) or time.monotonic() < deadline:
                wanted = steps.send(ready)
        except StopIteration as finished:
            return finished.value
        self.pgconn.finish()
        raise psycopg.OperationalError("it did not answer in time")


class PostgresqlSession(Session):
    dialect = PGDialect(paramstyle="pyformat")  # type: ignore[no-untyped-call]

    def _streaming_cursor(self) -> Any:
        return self.driver.cursor("stream")

    def _list(self, values: Collection[Any]) -> list[Any]:
        return list(values)

    def _insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None:
        with self.driver.cursor().copy(f"COPY {table} ({','.join(columns)}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


class Postgresql(Database):
    _session = PostgresqlSession
    _driver_error = psycopg.Error
    _begin_snapshot = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, url: sa.URL, timeout: float, durable: bool = True) -> None:
        self.name = url.set(query={}).render_as_string(hide_password=True)
        self._url = url
        self._timeout = timeout
        self._durable = durable
        turn = _lock_key("log" if durable else "exposures")
        self._begin_write = (
            f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({turn})"
        )
        url = url.set(drivername="postgresql+psycopg")
        self.engine = sa.create_engine(url, pool_timeout=timeout, use_native_hstore=False, **POOL)
        sa.event.listen(self.engine, "do_connect", self._open)
        sa.event.listen(self.engine, "checkout", _refuse_closed)

    def _open(self, dialect: Any, record: Any, args: Any, options: dict[str, Any]) -> _Connection:
        defaults: dict[str, Any] = {
            "connect_timeout": math.ceil(self._timeout),
            "application_name": "thawline",
        }
        options = {**defaults, **_KEEPALIVES, **options, "client_encoding": "utf8"}
        connection = _Connection.connect(*args, autocommit=True, **options)
        connection.patience = self._timeout + 0.5  # a live server's own timeout comes first
        settings: dict[str, object] = {
            "statement_timeout": math.ceil(self._timeout * 1000),
            # A plan kept from when the tables were tiny would scan them whole during an import.
            "plan_cache_mode": "force_custom_plan",
            # A frozen client must not keep its turn for ever.
            "idle_in_transaction_session_timeout": math.ceil(self._timeout * 3000),
            **{f"tcp_{name}": value for name, value in _KEEPALIVES.items()},
        }
        if not self._durable:
            settings["synchronous_commit"] = "off"
        connection.execute(";".join(f"SET {name} = {value}" for name, value in settings.items()))
        return connection

    @contextmanager
    def writing(self, patient: bool = False) -> Iterator[Session]:
        with self._transaction(self._begin_write, patient) as session:
            yield session

    @contextmanager
    def lease(self, name: str) -> Iterator[bool]:
        key = _lock_key(f"lease {name}")
        with self.reading() as session:
            session.connection.detach()  # closing the connection frees the lock
            held = session.driver.execute(f"SELECT pg_try_advisory_lock({key})").fetchone()[0]
            try:
                yield held
            finally:
                # Closing alone frees it a moment later, too late for a caller who asks again.
                with suppress(psycopg.OperationalError):
                    session.driver.execute("SELECT pg_advisory_unlock_all()")
                session.connection.invalidate()

    def is_shared(self) -> bool:
        with self.reading() as session:
            (connections,) = session.driver.execute(
                "SELECT count(usename) FROM pg_stat_activity WHERE datname = current_database()"
            ).fetchone()
        own = cast(sa.QueuePool, self.engine.pool).checkedin() + 1  # and one for exposures
        return bool(connections > own)

    def for_exposures(self) -> "Postgresql":
        return Postgresql(self._url, self._timeout, durable=False)

    def prepare(self) -> None:
        with self.reading() as session:
            encoding = session.driver.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise ThawlineError(f"{self.name} has the encoding {encoding}; create it with UTF8")

    def scrub(self) -> None:
        """Autovacuum does this."""

    def rewrite(self) -> None:
        """Left to the operator, as the server's own files and backups are."""

    def size(self) -> int:
        with self.reading() as session:
            return int(
                session.value(sa.select(sa.func.pg_database_size(sa.func.current_database())))
            )

    def _lift_timeout(self, session: Session) -> None:
        session.connection.detach()  # so that nobody else inherits this
        session.driver.execute(
            "SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0"
        )
        session.driver.patience = math.inf

    def _explain(self, error: BaseException) -> ThawlineError:
        if isinstance(error, psycopg.errors.DiskFull):
            return DiskFull(self.name)
        passing = (
            psycopg.OperationalError,
            psycopg.InterfaceError,
            psycopg.errors.IdleInTransactionSessionTimeout,
            psycopg.errors.ReadOnlySqlTransaction,  # a standby, during a failover
        )
        kind = Unavailable if isinstance(error, passing) else ThawlineError
        cause = str(error).partition("\n")[0]  # later lines quote rows
        return kind(f"cannot use the database {self.name}: {cause}")


def _refuse_closed(connection: _Connection, record: Any, proxy: Any) -> None:
    """An idle connection has something to read only if the server has hung up on it."""
    poll = select.poll()
    poll.register(connection.fileno(), select.POLLIN)
    if poll.poll(0):
        raise sa.exc.DisconnectionError


def _lock_key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"thawline {name}".encode()).digest()[:7])
