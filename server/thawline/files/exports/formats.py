"""Rows as a CSV, JSON Lines or Parquet file. Columns are named with their DuckDB types."""

import csv
import json
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from thawline.domain.errors import InvalidInput
from thawline.files import scratch

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def check_target(path: Path, overwrite: bool) -> None:
    if path.suffix[1:].lower() not in WRITERS:
        raise InvalidInput(f"{path}: the name must end in .{', .'.join(WRITERS)}")
    if path.exists() and not overwrite:
        raise InvalidInput(f"{path} exists: name another file, or pass --overwrite")


def write_whole(path: Path, columns: dict[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
    """In the format of the name's suffix. A failure half way leaves any earlier file as it was."""
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=path.parent) as unfinished:
            WRITERS[path.suffix[1:].lower()](Path(unfinished, path.name), columns, rows)
            Path(unfinished, path.name).replace(path)
    except OSError as error:
        raise InvalidInput(f"cannot write {path}: {error.strerror}") from error


def _write_jsonl(path: Path, columns: dict[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(_encode(dict(zip(columns, row, strict=True))) + "\n" for row in rows)


def _write_parquet(path: Path, columns: dict[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
    with scratch.database() as (db, folder):
        _write_jsonl(folder / "rows.jsonl", columns, rows)
        db.execute(
            "COPY (FROM read_json($rows, format = 'newline_delimited', columns = $columns)) "
            "TO $path (FORMAT parquet, ROW_GROUP_SIZE $group)",
            {
                "rows": str(folder / "rows.jsonl"),
                "columns": columns,
                "group": 2048 if "text" in columns else 100_000,
                "path": str(path.absolute()),
            },
        )


def _write_csv(path: Path, columns: dict[str, str], rows: Iterable[tuple[Any, ...]]) -> None:
    # Excel needs the byte-order mark to read UTF-8, and quotes keep it from splitting at a ;.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(columns)
        writer.writerows(map(to_cell, row) for row in rows)


def to_cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return "" if value is None else _encode(value)
    is_formula = value.lstrip().startswith(tuple("=+-@＝＋－＠")) or value[:1].isspace()
    return f"'{value}" if is_formula or value.startswith("'") else value


WRITERS = {"csv": _write_csv, "jsonl": _write_jsonl, "parquet": _write_parquet}
