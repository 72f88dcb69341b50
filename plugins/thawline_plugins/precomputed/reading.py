"""The other model's files, read by DuckDB in the trainer."""

import glob
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from thawline.plugin import Catalogue, Flags, Ints

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_READERS = {
    ".csv": "read_csv($1, header = true, all_varchar = true, skip = 0, comment = '')",
    ".jsonl": "read_json($1, sample_size = -1)",
    ".parquet": "read_parquet($1, hive_partitioning = false)",
}
_READERS |= {".tsv": _READERS[".csv"], ".json": _READERS[".jsonl"]}


@contextmanager
def opened(path: Path) -> Iterator[tuple["DuckDBPyConnection", list[str]]]:
    """A database with the table `file`, and its columns' names. Errors name the file."""
    import duckdb

    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _READERS:
        raise ValueError(f"{path}: its name must end in one of {', '.join(_READERS)}")
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file")
    with (
        TemporaryDirectory() as spill,
        duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": 0}) as db,
    ):
        try:
            db.execute(
                f"CREATE TABLE file AS FROM {_READERS[suffix]}", [glob.escape(str(path.absolute()))]
            )
            if not db.execute("FROM file LIMIT 1").fetchone():
                raise ValueError("it has no rows")
            yield db, [name.lower() for name in db.table("file").columns]
        except (duckdb.Error, ValueError) as error:
            raise ValueError(f"{path}: {str(error).splitlines()[0]}") from error


def require(columns: Sequence[str], *names: str) -> str:
    """The first of these columns that the file has."""
    for name in names:
        if name in columns:
            return name
    raise ValueError(f"it needs a column {' or '.join(names)}, and has {', '.join(columns)}")


def as_ids(cells: Sequence[Any], column: str) -> list[str]:
    ids = ["" if cell is None else str(cell).strip() for cell in cells]
    if "" in ids:
        raise ValueError(f"a row has no {column}")
    # A frame stores whole numbers as floats once one of them is missing.
    if all(each.endswith(".0") and each[:-2].removeprefix("-").isdigit() for each in ids):
        return [each[:-2] for each in ids]
    return ids


def not_among(ids: Sequence[str], erased: Container[str]) -> Flags:
    return np.fromiter((each not in erased for each in ids), np.bool_, len(ids))


def item_numbers(catalogue: Catalogue, item_ids: Sequence[str]) -> Ints:
    """-1 for an id that is not in the catalogue."""
    found = [next(iter(catalogue.numbers([item_id])), -1) for item_id in item_ids]
    if max(found) < 0 and len(catalogue):
        raise ValueError(
            f"none of its items is in the catalogue: it has ids like {item_ids[0]!r}, "
            f"and the catalogue like {catalogue[0].item_id!r}"
        )
    return np.array(found, np.int64)
