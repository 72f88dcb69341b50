"""Leaderboards: decayed counts for everyone and for groups of users, with a pool of top items.

An item's newest vote stays pending until another user votes for the item. So no count holds the
latest thing that any one user did, and one user alone moves neither a count nor the clock.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Counters, Flags, Floats, Ints, State, compiled, compiled_in_place
from thawline.plugin.counters import advance, claim, find
from thawline_plugins.shared.cutoff import cutoff

EVERYONE, NO_BOARD = 0, -1

POOL = 2_048

PRIOR_VOTES = 5.0
"""Added to each total, so that a count with few votes behind it has little say.

In a group's total they are spread as everyone's votes are, so a thin group backs off.
"""

SIZE, UNSORTED = range(2)
"""Columns of `Leaderboards.sizes`. Items counted since a pool's last sort stand at its front."""

_AMOUNT, _TIME, _USER = range(3)
_MAX_UNSORTED = 96


class Votes(NamedTuple):
    """Events as columns. `users` are tags, and each event has a row of `boards`."""

    users: Ints
    items: Ints
    times: Ints
    amounts: Floats
    boards: Ints

    def between(self, start: int, end: int | None = None) -> "Votes":
        return Votes(*(column[start:end] for column in self))  # type: ignore[arg-type]


class Leaderboards(NamedTuple):
    counters: Counters
    pending: Floats
    """By row of the counters: the amount and time of the newest vote, and who voted last."""
    most_pending: float
    """What a run of votes by one user can add up to."""
    peaks: Floats
    """By board: the highest count that never fades."""
    pools: Ints
    sizes: Ints
    marks: Flags
    """Scratch space, by row of the counters."""

    @classmethod
    def empty(
        cls, count: int, half_lives: Sequence[float], most_pending: float = np.inf
    ) -> "Leaderboards":
        counters = Counters.empty(count, half_lives)
        pending, marks = np.zeros((len(counters.keys), 3)), np.zeros(len(counters.keys), np.bool_)
        pools, sizes = np.zeros((count, POOL), np.int64), np.zeros((count, 2), np.int64)
        return cls(counters, pending, most_pending, np.ones(count), pools, sizes, marks)

    @property
    def counted(self) -> float:
        """Everyone's votes of all time."""
        return self.counters.totals.item(EVERYONE, -1)

    def record(self, votes: Votes) -> None:
        _count(self.counters, self.pending, self.most_pending, self.peaks, *votes)

    def add(self, votes: Votes, weights: Floats, padding: float) -> None:
        """Count votes, and keep the pools up to date."""
        while due := _enter(self.pools, self.sizes, votes.items, votes.boards):
            self.record(votes.between(0, due))
            for board in np.flatnonzero(self.sizes[:, UNSORTED] >= _MAX_UNSORTED).tolist():
                self._sort(board, self.pools[board, : self.sizes[board, SIZE]], weights, padding)
            votes = votes.between(due)
        self.record(votes)

    def fill_pools(self, weights: Floats, padding: float) -> None:
        for board in range(len(self.pools)):
            self._sort(board, self.counters.items(board), weights, padding)

    def factors(self, boards: Ints, weights: Floats, padding: float = 0.0) -> Floats:
        """The factors that make `mixed` a weighted mean of shares, and so a probability.

        With `padding`, one vote's share is at most that of the all-time leader over `padding`.
        """
        return _factors(self.counters, self.peaks, boards, weights, padding)

    def pooled(self, boards: Ints, depth: int) -> Ints:
        return _pooled(self.counters.keys, self.marks, self.pools, self.sizes, boards, depth)

    def pending_amounts(self, items: Ints) -> Floats:
        """On everyone's board; NaN for an item with no vote."""
        rows = np.array([find(self.counters.keys, EVERYONE, item) for item in items.tolist()], int)
        return np.where(rows >= 0, self.pending[rows, _AMOUNT], np.nan)

    def snapshot(self, prefix: str = "") -> State:
        own = {
            "pending": self.pending[self.counters.keys != 0],
            "pools": self.pools[:, : self.sizes[:, SIZE].max()].copy(),
            "sizes": self.sizes.copy(),
        }
        return {**self.counters.snapshot(prefix), **{prefix + name: own[name] for name in own}}

    def load(self, state: State, prefix: str = "") -> None:
        self.counters.load(state, prefix)
        self.pending[self.counters.keys != 0] = state[f"{prefix}pending"]
        boards = (state[f"{prefix}keys"] >> 32) - 1
        np.maximum.at(self.peaks, boards, state[f"{prefix}rows"][:, -1])
        pools = state[f"{prefix}pools"]
        self.pools[:, : pools.shape[1]], self.sizes[:] = pools, state[f"{prefix}sizes"]

    def _sort(self, board: int, items: Ints, weights: Floats, padding: float) -> None:
        boards = np.array([board])
        scores = mixed(self.counters, boards, self.factors(boards, weights, padding), items)
        best = items[np.argsort(-scores, kind="stable")[:POOL]]
        self.pools[board, : len(best)], self.sizes[board] = best, (len(best), 0)


@compiled
def _count(
    counters: Counters,
    pending: Floats,
    most_pending: float,
    peaks: Floats,
    users: Ints,
    items: Ints,
    times: Ints,
    amounts: Floats,
    boards: Ints,
) -> None:
    keys, rows, totals, _, _, unit = counters
    stored = np.empty(len(unit))
    for event in range(len(items)):
        for board in boards[event]:
            if board == NO_BOARD or amounts[event] <= 0:
                continue
            amount, time, row = amounts[event], float(times[event]), find(keys, board, items[event])
            if row < 0:
                row = claim(keys, rows, unit, board, items[event])
                pending[row, _AMOUNT], pending[row, _TIME] = amount, time
            elif pending[row, _USER] == users[event]:
                pending[row, _AMOUNT] = min(pending[row, _AMOUNT] + amount, most_pending)
                pending[row, _TIME] = max(pending[row, _TIME], time)
            else:
                if time >= pending[row, _TIME]:
                    amount, pending[row, _AMOUNT] = pending[row, _AMOUNT], amount
                    time, pending[row, _TIME] = pending[row, _TIME], time
                advance(counters, int(time), stored)
                for column in range(len(unit)):
                    rows[row, column] += amount * stored[column]
                    totals[board, column] += amount * stored[column]
                peaks[board] = max(peaks[board], rows[row, -1])
            pending[row, _USER] = users[event]


@compiled_in_place
def _enter(pools: Ints, sizes: Ints, items: Ints, boards: Ints) -> int:
    """Enter votes' items in their pools until one is due to be sorted, and say how many, or 0."""
    for event in range(len(items)):
        due = False
        for board in boards[event]:
            if board != NO_BOARD:
                _move_to_front(pools[board], sizes[board], items[event])
                due |= sizes[board, UNSORTED] >= _MAX_UNSORTED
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
def _factors(
    counters: Counters, peaks: Floats, boards: Ints, weights: Floats, padding: float
) -> Floats:
    factors, mass = np.zeros(weights.shape), 0.0
    totals, unit, extra = counters.totals, counters.unit, np.zeros(len(boards))
    for slot, board in enumerate(boards):
        extra[slot] = padding * totals[board, -1] / peaks[board] if board != NO_BOARD else 0.0
    for column in range(len(unit)):
        for_everyone, prior = weights[0, column], PRIOR_VOTES * unit[column]
        for slot in range(1, len(boards)):
            total = totals[boards[slot], column] if boards[slot] != NO_BOARD else 0.0
            factors[slot, column] = weights[slot, column] / (
                total + prior + extra[slot] * unit[column]
            )
            for_everyone += factors[slot, column] * prior
            mass += factors[slot, column] * total
        total = totals[boards[0], column]
        factors[0, column] = for_everyone / (total + prior + extra[0] * unit[column])
        mass += factors[0, column] * total
    for slot in range(len(boards)):
        for column in range(len(unit)):
            factors[slot, column] /= max(mass, 1e-3)
    return factors


@compiled
def leaders(state: Leaderboards, boards: Ints, factors: Floats, wanted: int) -> tuple[Ints, Floats]:
    """About the best `wanted` items, and their scores, in no order."""
    items = _pooled(state.counters.keys, state.marks, state.pools, state.sizes, boards, wanted)
    scores = mixed(state.counters, boards, factors, items)
    for at in range(len(items)):
        scores[at] = scores[at] if scores[at] > 0 else 0.0
    threshold, size = max(cutoff(scores, wanted), 1e-300), 0
    for at in range(len(items)):
        items[size], scores[size] = items[at], scores[at]
        size += scores[at] >= threshold
    return items[:size], scores[:size]


@compiled
def _pooled(keys: Ints, marks: Flags, pools: Ints, sizes: Ints, boards: Ints, depth: int) -> Ints:
    """The union of the first `depth` sorted items of each board's pool, and the unsorted."""
    items, rows = np.empty((2, len(boards) * min(depth + _MAX_UNSORTED, POOL)), np.int64)
    size = 0
    for board in boards:
        if board != NO_BOARD:
            for item in pools[board, : min(sizes[board, UNSORTED] + depth, sizes[board, SIZE])]:
                items[size], rows[size] = item, find(keys, EVERYONE, item)
                is_new, marks[rows[size]] = not marks[rows[size]], True
                size += is_new
    for row in rows[:size]:
        marks[row] = False
    return items[:size]


@compiled_in_place
def _move_to_front(pool: Ints, sizes: Ints, item: int) -> None:
    at = 0
    while at < sizes[SIZE] and pool[at] != item:
        at += 1
    if at >= sizes[UNSORTED]:
        sizes[SIZE] = min(max(sizes[SIZE], at + 1), POOL)
        for place in range(min(at, POOL - 1), sizes[UNSORTED], -1):
            pool[place] = pool[place - 1]
        pool[sizes[UNSORTED]] = item
        sizes[UNSORTED] += 1
