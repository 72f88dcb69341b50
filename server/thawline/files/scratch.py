"""DuckDB as scratch space. It sorts and groups on disk, so memory does not grow with a file."""

import shutil
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

import duckdb
import numpy as np
from pydantic_core import from_json, to_json

from thawline.domain.errors import ThawlineError

ROW_BATCH = 25_000  # smaller commits rewrite more of an index, and larger ones hold up live writes
RECORD_BATCH = 500  # an item may be a thousand times the size of an event

T = TypeVar("T")
_ARRAY_TYPES = {"VARCHAR": object, "BIGINT": np.int64, "DOUBLE": np.float64}


@contextmanager
def database(**settings: str) -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """An empty database, and the temporary folder that it spills into."""
    config: dict[str, Any] = {
        "threads": 1,  # the other cores belong to a running server
        "autoinstall_known_extensions": False,
    }
    with (
        _temporary_folder() as folder,
        duckdb.connect(config=config | settings | {"temp_directory": str(folder / "spill")}) as db,
    ):
        db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        yield db, folder


@contextmanager
def _temporary_folder() -> Iterator[Path]:
    try:
        with tempfile.TemporaryDirectory(prefix="thawline-") as folder:
            yield Path(folder)
    except (OSError, duckdb.OperationalError) as error:
        reason = str(error).splitlines()[0]
        raise ThawlineError(f"cannot use scratch space (TMPDIR moves it): {reason}") from error


@contextmanager
def staged(
    columns: Mapping[str, str], rows: Iterable[tuple[Any, ...]]
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database whose table `staged` holds the rows. A DOUBLE may be None, and nothing else."""
    with database(memory_limit="160MB") as (db, _):
        db.execute(f"CREATE TABLE staged ({', '.join(map(' '.join, columns.items()))})")
        for batch in batches(rows, ROW_BATCH):
            cells = zip(columns.items(), zip(*batch, strict=True), strict=True)
            db.register(
                "batch", {name: np.array(data, _ARRAY_TYPES[kind]) for (name, kind), data in cells}
            )
            db.execute("INSERT INTO staged FROM batch")
        yield db


def in_order(
    db: duckdb.DuckDBPyConnection, query: str, order: str
) -> Iterator[list[tuple[Any, ...]]]:
    """Sorts as a step of its own: beside the query's own sorting, it runs out of memory."""
    db.execute(f"CREATE TABLE unsorted AS {query}; DROP TABLE staged")
    return fetch(db, f"FROM unsorted ORDER BY {order}", ROW_BATCH)


class TextFile:
    """Lines on disk, for as long as this object lives."""

    def __init__(self, lines: Iterable[str]) -> None:
        self._path = Path(tempfile.mkdtemp(prefix="thawline-"), "lines")
        weakref.finalize(self, shutil.rmtree, self._path.parent, ignore_errors=True)
        with self._path.open("w", encoding="utf-8") as file:
            file.writelines(line + "\n" for line in lines)

    def lines(self) -> Iterator[str]:
        with self._path.open(encoding="utf-8") as file:
            yield from file


class SpillFile:
    """Holds values on disk, so that only their offsets have to be sorted."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, value: object) -> int:
        offset = self._file.tell()
        self._file.write(to_json(value) + b"\n")
        return offset

    def get(self, offset: int) -> Any:
        self._file.seek(offset)
        return from_json(self._file.readline())


@contextmanager
def spill_file() -> Iterator[SpillFile]:
    with _temporary_folder() as folder, (folder / "values").open("w+b") as file:
        yield SpillFile(file)


def fetch(db: duckdb.DuckDBPyConnection, query: str, size: int) -> Iterator[list[tuple[Any, ...]]]:
    result = db.execute(query)
    while rows := result.fetchmany(size):
        yield rows


def batches(rows: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(rows)
    while batch := list(islice(iterator, size)):
        yield batch
