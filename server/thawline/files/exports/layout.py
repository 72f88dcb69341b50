"""The columns of an export, and how they are read back."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from thawline.files.exports.formats import WRITERS
from thawline.files.report import BadCell
from thawline.files.tables import Structured, TableFile
from thawline.files.tables.table import OnBadRow

Format = Literal["jsonl", "parquet", "csv"]
Kind = Literal["items", "users", "events"]
Record = dict[str, Any]

MARK = "thawline_export"
"""The last column, which holds the kind. It tells an import to interpret nothing."""

_TEXT, _TIME = "VARCHAR", "TIMESTAMPTZ"
COLUMNS: dict[Kind, dict[str, str]] = {
    "items": {
        "item_id": _TEXT,
        "title": _TEXT,
        "text": _TEXT,
        "categories": "VARCHAR[]",
        "attributes": "JSON",
        "hidden": "BOOLEAN",
        "publish_time": _TIME,
        "expire_time": _TIME,
        "embedding": "FLOAT[]",
        "image_uri": _TEXT,
        "deleted": "BOOLEAN",
        "notes": "JSON",
    },
    "users": {
        "user_id": _TEXT,
        "profile": "JSON",
        "interests": "VARCHAR[]",
        "alias": _TEXT,
        "unit": _TEXT,
    },
    "events": {
        "event_id": _TEXT,
        "user_id": _TEXT,
        "item_id": _TEXT,
        "type": _TEXT,
        "value": "DOUBLE",
        "event_time": _TIME,
        "request_id": _TEXT,
        "context": "JSON",
        "order_id": _TEXT,
    },
}


def write(path: Path, kind: Kind, file_format: Format, rows: Iterable[tuple[Any, ...]]) -> None:
    columns = COLUMNS[kind] | {MARK: _TEXT}
    marked = ((*row, kind) for row in rows)
    WRITERS[file_format](path, columns, marked)


def kind_of(table: TableFile) -> str | None:
    """None for a file that is not an export."""
    if isinstance(table, Structured):
        return next((record.get(MARK) for _, record in table.objects()), None)
    return next(table.cells(table.columns.index(MARK)), None) if MARK in table.columns else None


def read(table: TableFile, kind: Kind, on_bad_row: OnBadRow) -> Iterator[tuple[int, Record]]:
    if isinstance(table, Structured):
        yield from table.objects(on_bad_row)
        return
    types = [COLUMNS[kind].get(name, _TEXT) for name in table.columns]
    for line, row in table.rows(on_bad_row):
        try:
            yield line, dict(zip(table.columns, map(_from_cell, types, row), strict=True))
        except (ValueError, RecursionError):
            on_bad_row(line, BadCell("a cell is not as the export wrote it"))


def _from_cell(column_type: str, cell: str) -> object:
    if column_type in (_TEXT, _TIME):
        return cell.removeprefix("'")
    return json.loads(cell.lower() if column_type == "BOOLEAN" else cell) if cell else None
