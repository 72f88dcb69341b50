"""What the store needs of a database, and the part that SQLite and PostgreSQL share.

Statements are written in SQLAlchemy Core, compiled once, and run on the driver's own cursor,
because SQLAlchemy's work for each row and each pool checkout costs more than the database's.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from functools import lru_cache
from typing import Any, ClassVar, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from thawline.domain.errors import ThawlineError, Unavailable

Row = tuple[Any, ...]
PAGE = 20_000
SMALL_PAGE = 1_000  # for rows that may be large, such as items
ENGINE_OPTIONS: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",  # `Database` begins transactions and pools connections itself
    "poolclass": sa.NullPool,
    "hide_parameters": True,
}
Mode = Literal["snapshot", "write"]

_MAX_CONNECTIONS = 16
_MAX_IDLE = 4


class DiskFull(Unavailable):
    def __init__(self, place: object) -> None:
        super().__init__(f"the disk of {place} is full; free some space and retry")


class _Among(FunctionElement[bool]):
    inherit_cache = True


def among(column: sa.ColumnElement[Any], name: str = "ids") -> sa.ColumnElement[bool]:
    """`column IN :name`, as one statement for a list of any length."""
    return _Among(column, sa.bindparam(name))


@compiles(_Among)
def _compile_among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    options["lists"].append(element.clauses.clauses[1].key)
    if options["single"]:
        return f"{column} = {values}"
    if compiler.dialect.name == "sqlite":
        return f"{column} IN (SELECT value FROM json_each({values}))"
    return f"{column} = ANY({values})"


class _Compiled(NamedTuple):
    sql: str
    constants: dict[str, Any]
    lists: list[str]
    """The names of the parameters of `among`."""


@lru_cache(maxsize=512)
def _compile(statement: sa.ClauseElement, dialect: sa.Dialect, single: bool) -> _Compiled:
    """With `single`, each list of `among` is one plain value, which is cheaper to look up."""
    lists: list[str] = []
    compiled = statement.compile(dialect=dialect, compile_kwargs={"single": single, "lists": lists})
    assert isinstance(compiled, SQLCompiler)
    names = compiled.bind_names.items()
    constants = {name: bind.effective_value for bind, name in names if not bind.required}
    return _Compiled(str(compiled), constants, list(dict.fromkeys(lists)))


class Session(ABC):
    """One borrowed connection. Values come back as the driver gives them."""

    dialect: ClassVar[sa.Dialect]

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.driver_connection

    def run(self, statement: sa.ClauseElement, **values: Any) -> Any:
        sql, constants, lists = _compile(statement, self.dialect, False)
        if lists and all(len(values[name]) == 1 for name in lists):
            sql = _compile(statement, self.dialect, True).sql
            for name in lists:
                (values[name],) = values[name]
        else:
            for name in lists:
                values[name] = self._list(values[name])
        return self.driver.execute(sql, constants | values)

    def rows(self, statement: sa.ClauseElement, **values: Any) -> list[Row]:
        rows: list[Row] = self.run(statement, **values).fetchall()
        return rows

    def column(self, statement: sa.ClauseElement, **values: Any) -> list[Any]:
        return [row[0] for row in self.rows(statement, **values)]

    def value(self, statement: sa.ClauseElement, **values: Any) -> Any:
        rows = self.rows(statement, **values)
        return rows[0][0] if rows else None

    def stream(self, statement: sa.ClauseElement) -> Iterator[list[Row]]:
        """Pages of a result too large to hold. Only inside a transaction."""
        with closing(self._streaming_cursor()) as cursor:
            cursor.execute(*_compile(statement, self.dialect, False)[:2])
            while page := cursor.fetchmany(SMALL_PAGE):
                yield page

    def run_many(self, statement: sa.ClauseElement, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            sql, constants, _ = _compile(statement, self.dialect, False)
            self.driver.cursor().executemany(sql, [constants | row for row in rows])

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Rows are in column order. Short ones leave the first columns to the database."""
        if rows:
            self._insert(table, rows)

    def replace(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Inserts rows in place of those with the same key, which is the first column."""
        if rows:
            self.run(_delete_by_key(table), ids=[row[0] for row in rows])
            self.insert(table, rows)

    def expect_cold(self, size: int) -> None:  # noqa: B027
        """About so many bytes will be written that this connection is unlikely to read again."""

    def is_open(self) -> bool:
        return True

    def close(self) -> None:
        self.connection.invalidate()

    @abstractmethod
    def begin(self, mode: Mode, timeout: float) -> None:
        """A write first takes the write lock. `timeout` may be infinite."""

    @abstractmethod
    def commit(self) -> None: ...

    @abstractmethod
    def _streaming_cursor(self) -> Any: ...

    @abstractmethod
    def _list(self, values: Collection[Any]) -> object: ...

    @abstractmethod
    def _insert(self, table: sa.Table, rows: Sequence[Row]) -> None: ...


@lru_cache
def last_columns(table: sa.Table, count: int) -> str:
    """The target of an INSERT or COPY."""
    names = ",".join(f'"{name}"' for name in table.columns.keys()[-count:])
    return f"{table.name} ({names})"


@lru_cache
def _delete_by_key(table: sa.Table) -> sa.Delete:
    return table.delete().where(among(table.columns[0]))


class Database(ABC):
    engine: sa.Engine
    _driver_error: type[Exception]

    def __init__(self, name: str, timeout: float) -> None:
        self.name = name
        """Safe to show."""
        self._timeout = timeout
        self._idle: deque[Session] = deque()
        """Writes use its left end and reads its right, since a commit by another connection
        empties SQLite's page cache."""
        self._slots = threading.Semaphore(_MAX_CONNECTIONS)

    def reading(self) -> AbstractContextManager[Session]:
        """Each statement sees the latest commit."""
        return self._borrow(None)

    def snapshot(self, no_timeout: bool = False) -> AbstractContextManager[Session]:
        """All statements see one commit."""
        return self._borrow("snapshot", no_timeout)

    def writing(self, no_timeout: bool = False) -> AbstractContextManager[Session]:
        """A transaction under the write lock, which is fair and shared by all processes."""
        return self._borrow("write", no_timeout)

    @contextmanager
    def _borrow(self, mode: Mode | None, no_timeout: bool = False) -> Iterator[Session]:
        if not self._slots.acquire(timeout=self._timeout):
            raise Unavailable(f"every connection to {self.name} is busy")
        session, is_write = None, mode == "write"
        try:
            session = self._idle_session(is_write) or self._connect()
            if mode:
                session.begin(mode, math.inf if no_timeout else self._timeout)
            yield session
            if mode:
                session.commit()
            if len(self._idle) < _MAX_IDLE:
                (self._idle.appendleft if is_write else self._idle.append)(session)
                session = None
        except sa.exc.DBAPIError as error:
            raise self._explain(error.orig or error) from None
        except self._driver_error as error:
            raise self._explain(error) from None
        finally:
            self._slots.release()
            if session:
                with suppress(self._driver_error):
                    session.driver.rollback()
                session.close()

    def _idle_session(self, is_write: bool = False) -> Session | None:
        take = self._idle.popleft if is_write else self._idle.pop
        try:
            while not (session := take()).is_open():
                session.close()
        except IndexError:
            return None
        return session

    def pages(
        self, query: sa.Select[Any], after: int | str, size: int = 0, **values: Any
    ) -> Iterator[list[Row]]:
        """Runs through a query by its first column, holding nothing open between pages."""
        key, size = query.selected_columns[0], size or PAGE
        page = query.where(key > sa.bindparam("after")).order_by(key).limit(size)
        while True:
            with self.reading() as session:
                rows = session.rows(page, after=after, **values)
            if rows:
                yield rows
            if len(rows) < size:
                return
            after = rows[-1][0]

    def delete_in_pages(self, statement: sa.Delete, **values: Any) -> None:
        """Repeats a statement that deletes up to `PAGE` rows. Others can write in between."""
        while True:
            with self.writing() as session:
                if session.run(statement, **values).rowcount < PAGE:
                    return

    def close(self) -> None:
        while session := self._idle_session():
            session.close()

    @abstractmethod
    def is_shared(self) -> bool:
        """Whether others have the database open, and so may be waiting to write."""

    @abstractmethod
    def lease(self, name: str) -> AbstractContextManager[bool]: ...

    @abstractmethod
    def for_exposures(self) -> "Database":
        """The same tables, with their own write lock and cheaper commits."""

    @abstractmethod
    def prepare(self) -> None:
        """Makes lasting settings, once the database is known not to be a newer release's."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Moves the write-ahead log into the database, so that no commit has to."""

    @abstractmethod
    def truncate_wal(self) -> None:
        """Drops the copies of deleted rows that the database keeps."""

    @abstractmethod
    def rewrite(self) -> None:
        """Drops even the fragments of them in the unused parts of pages. Writers wait."""

    @abstractmethod
    def _connect(self) -> Session: ...

    @abstractmethod
    def _explain(self, error: BaseException) -> ThawlineError: ...
