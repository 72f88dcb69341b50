"""The latest order lines, linked by order and by item, for session-based nearest neighbours."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Floats, Ints, compiled, compiled_in_place

CAPACITY = 1 << 21
_OPEN_ORDERS = 1 << 16
_TAGS = 1 << 16
_MAX_ORDER = 200
"""Further lines are left out: such an order says little about any pair, and is slow to read."""

_COLUMNS = 7
_KEY, _ITEM, _USER, _ORDER, _NEXT_IN_ORDER, _EARLIER_OF_ITEM, _SIZE = range(_COLUMNS)
"""An order is known by its first line, which holds its size. Line 0 ends every chain."""
_LATEST, _COUNT = range(2)

Cells = NDArray[np.int32]


class _Arrays(NamedTuple):
    lines: Cells
    by_item: Cells
    open_orders: Cells
    """A hash table from an order's key to its first line, where the newer order wins a slot."""
    # The rest is scratch space, all zeros between calls.
    matches: NDArray[np.float32]
    orders_of_user: Cells
    rows: Cells


class OrderIndex:
    _arrays: _Arrays
    _end: int

    def __init__(self, capacity: int = CAPACITY) -> None:
        self._capacity = capacity
        self._clear(0)
        self.lines()  # compiles its kernel, which a snapshot must not wait for

    def add(self, lines: Cells, items: int) -> None:
        """Lines are rows of a key for the order, the item and the `user_tag`, oldest first."""
        self._cover(items)
        while len(lines):
            if self._end == self._capacity:
                kept = self.lines()[-(self._capacity * 3 // 4) :]
                self._clear(items)
                self._end = _add(self._arrays, self._end, kept)
            fitting, lines = np.split(lines, [self._capacity - self._end])
            self._end = _add(self._arrays, self._end, np.array(fitting, np.int32))

    def lines(self) -> Cells:
        """What `add` takes to make this index again."""
        kept = np.empty((self._end, _ORDER), np.int32)
        return kept[: _copy_remembered(self._arrays.lines, kept)]

    def forget(self, user_tags: list[int]) -> None:
        lines = self._arrays.lines[: self._end]
        theirs = np.isin(lines[:, _USER], user_tags)
        lines[theirs, _KEY] = lines[theirs, _SIZE] = 0

    def bought_with(self, seeds: Ints, depth: int, own: Ints, items: int) -> tuple[Ints, Floats]:
        """Items and scores, from each seed's latest `depth` orders. `own` items come first."""
        self._cover(items)
        return _bought_with(self._arrays, seeds, depth, own)

    def _clear(self, items: int) -> None:
        # Pages of zeros take no memory until they are written.
        self._end = 1
        self._arrays = _Arrays(
            np.zeros((self._capacity, _COLUMNS), np.int32),
            np.zeros((items, 2), np.int32),
            np.zeros(_OPEN_ORDERS, np.int32),
            np.zeros(self._capacity, np.float32),
            np.zeros(_TAGS, np.int32),
            np.zeros(items, np.int32),
        )

    def _cover(self, items: int) -> None:
        # Kernels do not check their indices.
        if items > (known := len(self._arrays.rows)):
            by_item = np.pad(self._arrays.by_item, ((0, items * 5 // 4 - known), (0, 0)))
            rows = np.zeros(len(by_item), np.int32)
            self._arrays = self._arrays._replace(by_item=by_item, rows=rows)


@compiled_in_place
def _add(index: _Arrays, end: int, new: Cells) -> int:
    lines, by_item = index.lines, index.by_item
    for at in range(len(new)):
        key, item, user = new[at, _KEY], new[at, _ITEM], new[at, _USER]
        order = index.open_orders[key % _OPEN_ORDERS]
        if not lines[order, _SIZE] or lines[order, _KEY] != key or lines[order, _USER] != user:
            order = index.open_orders[key % _OPEN_ORDERS] = end
        elif lines[order, _SIZE] == _MAX_ORDER or lines[by_item[item, _LATEST], _ORDER] == order:
            continue
        lines[end, _KEY], lines[end, _ITEM], lines[end, _USER] = key, item, user
        lines[end, _ORDER], lines[end, _EARLIER_OF_ITEM] = order, by_item[item, _LATEST]
        if order != end:
            lines[end, _NEXT_IN_ORDER] = lines[order, _NEXT_IN_ORDER]
            lines[order, _NEXT_IN_ORDER] = end
        lines[order, _SIZE] += 1
        by_item[item, _LATEST] = end
        by_item[item, _COUNT] += 1
        end += 1
    return end


@compiled_in_place
def _copy_remembered(lines: Cells, kept: Cells) -> int:
    size = 0
    for line in range(1, len(kept)):
        for column in range(_ORDER):
            kept[size, column] = lines[line, column]
        size += lines[lines[line, _ORDER], _SIZE] > 0
    return size


@compiled
def _neighbours(index: _Arrays, seeds: Ints, depth: int) -> tuple[Ints, Floats]:
    """The orders that hold a seed, each with its weight.

    An order counts more for each seed that it holds, above all a rare one, and less if it is
    large or one of many by the same customer.
    """
    lines, matches, orders_of_user = index.lines, index.matches, index.orders_of_user
    orders, size = np.empty(len(seeds) * depth, np.int64), 0
    for seed in seeds:
        line, read = index.by_item[seed, _LATEST], min(index.by_item[seed, _COUNT], depth)
        rarity = (read + 3) ** -0.45
        for _ in range(read):
            order, line = lines[line, _ORDER], lines[line, _EARLIER_OF_ITEM]
            if lines[order, _SIZE] > 1:
                if matches[order] == 0:
                    orders[size] = order
                    orders_of_user[lines[order, _USER]] += 1
                    size += 1
                matches[order] += rarity
    orders, weights = orders[:size], np.empty(size)
    for at, order in enumerate(orders):
        weights[at] = matches[order] ** 1.4 / (lines[order, _SIZE] + 3) ** 0.6
        weights[at] /= np.sqrt(orders_of_user[lines[order, _USER]])
    for order in orders:
        matches[order] = orders_of_user[lines[order, _USER]] = 0
    return orders, weights


@compiled
def _bought_with(index: _Arrays, seeds: Ints, depth: int, own: Ints) -> tuple[Ints, Floats]:
    lines, rows = index.lines, index.rows
    orders, weights = _neighbours(index, seeds, depth)
    most = len(own) + 1
    for order in orders:
        most += lines[order, _SIZE]
    most = min(most, len(rows) + 1)
    items, scores = np.empty(most, np.int64), np.zeros(most)
    first_user, shared = np.full(most, -1, np.int32), np.zeros(most, np.bool_)
    size = 1  # row 0 stands for none
    for item in own:
        items[size], rows[item], size = item, size, size + 1
    for at, line in enumerate(orders):
        user, weight = lines[line, _USER], weights[at]
        while line:
            item, line = lines[line, _ITEM], lines[line, _NEXT_IN_ORDER]
            if not rows[item]:
                items[size], rows[item], size = item, size, size + 1
            row = rows[item]
            scores[row] += weight
            first_user[row] = user if first_user[row] < 0 else first_user[row]
            shared[row] |= first_user[row] != user
    for row in range(1, size):
        rows[items[row]] = 0
        # It takes two customers, so that no one of them decides, or gives their orders away.
        scores[row] *= shared[row] / (index.by_item[items[row], _COUNT] + 20) ** 0.3
    return items[1:size], scores[1:size]
