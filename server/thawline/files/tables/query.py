"""`--sql`: the result of a DuckDB query over a file."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from thawline.domain.errors import InvalidInput
from thawline.files import scratch
from thawline.files.tables.structured import Parquet, Structured, json_rows
from thawline.files.tables.table import OnBadRow, TableFile

_OBJECTS = "read_ndjson_objects($path, maximum_object_size = 268435456)"


class QueryResult(Structured):
    """The query sees the rows that our own readers give, so their checks and flags still apply."""

    def __init__(self, table: TableFile, sql: str) -> None:
        self.path, self.typed, self.separator = table.path, table.typed, table.separator
        self._bad_rows: list[tuple[int, InvalidInput]] = []
        with scratch.database() as (db, folder):
            try:
                if [each.type for each in db.extract_statements(sql)] != [
                    duckdb.StatementType.SELECT
                ]:
                    raise InvalidInput("--sql takes one SELECT, such as 'SELECT * FROM file'")
                if isinstance(table, Parquet):
                    table.attach(db, folder)
                else:
                    self._load(db, table, folder / "rows.jsonl")
                db.sql(sql).create_view("result")
                self._result = scratch.TextFile(json_rows(db, "result"))
            except duckdb.Error as error:
                reason = " ".join(str(error).split("\n\n")[0].split())
                raise InvalidInput(
                    f"--sql failed on {self.path} (the table `file`): {reason}"
                ) from error

    def lines(self) -> Iterator[str]:
        return self._result.lines()

    def objects(
        self, on_bad_row: OnBadRow = lambda line, error: None
    ) -> Iterator[tuple[int, dict[str, Any]]]:
        for bad_row in self._bad_rows:
            on_bad_row(*bad_row)
        return super().objects(on_bad_row)

    def _load(self, db: duckdb.DuckDBPyConnection, table: TableFile, path: Path) -> None:
        with path.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(record) + "\n" for record in self._records(table))
        # Unlike read_json, this leaves text alone that looks like a date or a UUID.
        [(structure,)] = db.execute(
            f"SELECT json_group_structure(json) FROM {_OBJECTS}", {"path": str(path)}
        ).fetchall()
        if structure in (None, '"NULL"'):
            raise InvalidInput(f"{self.path} has no rows")
        db.execute(
            f"CREATE TABLE file AS SELECT unnest(json_transform(json, $structure)) FROM {_OBJECTS}",
            {"path": str(path), "structure": json.dumps(_text_if_unknown(json.loads(structure)))},
        )

    def _records(self, table: TableFile) -> Iterator[dict[str, Any]]:
        def on_bad_row(line: int, error: InvalidInput) -> None:
            self._bad_rows.append((line, error))

        if isinstance(table, Structured):
            return (record for _, record in table.objects(on_bad_row))
        names = [name for name in table.columns if name]
        if len(set(names)) < len(names):
            raise InvalidInput(f"{self.path} has two columns of one name: rename one")
        return (
            {
                name: cell.strip() or None
                for name, cell in zip(table.columns, row, strict=True)
                if name
            }
            for _, row in table.rows(on_bad_row)
        )


def _text_if_unknown(structure: Any) -> Any:
    """Fields that are always null, or of mixed types."""
    if isinstance(structure, dict):
        return {name: _text_if_unknown(inner) for name, inner in structure.items()}
    if isinstance(structure, list):
        return list(map(_text_if_unknown, structure))
    return "VARCHAR" if structure in ("NULL", "JSON") else structure
