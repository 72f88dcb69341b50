"""A hash table of integers in two arrays, at a fifth of a dict's size."""

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Ints, compiled, compiled_in_place
from thawline.plugin.arrays import inlined

Slots = tuple[Ints, NDArray[np.int32]]
"""Keys and their values, by linear probing. A slot with the value 0 is free."""


class IntMap:
    """Keys are hashes already, and values are not 0. Kernels fill it, by `slot`."""

    def __init__(self) -> None:
        self.slots = slots_for(0)
        self.size = 0
        """How many slots are taken, which those who fill it keep right."""

    def get(self, key: int) -> int:
        """0 for an unknown key."""
        return _get(self.slots, key)

    def reserve(self, more: int) -> Slots:
        if 5 * (self.size + more) >= 4 * len(self.slots[0]):
            grown = slots_for(self.size + more)
            _rehash(self.slots, grown)
            self.slots = grown
        return self.slots


@inlined
def slot(slots: Slots, key: int) -> int:
    """Where the key is, or else belongs."""
    keys, values = slots
    at = key % len(keys)
    while values[at] and keys[at] != key:
        at = at + 1 if at + 1 < len(keys) else 0
    return at


@compiled
def slots_for(keys: int) -> Slots:
    """An empty table with room for so many."""
    return np.zeros(keys * 7 // 4 + 2, np.int64), np.zeros(keys * 7 // 4 + 2, np.int32)


@compiled_in_place
def _get(slots: Slots, key: int) -> int:
    return int(slots[1][slot(slots, key)])


@compiled_in_place
def _rehash(old: Slots, new: Slots) -> None:
    for at, key in enumerate(old[0]):
        if old[1][at]:
            to = slot(new, key)
            new[0][to], new[1][to] = key, old[1][at]
