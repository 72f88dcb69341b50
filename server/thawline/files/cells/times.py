import re
import statistics
import unicodedata
from contextlib import suppress
from datetime import UTC, date, datetime, time, tzinfo
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import islice
from zoneinfo import ZoneInfo

from thawline.domain import clock
from thawline.domain.errors import InvalidInput, quoted
from thawline.files.options import DateOrder, FileOptions, TimeUnit
from thawline.files.report import Ambiguous, BadCell
from thawline.files.tables import TableFile

_NUMBER = re.compile(r"-?\d{1,20}(?:[.,]\d{1,20})?(?:[eE]\+?\d\d?)?")
_COMPACT = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:[0-2]\d[0-5]\d(?:[0-5]\d)?)?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:[\d:.]+(?:Z|[-+][\d:]+)?")
_CLOCK = re.compile(
    r"(?:[\s,]+(?:at\s+)?|T|^)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"\s*(?:(?P<half>[ap])\.?m\.?)?\s*(?P<utc>Z|UTC|GMT)?\s*"
    # Go and JavaScript put the zone's name after its offset.
    r"(?:(?P<offset>[-+]\d\d(?::?\d\d)?)(?: [a-z]{3,5}| [-+]\d+| \(.*\))?(?: m=\S+)?)?$",
    re.IGNORECASE,
)
_YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d)\b")
_DATE_FORMATS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%Y %b %d")
_DATE_NOISE = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b|[-/.,年月日]", re.IGNORECASE
)
_LIKE_DATE = re.compile(
    r"\d{4}([-/.])\d\d?\1\d\d?(\D|$)|\d\d?([-/. ])\w{1,3}\3\d{4}\b"
    r"|[A-Z][a-z]{2,8}\.? \d\d?, \d{4}\b"
)
_LIKE_TIME = re.compile(  # since 1995, in any unit; or a date in short
    r"(1\d|[89])\d{8}(\d{3}){0,3}(\.\d+)?|(19|20)\d\d[01]\d[0-3]\d|\d\d?/\d\d?/\d\d( .*)?"
)

_MICROS: dict[TimeUnit, int | Decimal] = {
    "s": 10**6,
    "ms": 1000,
    "us": 1,
    "ns": Decimal("0.001"),
    "spreadsheet": clock.DAY,
}
_SPREADSHEET_EPOCH = -25_569 * clock.DAY
_SPREADSHEET_DAYS = (25_569, 60_000)  # 1970 to 2064
_EARLIEST_SECONDS = 10**8  # 1973: from there on, each unit has sizes of its own
_SAMPLE = 1_000


def zone_named(name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise InvalidInput(f"--timezone {quoted(name)} is not a zone like Europe/Paris") from None


def to_micros(moment: datetime, zone: tzinfo) -> int:
    return clock.from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone))


def is_time_of_day(cell: str) -> bool:
    return bool(_CLOCK.match(cell))


def looks_like_date(cell: str) -> bool:
    return bool(_LIKE_DATE.match(cell))


def looks_like_time(cell: str) -> bool:
    return looks_like_date(cell) or bool(_LIKE_TIME.fullmatch(cell))


class Times:
    """Reads one column. Its other cells settle a number's unit and the order of day and month."""

    def __init__(self, table: TableFile, column: int, options: FileOptions) -> None:
        self._table = table
        self._column = column
        self._name = table.columns[column]
        self._options = options
        self._zone = zone_named(options.timezone)
        self._date = lru_cache(4096)(self._parse_date)

    def read(self, cell: str) -> int:
        if len(cell) == 10 and cell.isdecimal() and cell[0] != "0" and self._unit == "s":
            return int(cell) * clock.SECOND  # by far the most common spelling
        text = unicodedata.normalize("NFKC", cell).strip()
        try:
            if ":" in text or not _NUMBER.fullmatch(text):
                return to_micros(self._parse(text), self._zone)
            if _COMPACT.fullmatch(text) and not self._options.time_unit:
                moment = datetime.strptime(text.ljust(14, "0"), "%Y%m%d%H%M%S")
                return to_micros(moment, self._zone)
            return self._from_number(text)
        except (ValueError, OverflowError):
            fault = "is not a date or time" if text else "is empty"
            raise BadCell(f"{self._name} {fault}", cell) from None

    def _from_number(self, text: str) -> int:
        number = int(text) if text.isdecimal() else Decimal(text.replace(",", "."))
        if "e" in text.lower() and len(Decimal(number).as_tuple().digits) < 7:
            raise BadCell(f"{self._name} lost digits when it was saved with an exponent", text)
        unit = self._unit
        if not self._options.time_unit and _unit_by_size(float(number)) != unit:
            raise BadCell(
                f"{self._name} is far in the future or past beside the rest of its column "
                "(milliseconds among seconds?)",
                text,
            )
        micros = int(number * _MICROS[unit or "s"])
        if unit == "spreadsheet":  # days on the wall clock, and good to about a second
            moment = clock.to_datetime(round(micros + _SPREADSHEET_EPOCH, -6))
            return to_micros(moment.replace(tzinfo=None), self._zone)
        clock.to_datetime(micros)  # refuses what no calendar holds
        return micros

    @cached_property
    def _unit(self) -> TimeUnit | None:
        """None for small numbers, which only give an order and are taken as seconds."""
        if self._options.time_unit:
            return self._options.time_unit
        cells = islice(self._table.cells(self._column), _SAMPLE)
        numbers = [float(cell.replace(",", ".")) for cell in cells if _NUMBER.fullmatch(cell)]
        typical = statistics.median_low([n for n in numbers if n] or [_EARLIEST_SECONDS])
        if len(numbers) < 3:  # too few for a median to find the odd one out
            typical = min([n for n in numbers if n] or [typical])
        if _SPREADSHEET_DAYS[0] < typical < _SPREADSHEET_DAYS[1]:
            raise Ambiguous(
                f"{self._name} holds numbers like {typical:g}, which may be a spreadsheet's day "
                "numbers or seconds: pass --time-unit spreadsheet or --time-unit s"
            )
        return _unit_by_size(typical)

    def _parse(self, text: str) -> datetime:
        if _ISO.fullmatch(text):
            return datetime.fromisoformat(text)
        if found := _CLOCK.search(text):
            return datetime.combine(self._date(text[: found.start()]), _parse_clock(found))
        return datetime.combine(self._date(text), time())

    def _parse_date(self, text: str) -> date:
        if found := _YEAR_LAST.fullmatch(text):
            first, mark, second, year = found.groups()
            order = self._order(text, int(first), int(second), mark)
            layout = ("%d %m " if order == "dmy" else "%m %d ") + ("%Y" if year[2:] else "%y")
            return datetime.strptime(f"{first} {second} {year}", layout).date()
        words = " ".join(_DATE_NOISE.sub(" ", text).split())
        for layout in _DATE_FORMATS:
            with suppress(ValueError):
                return datetime.strptime(words, layout).date()
        raise ValueError(text)

    def _order(self, text: str, first: int, second: int, mark: str) -> DateOrder:
        if self._options.date_order:
            return self._options.date_order
        if first > 12 or first == second:
            return "dmy"
        if second > 12:
            return "mdy"
        shown = self._orders_shown or ({"dmy"} if mark == "." else set())
        if len(shown) == 1:
            return next(iter(shown))
        raise Ambiguous(
            f"{self._name} {quoted(text)} may have the day or the month first: pass "
            "--date-order dmy or --date-order mdy"
        )

    @cached_property
    def _orders_shown(self) -> set[DateOrder]:
        orders: set[DateOrder] = set()
        for found in filter(None, map(_YEAR_LAST.match, self._table.cells(self._column))):
            first, second = int(found[1]), int(found[3])
            if min(first, second) <= 12 < max(first, second):
                orders.add("dmy" if first > 12 else "mdy")
        return orders


def _unit_by_size(number: float) -> TimeUnit | None:
    units: tuple[TimeUnit | None, ...] = (None, "s", "ms", "us")
    for power, unit in enumerate(units):
        if abs(number) < _EARLIEST_SECONDS * 1000**power:
            return unit
    return "ns"


def _parse_clock(found: re.Match[str]) -> time:
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"].lower() == "p" else 0)
    offset = found["offset"] or ("Z" if found["utc"] else "")
    return time.fromisoformat(f"{hour:02}{found['rest']}{offset}")
