import math
import re
import unicodedata
from functools import cached_property

from thawline.domain.errors import quoted
from thawline.files.options import DecimalMark
from thawline.files.report import Ambiguous, BadCell
from thawline.files.tables import Json, TableFile


def _spelling(decimal: str, groups: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{groups}]\d\d)*(?:[{groups}]\d{{3}})+"
    return re.compile(rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?")


_SPELLINGS: dict[DecimalMark, re.Pattern[str]] = {
    "point": _spelling(".", ", '’"),
    "comma": _spelling(",", ". '’"),
}
_TO_PLAIN = {
    "point": str.maketrans("", "", ", '’"),
    "comma": str.maketrans(",", ".", ". '’"),
}
_PLAIN = re.compile(r"-?\d{1,15}(?:\.\d\d?)?")
_CURRENCY_CODES = (
    "AED ARS AUD BDT BGN BHD BRL CAD CHF CLP CNY COP CRC CZK DKK DOP DZD EGP EUR GBP GEL GHS HKD "
    "HUF IDR ILS INR ISK JOD JPY KES KRW KWD KZT LKR MAD MXN MYR NGN NOK NPR NZD OMR PEN PHP PKR "
    "PLN QAR RON RSD RUB SAR SEK SGD THB TND TRY TWD TZS UAH UGX USD UYU UZS VND XAF XOF ZAR"
)
_SIGN = r"(?:(?:US|CA|AU|NZ|HK|[ACR])?\$|[€£¥₹₩₽₺₪₫฿₱₴]|zł|Kč|kr\.?|元|円|{})".format(
    _CURRENCY_CODES.replace(" ", "|")
)
_CURRENCY = re.compile(rf"^([-+]?){_SIGN} ?| ?{_SIGN}$")


def readings(cell: str) -> dict[DecimalMark, float]:
    """The cell's value under each decimal mark that fits it."""
    text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
    # Accountants write a negative as (3) or 3-.
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    elif text.endswith("-"):
        text = "-" + text[:-1]
    text = _CURRENCY.sub(r"\1", text)
    return {
        mark: float(text.translate(_TO_PLAIN[mark]))
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(text)
    }


class Numbers:
    """Reads one column. Its other cells settle whether 1,234 is a thousand or one and a bit."""

    def __init__(self, table: TableFile, column: int, decimal: DecimalMark | None) -> None:
        self._table = table
        self._column = column
        self._name = table.columns[column]
        self._decimal = decimal

    def read(self, cell: str) -> float:
        if _PLAIN.fullmatch(cell) and self._decimal != "comma":
            return float(cell)
        values = readings(cell)
        if isinstance(cell, Json):
            value = values.get("point")
        elif self._decimal:
            value = values.get(self._decimal)
        elif len(set(values.values())) > 1:
            value = values[self._settle(cell)]
        else:
            value = next(iter(values.values()), None)
        if value is None or not math.isfinite(value):
            raise BadCell(f"{self._name} is not a finite number", cell)
        return value

    def _settle(self, cell: str) -> DecimalMark:
        if len(self._marks_shown) == 1:
            return next(iter(self._marks_shown))
        # Semicolons are what spreadsheets separate with where the comma is the decimal mark.
        if not self._marks_shown and "." in cell and self._table.separator != ";":
            return "point"
        raise Ambiguous(
            f"{self._name} {quoted(cell)} may have a decimal mark or a thousands mark: pass "
            "--decimal point or --decimal comma"
        )

    @cached_property
    def _marks_shown(self) -> set[DecimalMark]:
        marks: set[DecimalMark] = set()
        for cell in self._table.cells(self._column):
            if ("," in cell or "." in cell) and len(values := readings(cell)) == 1:
                marks.update(values)
        return marks
