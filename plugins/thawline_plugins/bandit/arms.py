"""What is known of each item's click rate.

That is decayed evidence, under a prior drawn from its peers.
"""

from collections.abc import Iterable
from itertools import takewhile

import numpy as np

from thawline.plugin import (
    Counters,
    Events,
    Floats,
    Ints,
    Served,
    State,
    compiled,
    compiled_in_place,
)
from thawline.plugin.counters import advance, claim, find
from thawline_plugins.bandit.senders import Senders

CLICKS, CREDITED, SERVED, IMPRESSIONS = range(4)
"""Kinds of evidence. Credited clicks are those that name the list they came from."""

_KINDS = 4
"""Each has two columns: one that fades quickly, and after all those, one that fades slowly."""

_QUICKER = 16
_LONG_CLICKS = 6.0
"""The slow columns weigh as at most this many clicks, so the quick ones can overrule them."""

_IN_USE = 0.1
"""A caller that sends impressions, or request ids, for this share is taken to send them."""

_USUAL_SHAPE, _USUAL_ARMS = 2.0, 5.0


class Arms:
    def __init__(self, half_life: float) -> None:
        self._counters = Counters.empty(1, [half_life / _QUICKER] * _KINDS + [half_life] * _KINDS)
        self._senders = Senders(_KINDS)
        self._choose_evidence()

    def add(self, kind: int, events: Iterable[tuple[str, int, int]]) -> None:
        """Count events given as (user id, item, time). A user's repeated impressions count once."""
        items, times, senders = [], [], self._senders
        for user_id, item, time in events:
            if kind != IMPRESSIONS or senders.is_first_view(user_id, item):
                senders.add(kind, user_id)
                items.append(item)
                times.append(time)
        self._add(kind, np.array(items, np.int64), np.array(times, np.int64), np.ones(len(items)))

    def add_logged(self, kind: int, events: Events) -> None:
        """The same for millions of events."""
        senders, user_ids = self._senders, events.user_ids
        if kind == IMPRESSIONS:
            firsts = map(
                senders.is_first_view, map(user_ids.__getitem__, events.users), events.items
            )
            events = events.take(np.fromiter(firsts, np.bool_, len(events)))
        for user in takewhile(lambda _: not senders.has_quorum(kind), events.users):
            senders.add(kind, user_ids[user])
        self._add(kind, events.items, events.times, np.ones(len(events)))

    def add_served(self, served: Served, share: float = 1.0) -> None:
        """`share` of the views were by the users whose clicks are counted."""
        items, views = np.array(served.items, np.int64), np.array(served.views, np.float64)
        self._add(SERVED, items, np.full(len(items), served.time), share * views)

    def posteriors(self, items: Ints, hints: Floats) -> tuple[Floats, Floats]:
        """A Gamma's shape and rate for each item's click rate, as a multiple of the usual one.

        `hints` are the multiples to expect before any evidence.
        """
        return _posteriors(self._counters, self._clicks, self._views, items, hints)

    def snapshot(self) -> State:
        return {**self._counters.snapshot(), **self._senders.snapshot()}

    def load(self, state: State) -> None:
        self._counters.load(state)
        self._senders.load(state)
        self._choose_evidence()

    def _add(self, kind: int, items: Ints, times: Ints, amounts: Floats) -> None:
        _count(self._counters, kind, items, times, amounts)
        self._choose_evidence()

    def _choose_evidence(self) -> None:
        totals = self._counters.totals[0, _KINDS:].tolist()
        has_quorum = self._senders.has_quorum
        credited = has_quorum(CREDITED) and totals[CREDITED] > _IN_USE * totals[CLICKS]
        impressed = has_quorum(IMPRESSIONS) and totals[IMPRESSIONS] > _IN_USE * totals[SERVED]
        self._clicks = CREDITED if credited else CLICKS
        self._views = IMPRESSIONS if impressed else SERVED
        self.attributed: bool = credited or impressed
        """Clicks and views are of the same lists. Otherwise a click may have come from anywhere."""


@compiled
def _count(counters: Counters, kind: int, items: Ints, times: Ints, amounts: Floats) -> None:
    keys, rows, totals, _, _, unit = counters
    stored = np.empty(len(unit))
    for at in range(len(items)):
        advance(counters, times[at], stored)
        row = claim(keys, rows, unit, 0, items[at])
        for column in (kind, kind + _KINDS):
            rows[row, column] += amounts[at] * stored[column]
            totals[0, column] += amounts[at] * stored[column]


@compiled
def _posteriors(
    counters: Counters, click_kind: int, view_kind: int, items: Ints, hints: Floats
) -> tuple[Floats, Floats]:
    keys, rows, unit = counters.keys, counters.rows, counters.unit
    clicks, views = np.zeros(len(items)), np.zeros(len(items))
    shapes, rates = np.zeros(len(items)), np.zeros(len(items))
    for at in range(len(items)):
        row = find(keys, 0, items[at])
        if row >= 0:
            shapes[at], rates[at] = _evidence(rows[row], unit, click_kind, view_kind)
            clicks[at], views[at] = _evidence(
                rows[row], unit, click_kind + _KINDS, view_kind + _KINDS
            )
    usual, shape = _prior(clicks, views)
    for at in range(len(items)):
        older_clicks, older_views = max(clicks[at] - shapes[at], 0), max(views[at] - rates[at], 0)
        kept = _LONG_CLICKS / max(older_clicks, _LONG_CLICKS)
        shapes[at] += shape + kept * older_clicks
        rates[at] = shape / hints[at] + (rates[at] + kept * older_views) * usual
    return shapes, rates


@compiled_in_place
def _evidence(
    row: Floats, unit: Floats, click_column: int, view_column: int
) -> tuple[float, float]:
    # A click may be logged before its view, but a flood of clicks without views proves nothing.
    views = row[view_column] / unit[view_column]
    # One click is left out, so that no single user can lift an item.
    clicks = min(max(row[click_column] / unit[click_column] - 1, 0.0), views + 1)
    return clicks, max(views, clicks)


@compiled_in_place
def _prior(clicks: Floats, views: Floats) -> tuple[float, float]:
    """The usual click rate and the Gamma shape of its spread, by the method of moments.

    Every arm with enough views counts alike, or the winners, which get most, would set the bar.
    """
    enough = (views.sum() + 20) / (clicks.sum() + 1)
    arms, usual = 1.0, 1 / enough
    for at in range(len(views)):
        arms += views[at] / (views[at] + enough)
        usual += clicks[at] / (views[at] + enough)
    usual /= arms
    arms, spread = _USUAL_ARMS, _USUAL_ARMS / _USUAL_SHAPE
    for at in range(len(views)):
        expected = views[at] * usual
        arms += (expected / (expected + _USUAL_SHAPE)) ** 2
        spread += ((clicks[at] - expected) ** 2 - clicks[at]) / (expected + _USUAL_SHAPE) ** 2
    return usual, 1 / min(max(spread / arms, 0.2), 2.0)
