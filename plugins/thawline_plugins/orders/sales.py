"""How each product sells, and from that how due a customer's own products are."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import (
    DAY,
    HOUR,
    PURCHASE,
    Changes,
    Counters,
    Events,
    Floats,
    Ints,
    Query,
    Signal,
    State,
    compiled,
    compiled_in_place,
    first_choices,
    read_only,
    standard_type,
)
from thawline.plugin.counters import find

_HALF_LIVES = 7 * DAY, 30 * DAY, 120 * DAY
_MAX_LINES = 4_000_000
_LONGEST_SILENCE = 7 * DAY
"""A shop with no events for longer is taken to have stood still, as an old export has."""
_USUAL_GAP = 45 * DAY
_USUAL_REPEAT_RATE = 1 / 3
_PRIOR_LINES = 3


class Due(NamedTuple):
    items: Ints
    """All that the customer has bought, sorted."""
    shares: Floats
    """Each one's share of the customer's next repeat purchases."""
    repeat_share: float
    """How much of their next order is likely to be repeats."""


def purchases(events: Events) -> Events:
    """The latest that were neither cancelled nor returned."""
    liked = events.liked
    return liked.take(np.flatnonzero(liked.of_type(PURCHASE))[-_MAX_LINES:])


def new_purchases(changes: Changes) -> list[Signal]:
    return [each for each in changes.events if standard_type(each.type) == PURCHASE]


class Sales:
    def __init__(self) -> None:
        self._counts = Counters.empty(1, _HALF_LIVES)
        self._repeat_rates = read_only(np.zeros(0))
        """By item: the share of its sales that went to someone who had bought it before."""
        self._repeat_share = _USUAL_REPEAT_RATE

    def fit(self, bought: Events) -> State:
        self._counts.add(bought.items.copy(), bought.times.copy(), np.ones(len(bought)))
        repeats = ~first_choices(bought)
        weights = np.exp2((bought.times - bought.times.max(initial=0)) / _HALF_LIVES[-1])
        again, sold = (np.bincount(bought.items, each) for each in (weights * repeats, weights))
        rates = (again + 1) / (sold + 1 / _USUAL_REPEAT_RATE)
        share = (repeats.sum() + 1) / (len(bought) + 1 / _USUAL_REPEAT_RATE)
        return {"repeat_rates": rates, "repeat_share": float(share), **self.snapshot()}

    def load(self, state: State) -> None:
        self._counts.load(state, "sales_")
        if "repeat_rates" in state:
            self._repeat_rates = read_only(state["repeat_rates"])
            self._repeat_share = state["repeat_share"]

    def snapshot(self) -> State:
        return self._counts.snapshot("sales_")

    def add(self, bought: Sequence[Signal]) -> None:
        items, times = np.array([each.item for each in bought]), [each.time for each in bought]
        self._counts.add(items, np.array(times), np.ones(len(bought)))

    def due(self, query: Query) -> Due:
        own = query.history.events(PURCHASE)
        latest = max(query.clock, own.times.item(-1) if len(own.times) else 0)
        present = min(query.now, latest + _LONGEST_SILENCE)
        items, scores, later = _due(own.items, own.times, present, self._counts, self._repeat_rates)
        repeats = len(own.items) - len(items) + _PRIOR_LINES * self._repeat_share
        return Due(items, scores, min(repeats / (later + _PRIOR_LINES), 0.95))


@compiled
def _due(
    bought: Ints, times: Ints, present: int, sales: Counters, repeat_rates: Floats
) -> tuple[Ints, Floats, int]:
    """The distinct items, their shares, and how many lines came after the first visit.

    The exponents were chosen on validation months of Online Retail.
    """
    visits = np.zeros(len(times), np.int64)
    for line in range(1, len(times)):
        visits[line] = visits[line - 1] + (times[line] - times[line - 1] > HOUR)
    order = np.argsort(bought, kind="mergesort")
    items, starts = _runs(bought[order])
    by_item = times[order]
    regularity, visit_sizes = _regularity(by_item, starts), np.bincount(visits)
    lately, scores = _trends(sales, items)
    popularity = np.sqrt((lately + 1) / (lately.sum() / max(len(items), 1) + 1))
    for at, item in enumerate(items):
        lines, own = order[starts[at] : starts[at + 1]], by_item[starts[at] : starts[at + 1]]
        fading, crowding = 0.0, 0.0
        for line in lines:
            fading += np.exp2(min(times[line] - present, 0) / _HALF_LIVES[-1]) / len(lines)
            crowding += np.log(visit_sizes[visits[line]]) / len(lines)
        # A single purchase says little, so there popularity decides.
        habit = (len(lines) - 0.8) * (0.7 + 0.3 * fading) + 0.8 * popularity[at]
        chances = visits[-1] - visits[lines[0]] + 2
        rate = repeat_rates[item] if item < len(repeat_rates) else _USUAL_REPEAT_RATE
        scores[at] *= habit * chances**-0.25 * np.exp(-0.08 * crowding) * rate**0.35
        scores[at] *= _timing(own, present, regularity)
    return items, scores / scores.sum(), len(visits[visits > 0])


@compiled_in_place
def _timing(times: Ints, present: int, regularity: float) -> float:
    """Low just after a purchase, highest when the usual gap is over, and then slowly falling."""
    gaps = 0
    for line in range(1, len(times)):
        gaps += times[line] - times[line - 1] > HOUR
    prior = 1 - regularity if gaps else 1.0
    usual_gap = (times[-1] - times[0] + prior * _USUAL_GAP) / (gaps + prior)
    elapsed = max(present - times[-1], 0) / usual_gap
    return float((0.1 + min(elapsed, 1.0)) ** (0.15 + 2.5 * regularity) / (1 + elapsed) ** 0.12)


@compiled
def _runs(ordered: Ints) -> tuple[Ints, Ints]:
    """The distinct values, and where each begins, with the end last."""
    edges = np.ones(len(ordered) + 1, np.bool_)
    edges[1:-1] = ordered[1:] != ordered[:-1]
    starts = np.flatnonzero(edges)
    return ordered[starts[:-1]], starts


@compiled
def _regularity(times: Ints, starts: Ints) -> float:
    """From 0, where the customer's gaps between purchases of an item vary by 30% or more, to 1."""
    squares, freedom = 0.0, 0
    for at in range(len(starts) - 1):
        if starts[at + 1] - starts[at] > 2:
            own = times[starts[at] : starts[at + 1]]
            gaps = own[1:] - own[:-1]
            gaps = gaps[gaps > HOUR]
            if len(gaps):
                squares += np.square(gaps / gaps.mean() - 1).sum()
                freedom += len(gaps) - 1
    variation = (squares / max(freedom, 1)) ** 0.5
    return float(freedom / (freedom + 1) * max(1 - variation / 0.3, 0.0))


@compiled
def _trends(sales: Counters, items: Ints) -> tuple[Floats, Floats]:
    """Each item's sales of the last week or two, and a factor for how far it is in season."""
    lately, seasons = np.zeros(len(items)), np.ones(len(items))
    for at, item in enumerate(items):
        row = find(sales.keys, 0, item)
        if row >= 0:
            lately[at] = sales.rows[row, 0] / sales.unit[0]
            usual_share = sales.rows[row, -1] / max(sales.totals[0, -1], 1e-300)
            for column in range(2):
                sold = sales.rows[row, column] / sales.unit[column]
                expected = usual_share * sales.totals[0, column] / sales.unit[column]
                seasons[at] *= ((sold + 1) / (expected + 1)) ** 0.28
    return lately, seasons
