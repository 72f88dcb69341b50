"""One user's past."""

import math
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from thawline.plugin.arrays import NO_ITEMS, Flags, Floats, Ints, compiled

WINDOW = 512
"""How many of a user's latest events a history holds."""

STRONG = 2.0
"""From this weight on, an event states an opinion, and so overrules an earlier dislike."""

_ITEM, _TIME, _WEIGHT, _RATING = range(4)
_LOOSE_SEEN = 64

Step = tuple[int, int, float, float, bool]
"""Item, time, weight, rating or NaN, and whether the event is an interaction."""


class History:
    """An immutable view of one user's events, oldest first.

    `items`, `times` and `weights` hold signs of interest only. An item that the user last
    disliked, rated low or returned is left out of them, and so is a rating that was replaced.
    """

    count: int
    """All the user's interactions, which is what routes go by."""

    def __init__(self, rows: Floats, count: int, seen: Ints, loose: tuple[int, ...] = ()) -> None:
        # One float table makes an append one copy; times in microseconds fit a float exactly.
        self._rows = rows
        self.count = count
        # Newly seen items wait in a tuple, so that an append never copies a huge seen set.
        self._seen = seen
        self._loose = loose

    @classmethod
    def of(cls, steps: Iterable[Step] = ()) -> "History":
        """Build a history from steps in time order."""
        table = np.array(list(steps), np.float64).reshape(-1, 5)
        interacted = table[table[:, 4] > 0, _ITEM].astype(np.int64)
        return cls(table[-WINDOW:, :4].copy(), len(interacted), np.unique(interacted))

    def add(self, step: Step) -> "History":
        """This history with one more event, placed by its time."""
        item, time, weight, rating, interaction = step
        rows = _inserted(self._rows, item, time, weight, rating)
        if not interaction:
            return History(rows, self.count, self._seen, self._loose)
        if "seen" in self.__dict__ or len(self._loose) >= _LOOSE_SEEN:
            return History(rows, self.count + 1, self.seen, (item,))
        return History(rows, self.count + 1, self._seen, (*self._loose, item))

    def discounted(self, latest: int, factor: float) -> "History":
        """This history with less weight on all but its latest signs of interest."""
        if (latest, factor) not in self._discounted:
            history, weights = History(self._rows, self.count, self.seen), self.weights.copy()
            weights[:-latest] *= factor
            history._signs = self.items, self.times, weights, self.disliked
            self._discounted[latest, factor] = history
        return self._discounted[latest, factor]

    @cached_property
    def seen(self) -> Ints:
        """Every item that the user ever interacted with, sorted."""
        return _united(self._seen, np.array(self._loose)) if self._loose else self._seen

    @property
    def items(self) -> Ints:
        return self._signs[0]

    @property
    def times(self) -> Ints:
        return self._signs[1]

    @property
    def weights(self) -> Floats:
        return self._signs[2]

    @property
    def disliked(self) -> Ints:
        """Items that the user's latest opinion is against, sorted."""
        return self._signs[3]

    @cached_property
    def ratings(self) -> dict[int, float]:
        """The latest rating of each rated item, low ones included."""
        rated = self._rows[~np.isnan(self._rows[:, _RATING])]
        return {int(item): rating for item, _, _, rating in rated.tolist()}

    @property
    def size(self) -> int:
        """Roughly the bytes that this takes once it has been read."""
        return 1_200 + 2 * self._rows.nbytes + self._seen.nbytes

    @cached_property
    def _discounted(self) -> dict[tuple[int, float], "History"]:
        """Kept, since plugins remember what they made of a history by its identity."""
        return {}

    @cached_property
    def _signs(self) -> tuple[Ints, Ints, Floats, Ints]:
        return _split(self._rows)


NO_HISTORY = History(np.empty((0, 4)), 0, NO_ITEMS)


@compiled
def judge(keys: Ints, weights: Floats, ratings: Floats) -> tuple[Flags, Flags]:
    """For events in time order: which are signs of interest, and which are standing dislikes.

    Events with equal keys are one user's on one item.
    """
    liked, against = weights > 0, np.zeros(len(keys), np.bool_)
    if liked.all() and np.isnan(ratings).all():
        return liked, against
    order = np.argsort(keys, kind="mergesort")
    end = len(order)
    while end > 0:
        start, verdict, rated = end, -1, False
        while start > 0 and keys[order[start - 1]] == keys[order[end - 1]]:
            start -= 1
            event = order[start]
            is_rating = not math.isnan(ratings[event])
            if is_rating and rated:
                liked[event] = False
            elif verdict < 0 and (is_rating or not 0 <= weights[event] < STRONG):
                verdict = event
            rated |= is_rating
        if verdict >= 0 and weights[verdict] < 0:
            against[verdict] = True
            for at in range(start, end):
                liked[order[at]] = False
        end = start
    return liked, against


@compiled
def _split(rows: Floats) -> tuple[Ints, Ints, Floats, Ints]:
    items, weights = rows[:, _ITEM].astype(np.int64), rows[:, _WEIGHT].copy()
    liked, against = judge(items, weights, rows[:, _RATING].copy())
    times = rows[:, _TIME].astype(np.int64)
    if liked.all():
        return items, times, weights, np.empty(0, np.int64)
    return items[liked], times[liked], weights[liked], _united(items[:0], items[against])


@compiled
def _inserted(rows: Floats, item: int, time: int, weight: float, rating: float) -> Floats:
    grown = np.empty((len(rows) + 1, 4))
    source, target = rows.ravel(), grown.ravel()
    for cell in range(len(source)):
        target[cell] = source[cell]
    at = len(rows)
    while at > 0 and rows[at - 1, _TIME] > time:
        for column in range(4):
            grown[at, column] = rows[at - 1, column]
        at -= 1
    grown[at, _ITEM], grown[at, _TIME] = item, time
    grown[at, _WEIGHT], grown[at, _RATING] = weight, rating
    return grown[-WINDOW:]


@compiled
def _united(ordered: Ints, few: Ints) -> Ints:
    """The sorted union of a sorted set and a few more items."""
    few = few[np.argsort(few, kind="mergesort")]
    union = np.empty(len(ordered) + len(few), np.int64)
    left = right = size = 0
    while left < len(ordered) or right < len(few):
        if right == len(few) or (left < len(ordered) and ordered[left] <= few[right]):
            item = ordered[left]
            left += 1
        else:
            item = few[right]
            right += 1
        if size == 0 or union[size - 1] != item:
            union[size] = item
            size += 1
    return union[:size]
