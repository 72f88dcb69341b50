"""Formats whose rows are objects: JSON and Parquet. Nested fields get dotted names."""

import glob
import json
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
from pydantic_core import from_json

from thawline.domain.errors import InvalidInput
from thawline.files.report import BadCell
from thawline.files.scratch import RECORD_BATCH, TextFile, database, fetch
from thawline.files.tables.source import Source
from thawline.files.tables.table import CountKnown, Json, OnBadRow, Row, TableFile

_MAX_COLUMNS = 10_000


class _Layout(NamedTuple):
    columns: list[str]
    unnested: str | None = None
    """A list of objects, each of which makes a row."""
    prefix: str = ""


class Structured(TableFile):
    typed = True
    known: CountKnown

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

    @property
    def columns(self) -> list[str]:  # type: ignore[override]
        return self._layout.columns

    @property
    def unnested(self) -> str | None:
        return self._layout.unnested

    def rows(self, on_bad_row: OnBadRow = lambda line, error: None) -> Iterator[Row]:
        columns, unnested, prefix = self._layout
        for line, record in self.objects(on_bad_row):
            flat = _flatten(record)
            entries = _entries(flat.get(unnested)) if unnested else None
            for fields in [flat | _prefixed(prefix, e) for e in entries] if entries else [flat]:
                values = map(fields.get, columns)
                yield line, [value if type(value) is str else _as_cell(value) for value in values]

    @cached_property
    def _layout(self) -> _Layout:
        """From every row: a field may first appear on the last."""
        names: dict[str, Any] = {}
        lists: dict[str, dict[str, Any]] = defaultdict(dict)
        for _, record in self.objects():
            names.update(flat := _flatten(record))
            for name, value in flat.items() if list in map(type, flat.values()) else ():
                for entry in _entries(value):
                    if len(lists[name]) < _MAX_COLUMNS:
                        lists[name].update(entry)
            if len(names) > _MAX_COLUMNS:
                raise InvalidInput(f"{self.path} has more than {_MAX_COLUMNS} different fields")
        if self.known(list(names))[1]:  # the `id` of a row's pictures or variants is not its own
            for inner in lists.values():
                inner.pop("id", None)
        layouts = [_Layout(list(names))] + [
            _Layout([n for n in names | _prefixed(prefix, inner) if n != name], name, prefix)
            for name, inner in lists.items()
            for prefix in ("", f"{name}.")
        ]
        # A list is unnested only for an id that the row itself lacks, such as an order's items.
        return max(layouts, key=lambda layout: self.known(layout.columns)[0])


class JsonLines(Structured):
    def __init__(self, source: Source) -> None:
        self.path = source.path
        self._source = source

    def lines(self) -> Iterator[str]:
        return self._source.lines()


class JsonDocument(Structured):
    """An array of objects, or objects that span lines."""

    def __init__(self, source: Source) -> None:
        self.path = source.path
        with database() as (db, folder):
            with (copy := folder / "document.json").open("w", encoding="utf-8") as file:
                file.writelines(source.lines())
            try:
                db.execute(
                    "SELECT json(json) FROM read_json_objects(?, format = 'auto', "
                    "maximum_object_size = 268435456)",
                    [str(copy)],
                )
                pages = iter(lambda: db.fetchmany(RECORD_BATCH), [])
                self._rows = TextFile(text for page in pages for (text,) in page)
            except duckdb.Error as error:
                reason = str(error).splitlines()[0].replace(str(copy), self.path.name)
                raise InvalidInput(f"{self.path} is not valid JSON: {reason}") from error

    def lines(self) -> Iterator[str]:
        return self._rows.lines()


class Parquet(Structured):
    def __init__(self, source: Source) -> None:
        self.path = source.path
        self._source = source

    def attach(self, db: duckdb.DuckDBPyConnection, folder: Path) -> None:
        """As the view `file`."""
        pattern = glob.escape(str(self._source.unpacked(folder).absolute()))
        db.read_parquet(pattern, hive_partitioning=False).create_view("file")

    def lines(self) -> Iterator[str]:
        with database() as (db, folder):
            try:
                self.attach(db, folder)
                yield from json_rows(db, "file")
            except duckdb.Error as error:
                reason = str(error).splitlines()[0]
                raise InvalidInput(f"cannot read {self.path}: {reason}") from error


def json_rows(db: duckdb.DuckDBPyConnection, view: str) -> Iterator[str]:
    relation = db.view(view)
    cells = []
    for name, kind in zip(relation.columns, relation.types, strict=True):
        column = '"' + name.replace('"', '""') + '"'
        # Widened directly, a 32-bit 4.1 would become 4.099999904632568.
        cells.append(f"{column} := {column}" + ("::VARCHAR::DOUBLE" if kind == "FLOAT" else ""))
    query = f"SELECT to_json(struct_pack({', '.join(cells)})) FROM {view}"
    return (text for rows in fetch(db, query, RECORD_BATCH) for (text,) in rows)


def _flatten(record: dict[str, Any]) -> dict[str, Any]:
    if dict not in map(type, record.values()):
        return record
    flat = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat.update(_prefixed(f"{key}.", _flatten(value)))
        else:
            flat[key] = value
    return flat


def _prefixed(prefix: str, fields: dict[str, Any]) -> dict[str, Any]:
    return {prefix + name: value for name, value in fields.items()}


def _entries(value: object) -> list[dict[str, Any]]:
    """Those of a list of objects."""
    if not (isinstance(value, list) and value and isinstance(value[0], dict)):
        return []
    return [_flatten(entry) for entry in value if isinstance(entry, dict)]


def _as_cell(value: object) -> str:
    if value is None:
        return ""
    return Json(value if type(value) is int else json.dumps(value, ensure_ascii=False))
