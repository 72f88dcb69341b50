"""One user's past."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.domain.event_types import ORDERING, action, type_of
from thawline.domain.records import RATING
from thawline.plugin.arrays import (
    NO_ITEMS,
    Flags,
    Floats,
    Ints,
    compiled,
    compiled_in_place,
    read_only,
)

WINDOW = 512
"""How many of a user's latest events a history holds."""

OLDER_PURCHASES = 4_096
"""How many purchases, cancellations and returns from before that window are kept one by one."""

STRONG = 2.0
"""From this weight on, an event states an opinion, and so overrules an earlier dislike."""

_COLUMNS = 5
_ITEM, _TIME, _WEIGHT, _VALUE, _ACTION = range(_COLUMNS)
_NO_ROWS = np.empty((0, _COLUMNS))
_RATING = action(RATING)
_ORDERING = [action(name) for name in ORDERING]
_LOOSE_SEEN = 16
_NOTHING = read_only(NO_ITEMS)
_ALL, _NONE = read_only(np.ones(WINDOW, np.bool_)), read_only(np.zeros(WINDOW, np.bool_))
_ACTION_BITS = 34  # a custom type's code is a 32-bit checksum, and a little more

Step = tuple[int, int, float, float, int]
"""Item, time, weight, value or NaN, and the type's `action`: 1 or more for an interaction.

An event of weight 0 and action -n undoes the earlier events of action n on its item.
"""


class PastEvents(NamedTuple):
    """Some of one user's events as aligned columns, oldest first."""

    items: Ints
    times: Ints
    weights: Floats
    values: Floats
    """NaN where an event has none."""


class _Older(NamedTuple):
    """The events that have left the window. A repeated one need only be kept once."""

    compacted: Floats = _NO_ROWS
    pending: Floats = _NO_ROWS
    """Apart from the rest, so that an append never copies a huge table."""

    def plus(self, rows: Floats) -> "_Older":
        pending = np.concatenate((self.pending, rows))
        if len(pending) <= WINDOW:
            return _Older(self.compacted, pending)
        rows = _by_time(np.concatenate((self.compacted, pending)))
        items, actions = rows[:, _ITEM].astype(np.int64), rows[:, _ACTION].astype(np.int64)
        _, from_end = np.unique(((items << _ACTION_BITS) + actions)[::-1], return_index=True)
        kept = np.zeros(len(rows), np.bool_)
        kept[-1 - from_end] = True
        kept[np.flatnonzero(_is_among(rows[:, _ACTION], _ORDERING))[-OLDER_PURCHASES:]] = True
        return _Older(rows.compress(kept, axis=0))


class History:
    """An immutable view of one user's events, oldest first.

    `items`, `times`, `weights` and `types` hold signs of interest only. An item that the user last
    disliked, rated low or returned is left out, and so is what was undone or replaced.
    Events with the same time have no order: they stand by item number, however they arrived.
    """

    count: int
    """The user's interactions, except those of weight 0. Routes go by it."""

    def __init__(
        self, rows: Floats, older: _Older, count: int, seen: Ints, loose: tuple[int, ...] = ()
    ) -> None:
        # One float table makes an append one copy; times in microseconds fit a float exactly.
        self._rows = rows
        # A few days of browsing fill the window, and what was bought or watched must outlast it.
        self._older = older
        self.count = count
        # Newly seen items wait in a tuple, so that an append never copies a huge seen set.
        self._seen = seen
        self._loose = loose
        self._last_answer = -1, False

    @classmethod
    def of(cls, steps: Iterable[Step] = ()) -> "History":
        return NO_HISTORY.extended(list(steps))

    def extended(self, steps: Sequence[Step] | Floats) -> "History":
        """This history with many more events, each placed by its time. An array is fastest."""
        table = np.asarray(steps, np.float64).reshape(-1, _COLUMNS)
        interacted = table[:, _ACTION] > 0
        count = self.count + int(np.count_nonzero(table[interacted, _WEIGHT]))
        seen = _united(self.seen, np.sort(table[interacted, _ITEM].astype(np.int64)))
        rows, older = np.concatenate((self._rows, table)), self._older
        order = _in_order(rows)
        if len(rows) > WINDOW:
            older = older.plus(rows[order[:-WINDOW]])
        return History(rows[order[-WINDOW:]], older, count, read_only(seen))

    def add(self, step: Step) -> "History":
        """This history with one more event, placed by its time."""
        item, time, weight, value, code = step
        rows, older = _inserted(self._rows, item, time, weight, value, int(code)), self._older
        if len(rows) > WINDOW:
            rows, older = rows[1:], older.plus(rows[:1])
        if code <= 0:
            return History(rows, older, self.count, self._seen, self._loose)
        count = self.count + 1 if weight else self.count
        if "seen" in self.__dict__ or len(self._loose) >= _LOOSE_SEEN:
            return History(rows, older, count, self.seen, (item,))
        return History(rows, older, count, self._seen, (*self._loose, item))

    def discounted(self, latest: int, factor: float) -> "History":
        """This history with less weight on all but its latest signs of interest."""
        if (latest, factor) not in self._discounted:
            history = History(self._rows, self._older, self.count, self.seen)
            weights = self.weights.copy()
            weights[:-latest] *= factor
            history._signs = self.items, self.times, read_only(weights), *self._signs[3:]
            self._discounted[latest, factor] = history
        return self._discounted[latest, factor]

    @cached_property
    def seen(self) -> Ints:
        """Every item that the user ever interacted with, sorted."""
        if not self._loose:
            return self._seen
        return read_only(_united(self._seen, np.array(sorted(self._loose))))

    def has_seen(self, item: int) -> bool:
        """`item in seen`, without building `seen`."""
        asked, answer = self._last_answer
        if asked != item:  # each plugin that learns from an event asks about its item
            answer = _holds(self._seen, int(item)) or item in self._loose
            self._last_answer = item, answer
        return answer

    @property
    def items(self) -> Ints:
        return self._signs[0]

    @property
    def times(self) -> Ints:
        return self._signs[1]

    @property
    def weights(self) -> Floats:
        return self._signs[2]

    @cached_property
    def types(self) -> NDArray[np.str_]:
        """Standard names, so that `types == "purchase"` covers the synonyms."""
        codes, each = np.unique(self._rows[self._signs[5], _ACTION], return_inverse=True)
        return read_only(np.array([type_of(int(code)) for code in codes], np.str_)[each])

    def events(self, *types: str) -> PastEvents:
        """The events of these types, or of all, that were not undone, whatever their weight.

        A type covers its synonyms. They reach back to the user's first event, but before the window
        only the latest of a type on an item is sure to be there, and `OLDER_PURCHASES` purchases.
        """
        codes = [action(name) for name in types]
        rows = self._all_rows([*codes, *(-code for code in codes)])  # with their undoings
        items, weights = rows[:, _ITEM].astype(np.int64), rows[:, _WEIGHT].copy()
        wanted = ~undone(items, weights, rows[:, _ACTION].copy())
        if types:
            wanted &= _is_among(rows[:, _ACTION], codes)
        items, times, weights, values, _ = rows[wanted].T.copy()
        return PastEvents(items.astype(np.int64), times.astype(np.int64), weights, values)

    @property
    def disliked(self) -> Ints:
        """Items that the user's latest opinion is against, sorted."""
        return self._signs[3]

    @cached_property
    def ever_disliked(self) -> Ints:
        """`disliked`, with the opinions from before the window that still stand."""
        if not any((table[:, _WEIGHT] < 0).any() for table in self._older if len(table)):
            return self.disliked
        return read_only(_split(self._all_rows())[3])

    @cached_property
    def refusals(self) -> tuple[Ints, Ints, Floats]:
        """The events behind `disliked`, oldest first, less returns: items, times and ratings."""
        rows = self._rows[self._signs[4] & (self._rows[:, _ACTION] != 0)]
        items, times = rows[:, _ITEM].astype(np.int64), rows[:, _TIME].astype(np.int64)
        ratings = np.where(rows[:, _ACTION] == _RATING, rows[:, _VALUE], np.nan)
        return read_only(items), read_only(times), read_only(ratings)

    @cached_property
    def ratings(self) -> dict[int, float]:
        """The latest rating of each rated item, low ones included."""
        items, _, _, values = self.events(RATING)
        rated = ~np.isnan(values)
        return dict(zip(items[rated].tolist(), values[rated].tolist(), strict=True))

    @property
    def size(self) -> int:
        """Roughly the bytes that this takes once it has been read."""
        older = self._older.compacted.nbytes + self._older.pending.nbytes
        return 1_200 + 2 * self._rows.nbytes + older + self._seen.nbytes

    @cached_property
    def _discounted(self) -> dict[tuple[int, float], "History"]:
        """Kept, since plugins remember what they made of a history by its identity."""
        return {}

    def _all_rows(self, actions: Sequence[int] = ()) -> Floats:
        """In time order, and only those with these actions if any are given."""
        rows = np.concatenate((*self._older, self._rows))
        return _by_time(rows[_is_among(rows[:, _ACTION], actions)] if actions else rows)

    @cached_property
    def _signs(self) -> tuple[Ints, Ints, Floats, Ints, Flags, Flags]:
        # Learning reads this for each event, and the arrays' number is most of what it costs.
        if (columns := _columns_if_plain(self._rows)) is not None:
            columns.setflags(write=False)
            weights, size = columns[_WEIGHT].view(np.float64), len(self._rows)
            return columns[_ITEM], columns[_TIME], weights, _NOTHING, _NONE[:size], _ALL[:size]
        items, times, weights, disliked, against, liked = _split(self._rows)
        signs = read_only(items), read_only(times), read_only(weights)
        return *signs, read_only(disliked), against, liked


NO_HISTORY = History(_NO_ROWS, _Older(), 0, _NOTHING)


def _in_order(rows: Floats) -> Ints:
    return np.lexsort((rows[:, _ITEM], rows[:, _TIME]))


def _is_among(actions: Floats, codes: Sequence[int]) -> Flags:
    """Several times quicker than `np.isin` at these sizes."""
    found: Flags = (actions == np.array(codes)[:, None]).any(axis=0)
    return found


def _by_time(rows: Floats) -> Floats:
    return rows.take(_in_order(rows), axis=0)


@compiled
def undone(keys: Ints, weights: Floats, actions: Floats) -> Flags:
    """For events in time order: which ones a later event with the same key undoes."""
    found = np.zeros(len(keys), np.bool_)
    if not (actions < 0).any():
        return found
    key, undoings = -1, 0  # a bit for each action
    for event in np.argsort(keys, kind="mergesort")[::-1]:
        if keys[event] != key:
            key, undoings = keys[event], 0
        code = int(actions[event])
        if code < 0 and weights[event] == 0:
            undoings |= 1 << -code
        found[event] = 0 < code < 64 and (undoings >> code) & 1
    return found


@compiled
def judge(keys: Ints, weights: Floats, ratings: Floats, actions: Floats) -> tuple[Flags, Flags]:
    """For events in time order: which are signs of interest, and which are standing dislikes.

    Events with equal keys are one user's on one item.
    """
    liked, against = weights > 0, np.zeros(len(keys), np.bool_)
    if liked.all() and np.isnan(ratings).all():
        return liked, against
    cancelled = undone(keys, weights, actions)
    order = np.argsort(keys, kind="mergesort")
    end = len(order)
    while end > 0:
        start, verdict, rated = end, -1, False
        while start > 0 and keys[order[start - 1]] == keys[order[end - 1]]:
            start -= 1
            event = order[start]
            is_rating = not math.isnan(ratings[event])
            if cancelled[event] or (is_rating and rated):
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
def _columns_if_plain(rows: Floats) -> Ints | None:
    """Items, times and the bits of weights, unless some event needs `judge`."""
    columns = np.empty((3, len(rows)), np.int64)
    weights = columns[_WEIGHT].view(np.float64)
    for at in range(len(rows)):
        if rows[at, _WEIGHT] <= 0 or rows[at, _ACTION] == _RATING:
            return None
        columns[_ITEM, at], columns[_TIME, at] = rows[at, _ITEM], rows[at, _TIME]
        weights[at] = rows[at, _WEIGHT]
    return columns


@compiled_in_place
def _holds(ordered: Ints, item: int) -> bool:
    at = np.searchsorted(ordered, item)
    return bool(at < len(ordered) and ordered[at] == item)


@compiled
def _split(rows: Floats) -> tuple[Ints, Ints, Floats, Ints, Flags, Flags]:
    items, weights = rows[:, _ITEM].astype(np.int64), rows[:, _WEIGHT].copy()
    ratings = np.where(rows[:, _ACTION] == _RATING, rows[:, _VALUE], np.nan)
    liked, against = judge(items, weights, ratings, rows[:, _ACTION].copy())
    times = rows[:, _TIME].astype(np.int64)
    if liked.all():
        return items, times, weights, np.empty(0, np.int64), against, liked
    disliked = items[against]
    disliked = disliked[np.argsort(disliked, kind="mergesort")]
    return items[liked], times[liked], weights[liked], _united(items[:0], disliked), against, liked


@compiled
def _inserted(rows: Floats, item: int, time: int, weight: float, value: float, code: int) -> Floats:
    grown = np.empty((len(rows) + 1, _COLUMNS))
    source, target = rows.ravel(), grown.ravel()
    for cell in range(len(source)):
        target[cell] = source[cell]
    at = len(rows)
    while at > 0 and (rows[at - 1, _TIME], rows[at - 1, _ITEM]) > (time, item):
        for column in range(_COLUMNS):
            grown[at, column] = rows[at - 1, column]
        at -= 1
    grown[at, _ITEM], grown[at, _TIME] = item, time
    grown[at, _WEIGHT], grown[at, _VALUE], grown[at, _ACTION] = weight, value, code
    return grown


@compiled
def _united(ordered: Ints, few: Ints) -> Ints:
    """The sorted union of two sorted arrays, without repeats."""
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
