"""The columns that have no other use, as typed attributes."""

import json
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from thawline.domain import clock
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.records import Attribute
from thawline.files.cells.numbers import Numbers, readings
from thawline.files.cells.text import MISSING, read_text
from thawline.files.cells.times import Times, looks_like_date, zone_named
from thawline.files.options import FileOptions
from thawline.files.report import BadCell
from thawline.files.tables import Json, TableFile

Kind = Literal["text", "number", "boolean", "date", "list", "code"]

_WORDS = {"true": True, "yes": True, "false": False, "no": False}
_BOOLEANS = _WORDS | {"1": True, "0": False, "1.0": True, "0.0": False}
_BOOLEANS |= {"t": True, "f": False, "y": True, "n": False}
_SPREADSHEET_ERRORS = {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
_CODE = re.compile(r"0\d+|-?\d{16,}|\+\d{8,}")  # digits that a number would not give back


def read_boolean(name: str, cell: str) -> bool:
    try:
        return _BOOLEANS[cell.strip().lower()]
    except KeyError:
        raise BadCell(f"{name} is not true or false", cell) from None


class Attributes:
    def __init__(self, table: TableFile, columns: Sequence[int], options: FileOptions) -> None:
        self._table = table
        self._keys = _keys(table, columns)
        self._counts = _survey(table, columns)
        self._kinds = {column: _prevailing(count) for column, count in self._counts.items()}
        # WooCommerce answers a header such as `In stock?` with 1 or 0.
        self._yes_or_no = {
            column
            for column in columns
            if table.columns[column].endswith("?")
            and {cell for cell in table.cells(column) if readings(cell)}
            in ({"0"}, {"1"}, {"0", "1"})
        }
        self._numbers = {column: Numbers(table, column, options.decimal) for column in columns}
        self._times = {column: Times(table, column, options) for column in columns}
        self._zone = zone_named(options.timezone)

    def uses(self, word: str) -> dict[int, str]:
        return {at: f"{word} {key} ({self._describe(at)})" for at, key in self._keys.items()}

    def read(self, row: list[str]) -> dict[str, Attribute]:
        values = ((key, self._read(column, row[column])) for column, key in self._keys.items())
        return {key: value for key, value in values if value != ""}

    def _describe(self, column: int) -> str:
        kind, count = self._kinds[column], self._counts[column]
        if column in self._yes_or_no:
            return "boolean"
        if kind != "text" and count["text"]:
            return f"{kind}; {count['text']:,} of {count.total():,} cells are not, and stay text"
        return kind

    def _read(self, column: int, cell: str) -> Attribute:
        if isinstance(cell, Json):
            return _from_json(cell)
        text, kind = read_text(self._table, cell), self._kinds[column]
        if text in ("0", "1") and column in self._yes_or_no:
            return text == "1"
        if kind == "text":
            return text
        if _is_blank(text):
            return ""
        if _kind_of(text) != kind:  # XL among shoe sizes
            return text
        if kind == "date":
            return self._iso(column, text)
        return self._numbers[column].read(text) if kind == "number" else _WORDS[text.lower()]

    def _iso(self, column: int, text: str) -> str:
        """One spelling, which also sorts by time."""
        try:
            moment = clock.to_datetime(self._times[column].read(text))
        except BadCell:  # a part number such as 2024-77-1
            return text
        if ":" in text:
            return moment.isoformat().replace("+00:00", "Z")
        return moment.astimezone(self._zone).date().isoformat()


def _from_json(cell: str) -> Attribute:
    value = json.loads(cell)
    if isinstance(value, bool):
        return value
    if isinstance(value, list):
        return [v if isinstance(v, str) else json.dumps(v) for v in value if v is not None]
    return str(cell) if _CODE.fullmatch(cell) else "" if cell == "NaN" else float(value)


def _keys(table: TableFile, columns: Sequence[int]) -> dict[int, str]:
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


def _survey(table: TableFile, columns: Sequence[int]) -> dict[int, Counter[Kind]]:
    counts: dict[int, Counter[Kind]] = {column: Counter() for column in columns}
    interpreted = set()
    for _, row in table.rows() if columns else ():
        for column, count in counts.items():
            cell = row[column]
            if not _is_blank(text := cell.strip()):
                count["list" if isinstance(cell, Json) and text[0] == "[" else _kind_of(text)] += 1
                if isinstance(cell, Json) or not (table.typed and text.isdecimal()):
                    interpreted.add(column)
    # Where a format has numbers, quoted digits such as a postcode are meant as text.
    return {at: count if at in interpreted else Counter() for at, count in counts.items()}


def _prevailing(count: Counter[Kind]) -> Kind:
    kinds: tuple[Kind, ...] = () if count["code"] else ("number", "boolean", "date", "list")
    return next((kind for kind in kinds if 2 * count[kind] >= count.total() > 0), "text")


def _is_blank(text: str) -> bool:
    return text in MISSING or text in _SPREADSHEET_ERRORS


@lru_cache(4096)
def _kind_of(text: str) -> Kind:
    if len(text) > 40:
        return "text"
    if text.lower() in _WORDS:
        return "boolean"
    if _CODE.fullmatch(text):
        return "code"
    return "number" if readings(text) else "date" if looks_like_date(text) else "text"
