"""The appeal in items' notes, as columns."""

import time
from collections.abc import Sequence

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Appeal, State, read_only
from thawline.state.growing import with_room

_LEVEL, _IS_DATED, _PUBLISHED = range(3)
"""The level is the appeal plus 1. An item without one has a row of zeros."""
_LARGE = 100_000
"""For each so many items, a second passes between rebuilds, since requests wait for one."""


class AppealIndex:
    def __init__(self, snapshot: State | None = None) -> None:
        self._rows = snapshot["appeal"] if snapshot else np.zeros((0, 3), np.int64)
        self._appeal: Appeal | None = None
        self._is_stale, self._next_build = len(self._rows) > 0, 0.0

    def snapshot(self) -> State:
        return {"appeal": self._rows[: np.flatnonzero(self._rows[:, _LEVEL]).max(initial=-1) + 1]}

    def update(self, items: Sequence[Item]) -> None:
        for item in items:
            if item.notes or item.number < len(self._rows):
                self._rows, row = with_room(self._rows, item.number + 1), _row(item)
                if self._rows[item.number].tolist() != row:
                    self._rows = np.require(self._rows, requirements="W")  # a copy, if mapped
                    self._rows[item.number], self._is_stale = row, True

    def get(self) -> Appeal | None:
        if self._is_stale and time.monotonic() >= self._next_build:
            self._next_build = time.monotonic() + len(self._rows) // _LARGE
            self._is_stale, self._appeal = False, self._build()
        return self._appeal

    def _build(self) -> Appeal | None:
        levels = np.append(self._rows[:, _LEVEL].astype(np.int8), np.int8(0))
        if not (count := np.count_nonzero(levels)):
            return None
        ranked = np.argsort(-levels, kind="stable")[:count]
        dated = np.flatnonzero(self._rows[:, _IS_DATED])
        scores = np.where(levels, levels - 1, np.nan)
        columns = scores, ranked, dated, self._rows[dated, _PUBLISHED]
        return Appeal(*map(read_only, columns))


def _row(item: Item) -> list[int]:
    if not item.notes or item.notes.appeal is None or item.hidden or item.deleted:
        return [0, 0, 0]
    return [item.notes.appeal + 1, item.publish_time is not None, item.publish_time or 0]
