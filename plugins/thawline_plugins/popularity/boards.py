"""Decayed counts for everyone and for groups of users.

Each group has a pool of its leading items.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import DAY, Floats, Ints, State, compiled, compiled_in_place
from thawline.plugin.counters import Counters, advance, claim, find
from thawline_plugins.shared.cutoff import cutoff

EVERYONE, NO_BOARD = 0, -1

POOL = 2_048

BORROWED = 5.0
"""Each group's board is padded with this many of everyone's events, so a thin one backs off."""

SIZE, UNSORTED = range(2)
"""Columns of `Boards.sizes`. Items counted since a pool's last sort stand at its front."""

_MOST_UNSORTED = 96
_REPEAT_TIME, _REPEAT_STEPS = DAY, 512
_SEEN_SLOTS = 1 << 11


class Tally(NamedTuple):
    """Events, as `count` takes them."""

    items: Ints
    times: Ints
    amounts: Floats
    boards: Ints

    def between(self, start: int, end: int | None = None) -> "Tally":
        return Tally(*(column[start:end] for column in self))  # type: ignore[arg-type]


class Boards(NamedTuple):
    counters: Counters
    pools: Ints
    sizes: Ints

    @classmethod
    def empty(cls, count: int, half_lives: Sequence[float]) -> "Boards":
        pools, sizes = np.zeros((count, POOL), np.int64), np.zeros((count, 2), np.int64)
        return cls(Counters.empty(count, half_lives), pools, sizes)

    def fill_pools(self, weights: Floats) -> None:
        for board in np.flatnonzero(self.counters.totals[:, -1]).tolist():
            self._sort(board, self.counters.items(board), weights)

    def add(self, tally: Tally, weights: Floats) -> None:
        """Count events, and keep the pools up to date."""
        while due := _note(self.pools, self.sizes, tally.items, tally.boards):
            count(self.counters, *tally.between(0, due))
            for board in np.flatnonzero(self.sizes[:, UNSORTED] >= _MOST_UNSORTED).tolist():
                self._sort(board, self.pools[board, : self.sizes[board, SIZE]], weights)
            tally = tally.between(due)
        count(self.counters, *tally)

    def snapshot(self) -> State:
        pools = self.pools[:, : self.sizes[:, SIZE].max()].copy()
        return {**self.counters.snapshot(), "pools": pools, "sizes": self.sizes.copy()}

    def load(self, state: State) -> None:
        self.counters.load(state)
        self.pools[:, : state["pools"].shape[1]], self.sizes[:] = state["pools"], state["sizes"]

    def _sort(self, board: int, items: Ints, weights: Floats) -> None:
        boards = np.array([board])
        scores = mixed(self.counters, boards, share_factors(self.counters, boards, weights), items)
        best = items[np.argsort(-scores, kind="stable")[:POOL]]
        self.pools[board, : len(best)], self.sizes[board] = best, (len(best), 0)


@compiled_in_place
def worth(items: Ints, times: Ints, weights: Floats, item: int, time: int, weight: float) -> float:
    """What an event adds, given its user's others: a day's events on an item count as the best."""
    counted = 0.0
    for step in range(max(len(items) - _REPEAT_STEPS, 0), len(items)):
        if items[step] == item and abs(time - times[step]) < _REPEAT_TIME:
            counted = max(counted, weights[step])
    return max(weight - counted, 0.0)


@compiled
def count(counters: Counters, items: Ints, times: Ints, amounts: Floats, boards: Ints) -> None:
    """Count each event on every board in its row of `boards`."""
    keys, rows, totals, _, _, unit = counters
    stored = np.empty(len(unit))
    for event in range(len(items)):
        advance(counters, times[event], stored)
        for board in boards[event]:
            if board != NO_BOARD and amounts[event] > 0:
                row = claim(keys, rows, unit, board, items[event])
                for column in range(len(unit)):
                    rows[row, column] += amounts[event] * stored[column]
                    totals[board, column] += amounts[event] * stored[column]


@compiled_in_place
def _note(pools: Ints, sizes: Ints, items: Ints, boards: Ints) -> int:
    """Enter events' items in their pools until one is due to be sorted, and say how many, or 0."""
    for event in range(len(items)):
        due = False
        for board in boards[event]:
            if board != NO_BOARD:
                _bring_forward(pools[board], sizes[board], items[event])
                due |= sizes[board, UNSORTED] >= _MOST_UNSORTED
        if due:
            return event + 1
    return 0


@compiled
def mixed(counters: Counters, boards: Ints, factors: Floats, items: Ints) -> Floats:
    """Each item's counts on `boards`, times a row of `factors` for each. NaN for none."""
    keys, rows, scores = counters.keys, counters.rows, np.empty(len(items))
    for at in range(len(items)):
        total = 0.0
        for slot in range(len(boards)):
            row = find(keys, boards[slot], items[at]) if boards[slot] != NO_BOARD else -1
            for column in range(rows.shape[1] if row >= 0 else 0):
                total += rows[row, column] * factors[slot, column]
        scores[at] = total if total > 0 else np.nan
    return scores


@compiled
def share_factors(counters: Counters, boards: Ints, weights: Floats) -> Floats:
    """The factors that make `mixed` a weighted mean of shares, and so a probability."""
    factors, mass = np.zeros(weights.shape), 0.0
    totals, unit = counters.totals, counters.unit
    for column in range(len(unit)):
        for_everyone = weights[0, column]
        for slot in range(1, len(boards)):
            total = totals[boards[slot], column] if boards[slot] != NO_BOARD else 0.0
            factors[slot, column] = weights[slot, column] / (total + BORROWED * unit[column])
            for_everyone += factors[slot, column] * BORROWED * unit[column]
            mass += factors[slot, column] * total
        factors[0, column] = for_everyone / (totals[boards[0], column] + unit[column])
        mass += factors[0, column] * totals[boards[0], column]
    for slot in range(len(boards)):
        for column in range(len(unit)):
            factors[slot, column] /= max(mass, 1e-3)
    return factors


@compiled
def pooled(state: Boards, boards: Ints, depth: int) -> Ints:
    """The first `depth` sorted items of each board's pool, and the unsorted. A few may repeat."""
    items, size = np.empty(len(boards) * min(depth + _MOST_UNSORTED, POOL), np.int64), 0
    last, pools, sizes = np.full(_SEEN_SLOTS, -1, np.int32), state.pools, state.sizes
    for board in boards:
        if board != NO_BOARD:
            for item in pools[board, : min(sizes[board, UNSORTED] + depth, sizes[board, SIZE])]:
                items[size] = item
                size += last[item & _SEEN_SLOTS - 1] != item
                last[item & _SEEN_SLOTS - 1] = item
    return items[:size]


@compiled
def leaders(state: Boards, boards: Ints, factors: Floats, wanted: int) -> tuple[Ints, Floats]:
    """About the best `wanted` items and their scores, in no order."""
    items = pooled(state, boards, wanted)
    scores = mixed(state.counters, boards, factors, items)
    for at in range(len(items)):
        scores[at] = scores[at] if scores[at] > 0 else 0.0
    bar, size = max(cutoff(scores, wanted), 1e-300), 0
    for at in range(len(items)):
        items[size], scores[size] = items[at], scores[at]
        size += scores[at] >= bar
    return items[:size], scores[:size]


@compiled_in_place
def _bring_forward(pool: Ints, sizes: Ints, item: int) -> None:
    at = 0
    while at < sizes[SIZE] and pool[at] != item:
        at += 1
    if at >= sizes[UNSORTED]:
        sizes[SIZE] = min(max(sizes[SIZE], at + 1), POOL)
        for place in range(min(at, POOL - 1), sizes[UNSORTED], -1):
            pool[place] = pool[place - 1]
        pool[sizes[UNSORTED]] = item
        sizes[UNSORTED] += 1
