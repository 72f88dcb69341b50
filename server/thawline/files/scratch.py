"""DuckDB as scratch space. It sorts and groups on disk, so memory does not grow with a file."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import numpy as np

from thawline.domain import limits
from thawline.domain.errors import ThawlineError

T = TypeVar("T")
_ARRAY_TYPES = {"VARCHAR": object, "BIGINT": np.int64, "DOUBLE": np.float64}


@contextmanager
def database() -> Iterator[tuple[duckdb.DuckDBPyConnection, Path]]:
    """An empty database, and the temporary folder that it lies in."""
    config: dict[str, Any] = {
        "memory_limit": "256MB",
        "threads": 1,  # the other cores belong to a running server
        "autoinstall_known_extensions": False,
    }
    with tempfile.TemporaryDirectory(prefix="thawline-") as folder:
        try:
            with duckdb.connect(Path(folder, "scratch.duckdb"), config=config) as db:
                db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield db, Path(folder)
        except duckdb.OperationalError as error:
            reason = str(error).splitlines()[0]
            raise ThawlineError(f"cannot work in {folder} (TMPDIR moves it): {reason}") from error


@contextmanager
def staged(
    columns: Mapping[str, str], rows: Iterable[tuple[Any, ...]]
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A database whose table `staged` holds the rows. A DOUBLE may be None, and nothing else."""
    with database() as (db, _):
        db.execute(f"CREATE TABLE staged ({', '.join(map(' '.join, columns.items()))})")
        db.begin()
        for batch in batches(rows):
            cells = zip(columns.items(), zip(*batch, strict=True), strict=True)
            db.register(
                "batch", {name: np.array(data, _ARRAY_TYPES[kind]) for (name, kind), data in cells}
            )
            db.execute("INSERT INTO staged FROM batch")
        db.commit()
        yield db


def fetch(
    db: duckdb.DuckDBPyConnection, query: str, size: int = limits.BATCH_SIZE
) -> Iterator[list[tuple[Any, ...]]]:
    result = db.execute(query)
    while rows := result.fetchmany(size):
        yield rows


def batches(rows: Iterable[T], size: int = limits.BATCH_SIZE) -> Iterator[list[T]]:
    iterator = iter(rows)
    while batch := list(islice(iterator, size)):
        yield batch
