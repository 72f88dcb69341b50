"""What is left of purchases after returns and cancellations."""

from collections import defaultdict
from collections.abc import Iterable

from thawline.domain.event_types import standard_type
from thawline.domain.records import PURCHASE, RETURN
from thawline.store.experiments.credits import EnrolledEvent

REVERSALS = RETURN, "cancel_order"

_LARGEST_VALUE = 1e15  # keeps one absurd amount from overflowing the sums
_ROUNDING = 1e-9


def net_values(events: Iterable[EnrolledEvent]) -> dict[int, float]:
    """By position, the value of each conversion that stands. Each user's events come in time order.

    A reversal takes its value from the user's latest purchases of the item. Without a value, it
    takes back the latest one whole.
    """
    standing: dict[int, float] = {}
    purchases: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for event in events:
        kind, earlier = standard_type(event.type), purchases[event.user_id, event.item]
        value = event.value if event.value and abs(event.value) < _LARGEST_VALUE else 0.0
        if kind not in REVERSALS:
            standing[event.position] = value
            if kind == PURCHASE:
                earlier.append(event.position)
            continue
        owed = abs(value)
        while earlier and (not owed or standing[earlier[-1]] <= owed + _ROUNDING):
            taken = standing.pop(earlier.pop())
            if (owed := owed - taken if taken else 0.0) <= _ROUNDING:
                break
        else:
            if earlier:
                standing[earlier[-1]] -= owed
    return standing
