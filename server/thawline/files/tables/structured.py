"""Formats whose rows are objects: JSON Lines and Parquet. Nested fields get dotted names."""

import glob
import json
import shutil
from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
from pydantic_core import from_json

from thawline.domain.errors import InvalidInput
from thawline.files.report import BadCell
from thawline.files.scratch import RECORD_BATCH, database, fetch
from thawline.files.tables.table import Json, OnBadRow, Row, Table, open_bytes, read_lines

_MAX_COLUMNS = 10_000


class Structured(Table):
    typed = True

    @abstractmethod
    def lines(self) -> Iterator[str]:
        """Each row as JSON text."""

    def objects(
        self, on_bad_row: OnBadRow = lambda line, error: None
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        for line, text in enumerate(self.lines(), 1):
            try:
                record = from_json(text)  # also refuses half a surrogate pair
            except ValueError:
                record = None
            if isinstance(record, dict):
                yield line, record
            elif text.strip():
                on_bad_row(line, BadCell("the line is not a valid JSON object", text.strip()))

    @cached_property
    def columns(self) -> list[str]:  # type: ignore[override]
        """From every row: a field may first appear on the last."""
        names: dict[str, Any] = {}
        for _, record in self.objects():
            names.update(_flatten(record))
            if len(names) > _MAX_COLUMNS:
                raise InvalidInput(f"{self.path} has more than {_MAX_COLUMNS} different fields")
        return list(names)

    def rows(self, on_bad_row: OnBadRow = lambda line, error: None) -> Iterator[Row]:
        columns = self.columns
        for line, record in self.objects(on_bad_row):
            values = map(_flatten(record).get, columns)
            yield line, [value if type(value) is str else _as_cell(value) for value in values]


class JsonLines(Structured):
    def __init__(self, path: Path, encoding: str) -> None:
        self.path = path
        self._encoding = encoding

    def lines(self) -> Iterator[str]:
        return read_lines(self.path, self._encoding)


class Parquet(Structured):
    def __init__(self, path: Path) -> None:
        self.path = path

    def lines(self) -> Iterator[str]:
        with database() as (db, folder):
            pattern = glob.escape(str(self._seekable(folder).absolute()))
            try:
                db.read_parquet(pattern, hive_partitioning=False).create_view("file")
                yield from (
                    text for rows in fetch(db, _as_json(db), RECORD_BATCH) for (text,) in rows
                )
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise InvalidInput(f"cannot read {self.path}: {reason}") from error

    def _seekable(self, folder: Path) -> Path:
        if self.path.suffix.lower() != ".gz":
            return self.path
        copy = folder / "unpacked.parquet"
        with open_bytes(self.path) as source, copy.open("wb") as target:
            shutil.copyfileobj(source, target)
        return copy


def _as_json(db: duckdb.DuckDBPyConnection) -> str:
    file = db.view("file")
    cells = []
    for name, kind in zip(file.columns, file.types, strict=True):
        column = '"' + name.replace('"', '""') + '"'
        # Widened directly, a 32-bit 4.1 would become 4.099999904632568.
        cells.append(f"{column} := {column}" + ("::VARCHAR::DOUBLE" if kind == "FLOAT" else ""))
    return f"SELECT to_json(struct_pack({', '.join(cells)})) FROM file"


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": leaf for inner, leaf in _flatten(value).items()})
        else:
            flat[key] = value
    return flat


def _as_cell(value: object) -> str:
    if value is None:
        return ""
    return Json(value if type(value) is int else json.dumps(value, ensure_ascii=False))
