"""Which lines of a shop's export belong to orders that did not go through."""

from collections.abc import Callable, Sequence

from thawline.files.cells.text import MISSING
from thawline.files.columns import plain
from thawline.files.tables import TableFile

_MARKS = {"cancelledat", "canceledat", "cancelled", "canceled", "iscancelled", "iscanceled"}
_STATUSES = {"status", "orderstatus", "financialstatus", "paymentstatus"}
_ORDERS = {"name", "order", "orderid", "orderno", "ordernumber"}
_UNSOLD = {"cancelled", "canceled", "refunded", "voided", "failed"}
_UNMARKED = MISSING | {"0", "false", "False", "FALSE", "no", "No", "f", "N"}


def cancellation_columns(table: TableFile) -> list[int]:
    return [at for at, name in enumerate(table.columns) if plain(name) in _MARKS | _STATUSES]


def cancellation_test(table: TableFile, identifying: Sequence[int]) -> Callable[[list[str]], bool]:
    """`identifying` are the user's and the time's columns, which the lines of an order share."""
    names = list(map(plain, table.columns))
    columns = cancellation_columns(table)
    keys = [*identifying, *(at for at, name in enumerate(names) if name in _ORDERS)]

    def says_so(row: list[str]) -> bool:
        return any(
            row[at].strip() not in _UNMARKED
            if names[at] in _MARKS
            else row[at].strip().lower().removeprefix("wc-") in _UNSOLD
            for at in columns
        )

    def order(row: list[str]) -> tuple[str, ...]:
        return tuple(row[at] for at in keys)

    # Shopify states what holds for a whole order on its first line only.
    cancelled = {order(row) for _, row in table.rows() if says_so(row)}
    return lambda row: (
        order(row) in cancelled and (says_so(row) or not any(row[at].strip() for at in columns))
    )
