"""Counts that fade, by board and item, in a table of fixed size.

An amount is stored grown by the time since a landmark, so nothing has to be decayed as the clock
moves, and events give the same counts in any order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Floats, Ints, State, compiled_in_place

_CAPACITY = 1 << 18
_PROBES = 8
_MOST_DOUBLINGS = 500
_LANDMARK, _CLOCK = range(2)


class Counters(NamedTuple):
    keys: Ints
    """The board and item of each row; 0 where it is free."""
    rows: Floats
    totals: Floats
    """By board."""
    half_lives: Floats
    """By column, in microseconds."""
    times: Ints
    unit: Floats
    """By column: how an amount of 1 at the newest time is stored."""

    @classmethod
    def empty(cls, boards: int, half_lives: Sequence[float]) -> "Counters":
        columns = len(half_lives)
        return cls(
            np.zeros(_CAPACITY, np.int64),
            np.zeros((_CAPACITY, columns)),
            np.zeros((boards, columns)),
            np.array(half_lives, np.float64),
            np.zeros(2, np.int64),
            np.ones(columns),
        )

    def items(self, board: int) -> Ints:
        keys: Ints = self.keys[self.keys >> 32 == board + 1]
        return keys & 0xFFFFFFFF

    def snapshot(self, prefix: str = "") -> State:
        used = np.flatnonzero(self.keys)
        state = {"used": used, "keys": self.keys[used], "rows": self.rows[used]}
        state |= {name: getattr(self, name).copy() for name in ("totals", "times", "unit")}
        return {prefix + name: array for name, array in state.items()}

    def load(self, state: State, prefix: str = "") -> None:
        for name in ("keys", "rows"):
            getattr(self, name)[state[f"{prefix}used"]] = state[prefix + name]
        for name in ("totals", "times", "unit"):
            getattr(self, name)[:] = state[prefix + name]


@compiled_in_place
def find(keys: Ints, board: int, item: int) -> int:
    """The row of an item on a board, or -1."""
    key = _key(board, item)
    for probe in range(_PROBES):
        row = _probe(key, probe)
        if keys[row] == key:
            return row
        if keys[row] == 0:
            break
    return -1


@compiled_in_place
def advance(counters: Counters, time: int, stored: Floats) -> None:
    """Move the clock on to `time`, if that is later, and write how 1 at `time` is stored."""
    keys, rows, totals, half_lives, times, unit = counters
    if time - times[_LANDMARK] > _MOST_DOUBLINGS * half_lives[0]:
        for column in range(len(unit)):
            stored[column] = np.exp2((times[_LANDMARK] - time) / half_lives[column])
        for row in range(len(keys)):
            for column in range(len(unit) if keys[row] else 0):
                rows[row, column] *= stored[column]
        for board in range(len(totals)):
            for column in range(len(unit)):
                totals[board, column] *= stored[column]
        times[_LANDMARK] = time
    times[_CLOCK] = max(times[_CLOCK], time)
    for column in range(len(unit)):
        stored[column] = np.exp2((time - times[_LANDMARK]) / half_lives[column])
        if time == times[_CLOCK]:
            unit[column] = stored[column]


@compiled_in_place
def claim(keys: Ints, rows: Floats, unit: Floats, board: int, item: int) -> int:
    """The row of an item on a board. In a full table it takes that of a weak neighbour."""
    key = _key(board, item)
    for probe in range(_PROBES):
        row = _probe(key, probe)
        if keys[row] == key or keys[row] == 0:
            keys[row] = key
            return row
    weakest, least = 0, np.inf
    for probe in range(_PROBES):
        row, strength = _probe(key, probe), 0.0
        for column in range(len(unit)):
            strength += rows[row, column] / unit[column]
        if strength < least:
            weakest, least = row, strength
    keys[weakest] = key
    for column in range(len(unit)):
        rows[weakest, column] = 0.0
    return weakest


@compiled_in_place
def _key(board: int, item: int) -> int:
    return (board + 1) << 32 | item


@compiled_in_place
def _probe(key: int, probe: int) -> int:
    return ((key * 0x5851F42D4C957F2D >> 40) + probe) & (_CAPACITY - 1)
