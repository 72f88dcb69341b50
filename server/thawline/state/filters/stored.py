"""Every field's codes, stored with the model so that no worker reads all items for a filter."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from thawline.domain.log import Item
from thawline.plugin import Floats, State
from thawline.state.filters.columns import LIST, Column
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN, Kind, coders, read

_KINDS: tuple[Kind, ...] = "text", "number", "boolean", "time"
_ENTRIES = "entries"

Cells = tuple[NDArray[np.int32], Floats]
"""Items in order, and a code for each. Attributes are sparse, so missing values are left out."""


class StoredColumns:
    def __init__(self, snapshot: State) -> None:
        self.size = len(snapshot["positions"])
        self._items, self._codes = snapshot["cell_items"], snapshot["cell_codes"]
        self._spans = snapshot["cell_spans"]

    def cells(self, field: str, kind: str, start: int = 0, stop: int = 2**31 - 1) -> Cells:
        span = slice(*self._spans.get(_key(field, kind), (0, 0)))
        items, codes = self._items[span], self._codes[span]
        first, last = items.searchsorted(np.array([start, stop], items.dtype))
        return items[first:last] - start, codes[first:last]

    def column(self, field: str, kind: Kind, start: int, stop: int) -> Column:
        column = Column(field, kind)
        column.codes = np.full(max(min(stop, self.size) - start, 0), math.nan)
        if kind == "presence":
            for each in (*_KINDS, _ENTRIES):
                rows, codes = self.cells(field, each, start, stop)
                column.codes[rows[codes != LIST]] = 0  # a list counts by its entries
            return column
        rows, codes = self.cells(field, kind, start, stop)
        column.codes[rows] = codes
        if kind == "text":
            owners, column.entries = self.cells(field, _ENTRIES, start, stop)
            column.owners = owners.astype(np.uint16)
        return column


class ColumnBuilder:
    def __init__(self) -> None:
        self._cells: dict[str, list[Cells]] = defaultdict(list)

    def add(self, items: Sequence[Item]) -> None:
        """Items come in order, up to a block at a time."""
        holders = defaultdict(list)
        for item in items:
            for name in item.attributes:
                holders[name].append(item)
        for field in BUILT_IN:
            self._add(field, items)
        for name, some in holders.items():
            self._add(ATTRIBUTE + name, some)

    def snapshot(self) -> State:
        spans, end = {}, 0
        for key, parts in self._cells.items():
            spans[key] = end, (end := end + sum(len(codes) for _, codes in parts))
        cells = [part for parts in self._cells.values() for part in parts]
        return {
            "cell_items": np.concatenate([np.zeros(0, np.int32), *(items for items, _ in cells)]),
            "cell_codes": np.concatenate([np.zeros(0), *(codes for _, codes in cells)]),
            "cell_spans": spans,
        }

    def _add(self, field: str, items: Sequence[Item]) -> None:
        numbers = np.array([item.number for item in items], np.int32)
        types = {str if type(each) in (list, tuple) else type(each) for each in read(items, field)}
        for kind in _KINDS:
            if types.isdisjoint(coders(field, kind)):
                continue
            column = Column(field, kind)
            column.read(np.arange(len(items)), items)
            held = ~np.isnan(column.codes)
            self._keep(_key(field, kind), numbers[held], column.codes[held])
            self._keep(_key(field, _ENTRIES), numbers[column.owners], column.entries)

    def _keep(self, key: str, items: NDArray[np.int32], codes: Floats) -> None:
        if len(items):
            self._cells[key].append((items, codes))


def _key(field: str, kind: str) -> str:
    return f"{kind} {field}"
