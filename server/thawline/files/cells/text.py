import re
import unicodedata
from collections.abc import Callable

from thawline.domain.errors import quoted
from thawline.files.options import FloatIds
from thawline.files.report import Ambiguous, BadCell
from thawline.files.tables import Json, TableFile

NULLS = frozenset({"", "NULL", "null", "\\N"})
MISSING = NULLS | {"NaN", "nan", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "None", "undefined"}
"""What databases, data frames and spreadsheets write in place of a value."""

_FLOAT_ID = re.compile(r"(-?\d+)\.0+|-?\d(?:[.,]\d+)?[eE]\+\d+")
_EXACT_FLOATS = 2**53


def read_text(table: TableFile, cell: str) -> str:
    if table.typed:
        return unicodedata.normalize("NFC", cell)
    text = cell.strip().replace("\r\n", "\n").replace("\r", "\n")
    return "" if text in NULLS else unicodedata.normalize("NFC", text)


def id_reader(table: TableFile, column: int, float_ids: FloatIds | None) -> Callable[[str], str]:
    """Ids stay as they are written, unless they show signs of having been through a float."""
    name, typed = table.columns[column], table.typed

    def read(cell: str) -> str:
        text = cell if typed else cell.strip()
        if text == "(not set)":  # Google Analytics
            raise BadCell(f"{name} is empty", text)
        if text in MISSING and (not text or not typed or isinstance(cell, Json)):
            raise BadCell(f"{name} is empty", text)
        if typed and isinstance(cell, Json) and not text[-1].isdigit():
            raise BadCell(f"{name} is not text or a number", text)
        if ("." in text or "+" in text) and float_ids != "keep":
            return from_float(text)
        return text

    def from_float(text: str) -> str:
        if not (match := _FLOAT_ID.fullmatch(text)):
            return text
        whole = match[1] if match[1] and abs(float(match[1])) < _EXACT_FLOATS else None
        if float_ids is None:
            fix = f"read it as {whole}" if whole else "reject such rows, whose digits are lost"
            raise Ambiguous(
                f"{name} {quoted(text)} looks like an id that was saved as a decimal number. Pass "
                f"--float-ids integer to {fix}, or --float-ids keep to take it as written"
            )
        if whole is None:
            raise BadCell(f"{name} lost digits when it was saved as a decimal number", text)
        return whole

    return read
