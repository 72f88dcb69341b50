"""One file's rows as events."""

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise

from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.event_types import ORDERING, standard_type
from thawline.domain.records import CLICK, DWELL, PURCHASE, RATING, RETURN
from thawline.files import columns
from thawline.files.cancellations import cancellation_columns, cancellation_test
from thawline.files.cells import times
from thawline.files.cells.numbers import Numbers
from thawline.files.cells.text import MISSING, id_reader
from thawline.files.columns import (
    ANONYMOUS,
    EVENT_ID,
    ITEM,
    ORDER_ID,
    REQUEST_ID,
    TIME,
    TYPE,
    UNIT_PRICE,
    USER,
    VALUE,
    plain,
)
from thawline.files.options import EventOptions
from thawline.files.report import BadCell
from thawline.files.tables import TableFile

NO_CONTEXT = -1
NO_TIME = -(2**63)
STAGED = {
    "file": "BIGINT",
    "line": "BIGINT",
    "event_id": "VARCHAR",
    "user_id": "VARCHAR",
    "item_id": "VARCHAR",
    "type": "VARCHAR",
    "time": "BIGINT",
    "value": "DOUBLE",
    "request_id": "VARCHAR",
    "context": "BIGINT",  # its offset in the spill file
    "order_id": "VARCHAR",
    "stored_value": "DOUBLE",  # the id goes by `value`, which for an order's line is its quantity
}
Staged = tuple[int, int, str, str, str, str, int, float, str, int, str, float]

# A row without an id is named by its time, a digest of its meaning, and which of the identical
# rows in its file it is. Stored ids depend on this recipe: a change makes re-imports count twice.
# The time comes first, and rows go in time order, so that the index of ids grows at one end.
IDENTIFIED = f"""
WITH digested AS (
    SELECT *, rowid AS place, CASE WHEN event_id = '' THEN left(md5(concat_ws(
        chr(0), user_id, item_id, type, coalesce(printf('%.12g', value + 0), '')
    )), 20) ELSE '' END AS digest
    FROM staged
)
SELECT file, line,
    CASE WHEN event_id <> '' THEN event_id ELSE concat(
        CASE WHEN time <> {NO_TIME} THEN lpad(hex(time), 14, '0') END, digest, '-',
        row_number() OVER (PARTITION BY file, time, digest ORDER BY line)
    ) END AS event_id,
    user_id, item_id, type, time, stored_value, request_id, context, order_id, place
FROM digested
"""

_TYPE_OF_VALUE = {RATING: columns.RATINGS, PURCHASE: columns.QUANTITIES, DWELL: columns.DURATIONS}
_NO_ORDER = MISSING | {"(not set)"}
_TIME_NAME = re.compile(r"(?i:(^|[\W_])(date|time(stamp)?)$|[\W_]at$)|[a-z](At|Date|Time(stamp)?)$")
_TIME_WORDS = {"timestamp", "datetime", "date", "ts", "epoch"}


def wanted_columns(options: EventOptions) -> columns.Wanted:
    if options.no_values and (options.value_col or options.type_col):
        raise InvalidInput("--no-values cannot be combined with --value-col or --type-col")
    if options.type and options.type_col:
        raise InvalidInput("--type cannot be combined with --type-col")
    if options.no_times and options.time_col:
        raise InvalidInput("--no-times cannot be combined with --time-col")
    wanted = {USER: options.user_col, ITEM: options.item_col}
    if not options.no_times:
        wanted[TIME] = options.time_col
    if not options.no_values:
        if not options.type:
            wanted[TYPE] = options.type_col
        wanted[VALUE] = options.value_col
    if options.event_id_col != "":
        wanted[EVENT_ID] = options.event_id_col
    if options.order_col != "":
        wanted[ORDER_ID] = options.order_col
    return wanted | {REQUEST_ID: None, ANONYMOUS: None}


def cutover(options: EventOptions) -> int | None:
    if options.until is None:
        return None
    try:
        moment = datetime.fromisoformat(options.until)
    except ValueError:
        raise InvalidInput(
            f"--until {quoted(options.until)} is not a time like 2024-03-04T12:00:00Z"
        ) from None
    return times.to_micros(moment, times.zone_named(options.timezone))


class EventRows:
    def __init__(self, table: TableFile, options: EventOptions, synonyms: bool = True) -> None:
        self.table = table
        self.options = options
        self._at = columns.assign(table, wanted_columns(options), synonyms)
        self._context = self._context_columns()
        self._clock = self._time_of_day_column()
        self._type = _read_type(options.type) if options.type else self._implied_type(synonyms)
        self._price = self._price_column() if synonyms else None
        is_orders = synonyms and TYPE not in self._at and self._type == PURCHASE
        self._cancellations = cancellation_columns(table) if is_orders else []
        if TIME not in self._at and synonyms:
            self._check_timeless()

    @property
    def reading(self) -> object:
        """All that the derived ids depend on."""
        return self._type, [
            self._at.get(role) for role in (USER, ITEM, TIME, TYPE, VALUE, EVENT_ID)
        ]

    def mapping(self) -> dict[str, str]:
        uses = dict.fromkeys(self._cancellations, "whether the order was cancelled")
        uses |= dict.fromkeys(self._context.values(), "context")
        uses |= {index: role.name for role, index in self._at.items()}
        if self._clock is not None:
            uses[self._clock] = "time of day"
        if self._price is not None:
            uses[self._price] = UNIT_PRICE.name
        mapping = columns.describe(self.table, uses)
        if TYPE not in self._at:
            mapping["(every row)"] = f"type {self._type}"
            if self._type == PURCHASE and VALUE in self._at:
                mapping["(every row)"] += ", or return if negative"
        if TIME not in self._at:
            mapping["(file order)"] = "time"
        return mapping

    def parser(
        self, file: int, spill: Callable[[object], int]
    ) -> Callable[[int, list[str]], Staged]:
        """A closure over local names, since this runs for every row."""
        table, options, at = self.table, self.options, self._at
        user_at, item_at, type_at, value_at = at[USER], at[ITEM], at.get(TYPE), at.get(VALUE)
        id_at, request_at, order_at = at.get(EVENT_ID), at.get(REQUEST_ID), at.get(ORDER_ID)
        read_user = id_reader(table, user_at, options.float_ids)
        anonymous_at, absent = at.get(ANONYMOUS), {""} if table.typed else MISSING
        identifying = [at[role] for role in (USER, TIME) if role in at]
        is_cancelled = cancellation_test(table, identifying) if self._cancellations else None
        read_item = id_reader(table, item_at, options.float_ids)
        read_id = str if id_at is None else id_reader(table, id_at, options.float_ids)
        read_time, read_value = self._time_reader(), self._number_reader(value_at)
        price_at, read_price = self._price, self._number_reader(self._price)
        usual_type, has_context, unnested = self._type, bool(self._context), table.unnested

        def parse(line: int, row: list[str]) -> Staged:
            user = row[user_at]
            if anonymous_at is not None and user.strip() in absent:
                user = row[anonymous_at]
            user, item = read_user(user), read_item(row[item_at])
            kind = usual_type if type_at is None else _read_type(row[type_at])
            value = math.nan if value_at is None else read_value(row[value_at])
            if value < 0 and kind in (PURCHASE, RETURN):
                kind, value = RETURN, -value
            elif is_cancelled and is_cancelled(row):
                raise BadCell("the order was cancelled or refunded")
            event_id = "" if id_at is None else read_id(row[id_at])
            if event_id and unnested:  # the items of one order share its id
                event_id += f":{item}"
            request = "" if request_at is None else row[request_at].strip()
            context = spill(self._read_context(row)) if has_context else NO_CONTEXT
            order = "" if order_at is None else row[order_at].strip()
            time, order = read_time(row), "" if order in _NO_ORDER else order
            kept = value
            if price_at is not None and standard_type(kind) in ORDERING:
                kept = _line_total(value, read_price, row[price_at])
            row_as_read = file, line, event_id, user, item, kind, time, value, request, context
            return *row_as_read, order, kept

        return parse

    def _time_reader(self) -> Callable[[list[str]], int]:
        if TIME not in self._at:
            return lambda row: NO_TIME
        date_at, clock_at, until = self._at[TIME], self._clock, cutover(self.options)
        read = times.Times(self.table, date_at, self.options).read

        def read_time(row: list[str]) -> int:
            cell = row[date_at] if clock_at is None else f"{row[date_at].strip()} {row[clock_at]}"
            time = read(cell)
            if until is not None and time >= until:
                raise BadCell("the row is at or after --until", cell)
            return time

        return read_time

    def _number_reader(self, column: int | None) -> Callable[[str], float]:
        """NaN stands for no value."""
        if column is None:
            return float
        numbers = Numbers(self.table, column, self.options.decimal)
        absent = MISSING - {"NaN", "nan"}

        @lru_cache(4096, typed=True)
        def read_value(cell: str) -> float:
            return math.nan if cell.strip() in absent else numbers.read(cell)

        return read_value

    def _read_context(self, row: list[str]) -> dict[str, str]:
        cells = ((key, row[index].strip()) for key, index in self._context.items())
        return {key: cell for key, cell in cells if cell}

    def _context_columns(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for name in self.options.context_col:
            nested = {
                column.removeprefix(f"{name}."): index
                for index, column in enumerate(self.table.columns)
                if column.startswith(f"{name}.")
            }
            found |= nested or {name: columns.find(self.table, name, "--context-col")}
        return found

    def _implied_type(self, by_word: bool) -> str:
        return self._type_of_value(by_word) or (PURCHASE if self._is_order_lines() else CLICK)

    def _type_of_value(self, by_word: bool) -> str | None:
        name = self.table.columns[self._at[VALUE]] if VALUE in self._at else ""
        words = columns.words(name) if by_word else []
        names = {plain(name), *words, *map("".join, pairwise(words))}
        implied = (kind for kind, of in _TYPE_OF_VALUE.items() if names & set(of.split()))
        return next(implied, None)

    def _price_column(self) -> int | None:
        """None where there are no orders, or where the value column is no quantity or was named."""
        may_order = TYPE in self._at or standard_type(self._type) in ORDERING
        is_quantity = VALUE not in self._at or self._type_of_value(by_word=True) == PURCHASE
        if self.options.value_col or self.options.no_values or not (may_order and is_quantity):
            return None
        return next(iter(UNIT_PRICE.matches_loosely(self.table.columns)), None)

    def _is_order_lines(self) -> bool:
        """Not a log of visits in which only some rows name an order."""
        if ORDER_ID not in self._at or self.options.no_values:
            return False
        top = islice(self.table.rows(), 100)
        return all(row[self._at[ORDER_ID]].strip() not in _NO_ORDER for _, row in top)

    def _time_of_day_column(self) -> int | None:
        """Spreadsheets often hold the date and the time of day apart."""
        if TIME not in self._at:
            return None
        names = list(map(plain, self.table.columns))
        if self.table.mostly(self._at[TIME], times.is_time_of_day):
            self._at[TIME] = next(iter(columns.DATE.matches(names)), self._at[TIME])
        if self.table.mostly(self._at[TIME], lambda cell: ":" in cell):
            return None
        partners = ("time", "timeofday", names[self._at[TIME]].replace("date", "time"))
        found = (index for index, name in enumerate(names) if name in partners)
        return next(
            (index for index in found if self.table.mostly(index, times.is_time_of_day)), None
        )

    def _check_timeless(self) -> None:
        """Taking old events for new ones is not something to do by accident."""
        path = self.table.path
        if self.options.until:
            raise InvalidInput(f"--until needs times: name the column of {path} with --time-col")
        for index, name in enumerate(self.table.columns):
            if self.options.no_times or index in self._at.values():
                continue
            is_named_so = _TIME_NAME.search(name) or _TIME_WORDS & set(columns.words(name))
            if is_named_so or self.table.mostly(index, times.looks_like_time):
                raise InvalidInput(
                    f"{path}: {quoted(name)} may be the time of each event. Name it with "
                    "--time-col, or pass --no-times to keep the file's order"
                )


def _line_total(quantity: float, read_price: Callable[[str], float], cell: str) -> float:
    """A price that is missing or makes no sense leaves the purchase without a value."""
    try:
        price = read_price(cell)
    except BadCell:
        return math.nan
    total = price if math.isnan(quantity) else price * abs(quantity)
    return total if total >= 0 else math.nan


@lru_cache(1024)
def _read_type(cell: str) -> str:
    return unicodedata.normalize("NFKC", cell).strip().rstrip(".").lower()
