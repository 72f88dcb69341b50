"""What the store needs of a database, and the part that SQLite and PostgreSQL share.

Statements are written in SQLAlchemy Core, compiled once, and run on the driver's own cursor,
because SQLAlchemy's work for each row costs more than the database's.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from functools import lru_cache
from typing import Any, ClassVar

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from thawline.domain.errors import ThawlineError, Unavailable

Row = tuple[Any, ...]
PAGE = 20_000
SMALL_PAGE = 1_000  # for rows that may be large, such as items
POOL: dict[str, Any] = {
    "isolation_level": "AUTOCOMMIT",  # transactions are begun by name, in `Database`
    "pool_size": 4,
    "max_overflow": 12,
    "pool_use_lifo": True,
    "hide_parameters": True,
}


class DiskFull(Unavailable):
    def __init__(self, place: object) -> None:
        super().__init__(f"the disk of {place} is full; free some space and retry")


class _Among(FunctionElement[bool]):
    inherit_cache = True


def among(column: sa.ColumnElement[Any], name: str = "ids") -> sa.ColumnElement[bool]:
    """`column IN :name`, as one statement for a list of any length."""
    return _Among(column, sa.bindparam(name))


@compiles(_Among, "sqlite")
def _among_on_sqlite(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


@compiles(_Among, "postgresql")
def _among_on_postgresql(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"


@lru_cache(maxsize=512)
def _compile(statement: sa.ClauseElement, dialect: sa.Dialect) -> tuple[str, dict[str, Any]]:
    compiled = statement.compile(dialect=dialect)
    assert isinstance(compiled, SQLCompiler)
    names = compiled.bind_names.items()
    return str(compiled), {name: bind.effective_value for bind, name in names if not bind.required}


class Session(ABC):
    """One borrowed connection. Values come back as the driver gives them."""

    dialect: ClassVar[sa.Dialect]

    def __init__(self, connection: sa.Connection) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.driver_connection

    def run(self, statement: sa.ClauseElement, **values: Any) -> Any:
        sql, constants = _compile(statement, self.dialect)
        for name, value in values.items():
            if isinstance(value, Collection) and not isinstance(value, str | bytes):
                values[name] = self._list(value)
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
            cursor.execute(*_compile(statement, self.dialect))
            while page := cursor.fetchmany(SMALL_PAGE):
                yield page

    def run_many(self, statement: sa.ClauseElement, rows: Sequence[dict[str, Any]]) -> None:
        if rows:
            sql, constants = _compile(statement, self.dialect)
            self.driver.cursor().executemany(sql, [constants | row for row in rows])

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Rows are in column order. Short ones leave the first columns to the database."""
        if rows:
            names = table.columns.keys()[-len(rows[0]) :]
            self._insert(table.name, [f'"{name}"' for name in names], rows)

    def replace(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Inserts rows in place of those with the same key, which is the first column."""
        if rows:
            self.run(_delete_by_key(table), ids=[row[0] for row in rows])
            self.insert(table, rows)

    @abstractmethod
    def _streaming_cursor(self) -> Any: ...

    @abstractmethod
    def _list(self, values: Collection[Any]) -> object: ...

    @abstractmethod
    def _insert(self, table: str, columns: Sequence[str], rows: Sequence[Row]) -> None: ...


@lru_cache
def _delete_by_key(table: sa.Table) -> sa.Delete:
    return table.delete().where(among(table.columns[0]))


class Database(ABC):
    engine: sa.Engine
    name: str
    """Safe to show."""
    _session: type[Session]
    _driver_error: type[Exception]
    _begin_snapshot: str

    @contextmanager
    def reading(self) -> Iterator[Session]:
        """Each statement sees the latest commit."""
        try:
            with self.engine.connect() as connection:
                try:
                    yield self._session(connection)
                except self._driver_error:
                    connection.invalidate()
                    raise
        except sa.exc.TimeoutError:
            raise Unavailable(f"every connection to {self.name} is busy") from None
        except sa.exc.DBAPIError as error:
            raise self._explain(error.orig or error) from None
        except self._driver_error as error:
            raise self._explain(error) from None

    @contextmanager
    def snapshot(self, patient: bool = False) -> Iterator[Session]:
        """All statements see one commit. `patient` lifts the timeout, for work of any length."""
        with self._transaction(self._begin_snapshot, patient) as session:
            yield session

    @contextmanager
    def _transaction(self, begin: str, patient: bool) -> Iterator[Session]:
        # The pool rolls back whatever is handed back without a commit.
        with self.reading() as session:
            if patient:
                self._lift_timeout(session)
            session.driver.execute(begin)
            yield session
            session.driver.commit()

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

    def close(self) -> None:
        self.engine.dispose()

    @abstractmethod
    def writing(self, patient: bool = False) -> AbstractContextManager[Session]:
        """A transaction. Writers take turns, across processes."""

    @abstractmethod
    def is_shared(self) -> bool:
        """Whether others have the database open, and so may be waiting to write."""

    @abstractmethod
    def lease(self, name: str) -> AbstractContextManager[bool]: ...

    @abstractmethod
    def for_exposures(self) -> "Database":
        """The same tables, with their own turns and cheaper commits."""

    @abstractmethod
    def prepare(self) -> None:
        """Makes lasting settings, once the database is known not to be a newer release's."""

    @abstractmethod
    def scrub(self) -> None:
        """Drops the copies of deleted rows that the database keeps."""

    @abstractmethod
    def rewrite(self) -> None:
        """Drops even the fragments of them in the unused parts of pages. Writers wait."""

    @abstractmethod
    def size(self) -> int:
        """Bytes on disk."""

    @abstractmethod
    def _lift_timeout(self, session: Session) -> None: ...

    @abstractmethod
    def _explain(self, error: BaseException) -> ThawlineError: ...
