"""Exponentially decayed counts by group and item, in a hash table of fixed size.

It uses forward decay (Cormode et al., 2009): an amount is stored scaled up by the time since a
landmark, so nothing has to be decayed as the clock moves, and events give the same counts in any
order. Use `Counters.add` and `get` from Python, or `advance`, `claim` and `find` from a kernel.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.domain.model import State
from thawline.plugin.arrays import Floats, Ints, compiled, compiled_in_place

_CAPACITY = 1 << 18
_PROBES = 8
_MAX_DOUBLINGS = 500
_LANDMARK, _CLOCK = range(2)


class Counters(NamedTuple):
    keys: Ints
    """The group and item of each row; 0 where it is free."""
    rows: Floats
    totals: Floats
    """By group."""
    half_lives: Floats
    """By column, in microseconds."""
    times: Ints
    unit: Floats
    """By column: how an amount of 1 at the newest time is stored."""

    @classmethod
    def empty(cls, groups: int, half_lives: Sequence[float]) -> "Counters":
        """Half-lives are in microseconds, shortest first. An infinite one never decays."""
        columns = len(half_lives)
        return cls(
            np.zeros(_CAPACITY, np.int64),
            np.zeros((_CAPACITY, columns)),
            np.zeros((groups, columns)),
            np.array(half_lives, np.float64),
            np.zeros(2, np.int64),
            np.ones(columns),
        )

    def add(self, items: Ints, times: Ints, amounts: Floats, group: int = 0) -> None:
        """Count each amount at its time, at every half-life."""
        if not (len(items) == len(times) == len(amounts) and 0 <= group < len(self.totals)):
            raise ValueError("`add` needs arrays of one length, and a group that exists")
        _add(self, group, items, times, amounts)

    def get(self, items: Ints, group: int = 0) -> Floats:
        """Items × half-lives: the counts as of the newest time that was added."""
        rows = np.array([find(self.keys, group, item) for item in items.tolist()], np.int64)
        counts: Floats = self.rows[rows] / self.unit * (rows >= 0)[:, None]
        return counts

    def items(self, group: int) -> Ints:
        keys: Ints = self.keys[self.keys >> 32 == group + 1]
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
def find(keys: Ints, group: int, item: int) -> int:
    """The row of an item in a group, or -1."""
    key = _key(group, item)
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
    if time - times[_LANDMARK] > _MAX_DOUBLINGS * half_lives[0]:
        for column in range(len(unit)):
            stored[column] = np.exp2((times[_LANDMARK] - time) / half_lives[column])
        for row in range(len(keys)):
            for column in range(len(unit) if keys[row] else 0):
                rows[row, column] *= stored[column]
        for group in range(len(totals)):
            for column in range(len(unit)):
                totals[group, column] *= stored[column]
        times[_LANDMARK] = time
    times[_CLOCK] = max(times[_CLOCK], time)
    for column in range(len(unit)):
        stored[column] = np.exp2((time - times[_LANDMARK]) / half_lives[column])
        if time == times[_CLOCK]:
            unit[column] = stored[column]


@compiled_in_place
def claim(keys: Ints, rows: Floats, unit: Floats, group: int, item: int) -> int:
    """The row of an item in a group. In a full table it takes that of a weak neighbour."""
    key = _key(group, item)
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


@compiled
def _add(counters: Counters, group: int, items: Ints, times: Ints, amounts: Floats) -> None:
    stored = np.empty(len(counters.unit))
    for at in range(len(items)):
        advance(counters, times[at], stored)
        row = claim(counters.keys, counters.rows, counters.unit, group, items[at])
        for column in range(len(stored)):
            counters.rows[row, column] += amounts[at] * stored[column]
            counters.totals[group, column] += amounts[at] * stored[column]


@compiled_in_place
def _key(group: int, item: int) -> int:
    return (group + 1) << 32 | item


@compiled_in_place
def _probe(key: int, probe: int) -> int:
    return ((key * 0x5851F42D4C957F2D >> 40) + probe) & (_CAPACITY - 1)
