"""The columns that have no other use, as typed attributes."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.records import Attribute
from thawline.files.cells.numbers import Numbers, readings
from thawline.files.cells.text import MISSING, read_text
from thawline.files.options import DecimalMark
from thawline.files.report import BadCell
from thawline.files.tables import Json, Table

Kind = Literal["text", "number", "boolean", "code"]

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_BOOLEANS = _WORDS | {"1": True, "0": False, "1.0": True, "0.0": False}
_BOOLEANS |= {"t": True, "f": False, "y": True, "n": False}
_CODE = re.compile(r"0\d+|-?\d{16,}|\+\d{8,}")  # digits that a number would not give back


def read_boolean(name: str, cell: str) -> bool:
    try:
        return _BOOLEANS[cell.strip().lower()]
    except KeyError:
        raise BadCell(f"{name} is not true or false", cell) from None


class Attributes:
    def __init__(self, table: Table, columns: Sequence[int], decimal: DecimalMark | None) -> None:
        self._table = table
        self._keys = _keys(table, columns)
        self._kinds = {} if table.typed else _survey(table, columns)
        self._numbers = {column: Numbers(table, column, decimal) for column in columns}

    def uses(self, word: str) -> dict[int, str]:
        return {
            column: f"{word} {key}" + (f" ({self._kinds[column]})" if self._kinds else "")
            for column, key in self._keys.items()
        }

    def read(self, row: list[str]) -> dict[str, Attribute]:
        values = ((key, self._read(column, row[column])) for column, key in self._keys.items())
        return {key: value for key, value in values if value != ""}

    def _read(self, column: int, cell: str) -> Attribute:
        if isinstance(cell, Json):
            return _from_json(cell)
        text, kind = read_text(self._table, cell), self._kinds.get(column, "text")
        if kind == "text":
            return text
        if text in MISSING:
            return ""
        if _kind_of(text) != kind:  # XL among shoe sizes
            return text
        return self._numbers[column].read(text) if kind == "number" else _WORDS[text.lower()]


def _from_json(cell: str) -> Attribute:
    value = json.loads(cell)
    if isinstance(value, bool):
        return value
    if isinstance(value, list):
        return [v if isinstance(v, str) else json.dumps(v) for v in value if v is not None]
    return str(cell) if _CODE.fullmatch(cell) else "" if cell == "NaN" else float(value)


def _keys(table: Table, columns: Sequence[int]) -> dict[int, str]:
    """People type headers as they please, so those become names that a filter can spell."""
    keys: dict[int, str] = {}
    for column in columns:
        name = table.columns[column]
        if table.typed:
            key = name.removeprefix("attributes.").removeprefix("profile.")
        else:
            key = re.sub(r"\W+", "_", unicodedata.normalize("NFC", name).lower()).strip("_") or name
        if key in keys.values():
            raise InvalidInput(f"{table.path} has two columns named {quoted(key)}: rename one")
        keys[column] = key
    return keys


def _survey(table: Table, columns: Sequence[int]) -> dict[int, Kind]:
    counts: dict[int, Counter[Kind]] = {column: Counter() for column in columns}
    for _, row in table.rows() if columns else ():
        for column, count in counts.items():
            if (text := row[column].strip()) not in MISSING:
                count[_kind_of(text)] += 1
    return {column: _prevailing(count) for column, count in counts.items()}


def _prevailing(count: Counter[Kind]) -> Kind:
    kinds: tuple[Kind, ...] = () if count["code"] else ("number", "boolean")
    return next((kind for kind in kinds if 2 * count[kind] >= count.total() > 0), "text")


@lru_cache(4096)
def _kind_of(text: str) -> Kind:
    if text.lower() in _WORDS:
        return "boolean"
    if _CODE.fullmatch(text):
        return "code"
    return "number" if len(text) < 40 and readings(text) else "text"
