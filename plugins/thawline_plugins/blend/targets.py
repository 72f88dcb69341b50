"""What a network is taught to predict: the next choice, or all that the user went on to choose."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Events, Example, Floats, Ints, Query, Vectors

_PER_USER, _EVIDENCE_PER_USER = 20, 5
"""One user's requests share their later choices, so they are worth no more than a few."""
_MAX_REQUESTS = 4_000
_MAX_VALUE_QUANTILE = 0.99


class Target(NamedTuple):
    """A request, and what its list should have held."""

    query: Query
    items: Ints
    """Among the query's candidates, sorted."""
    gains: Floats
    weight: float = 1.0

    @property
    def labels(self) -> Vectors:
        """Each candidate's share of the gains."""
        labels = np.zeros(len(self.query.table.items), np.float32)
        labels[self.query.table.items.searchsorted(self.items)] = self.gains / self.gains.sum()
        return labels

    def asked(self, query: Query) -> "Target":
        """The same for a query with other candidates."""
        candidates = query.table.items
        if not len(candidates):
            return Target(query, self.items[:0], self.gains[:0])
        found = candidates[candidates[:-1].searchsorted(self.items)] == self.items
        return Target(query, self.items[found], self.gains[found], self.weight)


def next_choices(examples: Sequence[Example]) -> list[Target]:
    usable = (each for each in examples if each.item in each.query.table.items)
    return [Target(each.query, np.array([each.item]), np.ones(1)) for each in usable]


def later_likes(examples: Sequence[Example]) -> list[Target]:
    return _later(examples, lambda later: later.weights)


def later_purchases(examples: Sequence[Example]) -> list[Target]:
    return _later(examples, lambda later: later.of_type("purchase").astype(np.float64))


def later_value(examples: Sequence[Example], events: Events) -> list[Target]:
    """Purchases by what was paid. One without a value counts as a typical one."""
    paid = events.values[events.of_type("purchase") & (events.values > 0)]
    typical, most = np.quantile(paid, [0.5, _MAX_VALUE_QUANTILE]) if len(paid) else (1.0, 1.0)

    def value(later: Events) -> Floats:
        values = np.nan_to_num(later.values, nan=typical).clip(0, most)
        return np.where(later.of_type("purchase"), values, 0)

    targets = _later(examples, value)
    # Labels are shares, so it is the weight that tells a large purchase from a small one.
    worth = np.array([each.gains.mean() for each in targets])
    pairs = zip(targets, worth / (worth.mean() if targets else 1), strict=True)
    return [each._replace(weight=each.weight * factor) for each, factor in pairs]


def _later(examples: Sequence[Example], gains_of: Callable[[Events], Floats]) -> list[Target]:
    by_user: defaultdict[str, list[Example]] = defaultdict(list)
    for example in examples:
        by_user[example.query.user_id].append(example)
    targets, per_user = [], min(_PER_USER, math.ceil(_MAX_REQUESTS / max(len(by_user), 1)))
    for own in by_user.values():
        sampled = (_target(each, gains_of) for each in own[:: math.ceil(len(own) / per_user)])
        found = [each for each in sampled if each and len(each.items)]
        targets += [each._replace(weight=min(_EVIDENCE_PER_USER / len(found), 1)) for each in found]
    return targets


def _target(example: Example, gains_of: Callable[[Events], Floats]) -> Target | None:
    """An item gains by its strongest event."""
    if example.later is None:
        return None
    items, each = np.unique(example.later.items, return_inverse=True)
    gains = np.zeros(len(items))
    np.maximum.at(gains, each, gains_of(example.later))
    return Target(example.query, items[gains > 0], gains[gains > 0]).asked(example.query)
