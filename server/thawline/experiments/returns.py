"""What is left of purchases after returns and cancellations."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from thawline.domain.event_types import REVERSALS, SYNONYMS, standard_type
from thawline.domain.records import PURCHASE
from thawline.store.experiments.credits import EnrolledEvent

_LARGEST_VALUE = 1e15  # keeps one absurd amount from overflowing the sums
_ROUNDING = 1e-9


def net_values(events: Iterable[EnrolledEvent]) -> dict[int, float]:
    """By position, the value of each conversion that stands. Each user's events come in time order.

    A reversal takes its value from the user's latest purchases of the item, in its own order if
    that has any. Without a value, it takes back the latest one whole. A purchase of a negative
    value is a reversal too.
    """
    standing: dict[int, float] = {}
    purchases: defaultdict[tuple[str, int], list[EnrolledEvent]] = defaultdict(list)
    for event in events:
        kind, value, key = standard_type(event.type), amount(event), (event.user_id, event.item)
        # A type of the site's own, such as `booking`, can be refunded. A click or a like cannot.
        is_sale = kind == PURCHASE or kind not in SYNONYMS
        if _is_reversal(event):
            ordered = [e for e in purchases[key] if event.order_id and e.order_id == event.order_id]
            _take_back(abs(value), ordered or purchases[key], standing)
        else:
            standing[event.position] = value
            if is_sale:
                purchases[key].append(event)
    return standing


def changed_values(events: Sequence[EnrolledEvent]) -> dict[int, float]:
    """`net_values` for only the users' items that have a reversal, with NaN for what is undone."""
    reversed_ = {(event.user_id, event.item) for event in events if _is_reversal(event)}
    affected = [event for event in events if (event.user_id, event.item) in reversed_]
    return dict.fromkeys((event.position for event in affected), math.nan) | net_values(affected)


def amount(event: EnrolledEvent) -> float:
    return event.value if event.value and abs(event.value) < _LARGEST_VALUE else 0.0


def _is_reversal(event: EnrolledEvent) -> bool:
    kind = standard_type(event.type)
    return kind in REVERSALS or (kind == PURCHASE and (event.value or 0) < 0)


def _take_back(owed: float, purchases: list[EnrolledEvent], standing: dict[int, float]) -> None:
    for purchase in reversed(purchases):
        if (value := standing.get(purchase.position)) is None:
            continue
        if owed and value > owed + _ROUNDING:
            standing[purchase.position] -= owed
            return
        del standing[purchase.position]
        if not value or (owed := owed - value) <= _ROUNDING:
            return
