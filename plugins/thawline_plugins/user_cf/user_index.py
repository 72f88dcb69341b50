"""The latest items of the most recently active users, and the latest users of each item."""

import hashlib
from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Ints, State, compiled

Cells = NDArray[np.int32]

NONE = -1
READERS = 32
BUCKETS = 2**18
"""Past this many, items share lists of users. That costs some recall and nothing else."""


class UserIndex:
    def __init__(self, capacity: int, length: int) -> None:
        self._capacity = capacity
        self._rows: OrderedDict[int, int] = OrderedDict()
        """From a hash of the user's id to their row, least recently active first."""
        self._free: list[int] = []
        self.items: Cells = np.full((0, length), NONE, np.int32)
        """By row, oldest first."""
        self.readers: Cells = np.full((0, READERS), NONE, np.int32)
        """By item: rows, newest first. A row may have been given to another user since."""

    def load(self, state: State) -> None:
        self._rows = OrderedDict(state["rows"].tolist())
        self._free = list(state["free"])
        self.items, self.readers = np.array(state["items"]), np.array(state["readers"])

    def snapshot(self) -> State:
        return {
            "rows": np.array(list(self._rows.items()), np.int64),
            "free": list(self._free),
            "items": self.items.copy(),
            "readers": self.readers.copy(),
        }

    def row(self, user_id: str) -> int:
        return self._rows.get(_key(user_id), NONE)

    def put(self, user_id: str, items: Ints) -> int:
        key = _key(user_id)
        if key not in self._rows:
            self._rows[key] = self._spare_row()
        self._rows.move_to_end(key)
        row, items = self._rows[key], items[-self.items.shape[1] :]
        self.items = _with_room(self.items, row + 1, self._capacity)
        self.items[row, : len(items)], self.items[row, len(items) :] = items, NONE
        return row

    def note(self, rows: Ints, items: Ints) -> None:
        """These users chose these items, in this order."""
        self.readers = _with_room(self.readers, int(items.max(initial=0)) + 1, BUCKETS)
        _note(self.readers, rows, items)

    def forget(self, user_id: str) -> None:
        if (row := self._rows.pop(_key(user_id), None)) is not None:
            self.items[row] = NONE
            self.readers[self.readers == row] = NONE
            self._free.append(row)

    def _spare_row(self) -> int:
        if self._free:
            return self._free.pop()
        full = len(self._rows) == self._capacity
        return self._rows.popitem(last=False)[1] if full else len(self._rows)


def _key(user_id: str) -> int:
    return int.from_bytes(hashlib.blake2b(user_id.encode(), digest_size=7).digest())


def _with_room(table: Cells, rows: int, most: int) -> Cells:
    if len(table) >= min(rows, most):
        return table
    return np.pad(table, ((0, min(rows * 3 // 2, most) - len(table)), (0, 0)), constant_values=NONE)


@compiled
def _note(readers: Cells, rows: Ints, items: Ints) -> None:
    for event in range(len(rows)):
        latest, moving = readers[items[event] % BUCKETS], rows[event]
        for place in range(READERS):
            latest[place], moving = moving, latest[place]
            if moving == rows[event]:
                break
