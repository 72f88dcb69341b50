"""The answers to filters: cached, computed in slices, and patched after items change."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from operator import attrgetter, itemgetter
from time import perf_counter

import numpy as np
from cachetools import LRUCache

from thawline.domain.errors import quoted
from thawline.domain.log import Item
from thawline.plugin import Flags, Ints
from thawline.state.content.growing import with_room
from thawline.state.filters.columns import Column, Steps, evaluate, finish
from thawline.state.filters.fields import Fields
from thawline.state.filters.syntax import (
    Condition,
    Junction,
    comparisons,
    parse,
    parser,
    syntax_error,
)
from thawline.state.filters.values import ATTRIBUTE, Kind

SELECTION_BYTES = 127 * 2**20
COLUMN_BYTES = 256 * 2**20
FIELD_NAME_BYTES = 2**20

SLICE_SECONDS = 0.004  # a call needs several turns of the loop, and waits a slice at each
BLOCK_ROWS = 2**14
READ_ROWS = 512
PATCH_ROWS = 100
"""Up to this many changes are patched in one step, so that a trickle cannot starve a filter."""
_READY_COMPARISONS = 8


@dataclass(slots=True)
class Selection:
    condition: Condition
    mask: Flags
    """By item; it may be longer than the catalogue."""
    items: Ints
    """The matches, sorted."""
    comparisons: int
    fixed_size: int
    version: int = 0
    refresh: Steps[None] | None = None
    """Unfinished work, which every caller of the same filter helps to finish."""

    @property
    def size(self) -> int:
        return self.fixed_size + self.mask.nbytes + self.items.nbytes


class Filters:
    """Methods that take `*expressions` want a standing filter, then any from the request.

    An item must pass them all. Only the request's are refused for an unknown field.
    """

    def __init__(self, items: list[Item]) -> None:
        self._items = items
        size = attrgetter("size")
        self._selections: LRUCache[tuple[str, ...], Selection] = LRUCache(SELECTION_BYTES, size)
        self._columns: LRUCache[tuple[str, Kind, int], Column] = LRUCache(COLUMN_BYTES, size)
        self._names: LRUCache[str, tuple[int, list[str]]] = LRUCache(
            FIELD_NAME_BYTES, itemgetter(0)
        )
        self.fields = Fields()
        self._version = 0
        """How many changes there have been."""
        self._changed_at: Ints = np.empty(0, np.int64)
        self._turn = asyncio.Lock()
        self.update(range(len(items)))
        parser()  # built now, so that no request waits for it

    def update(self, numbers: Sequence[int]) -> None:
        """Note that these items were added to the list, or replaced in it."""
        self._version += len(numbers)
        self._changed_at = with_room(self._changed_at, len(self._items))
        self._changed_at[numbers] = self._version
        self.fields.update(self._items[number] for number in sorted(numbers))

    def is_ready(self, *expressions: str) -> bool:
        """Whether `select` would return at once."""
        selection = self._selections.get(expressions)
        if selection is None or selection.refresh:
            return False
        behind = self._version - selection.version
        return not behind or (behind <= PATCH_ROWS and selection.comparisons <= _READY_COMPARISONS)

    async def prepare(self, *expressions: str) -> Selection:
        """`select`, letting other calls run meanwhile. It is ready until the next `await`."""
        steps = self._select(expressions)
        while True:
            # One slice for each turn of the event loop, however many callers there are.
            async with self._turn:
                await asyncio.sleep(0)
                end = perf_counter() + SLICE_SECONDS
                try:
                    next(steps)
                    while perf_counter() < end:
                        next(steps)
                except StopIteration as done:
                    selection: Selection = done.value
                    return selection

    def select(self, *expressions: str) -> Selection:
        selection = self._selections.get(expressions)
        if selection and selection.version == self._version and not selection.refresh:
            return selection
        return finish(self._select(expressions))

    def passes(self, expression: str, item: int) -> bool:
        """For one item, without evaluating the filter on the whole catalogue."""
        return bool(_test(parse(expression), [self._items[item]])[0])

    def unknown_fields(self, expression: str) -> list[str]:
        """The fields that this filter names and no item has."""
        entry = self._names.get(expression)
        if entry is None:
            names = list(dict.fromkeys(each.field for each in comparisons(parse(expression))))
            entry = self._names[expression] = 500 + 8 * len(expression) + 100 * len(names), names
        return [name.removeprefix(ATTRIBUTE) for name in entry[1] if name not in self.fields]

    def describe_unknown(self, field: str) -> str:
        """Such as "unknown field 'prise'; did you mean 'price'?"."""
        closest = self.fields.closest(field)
        hint = f"; did you mean {quoted(closest)}?" if closest else ", which no item has"
        return f"unknown field {quoted(field)}{hint}"

    def _select(self, expressions: tuple[str, ...]) -> Steps[Selection]:
        selection = self._selections.get(expressions) or self._parse(expressions)
        while selection.refresh or selection.version < self._version:
            if not selection.refresh:
                self._make_room(selection)
                selection.refresh = self._refresh(selection)
                self._keep(expressions, selection)
            if next(selection.refresh, True):
                selection.refresh = None
            else:
                yield
        self._keep(expressions, selection)
        return selection

    def _parse(self, expressions: tuple[str, ...]) -> Selection:
        conditions = tuple(map(parse, expressions))
        for each in comparisons(Junction(True, conditions[1:])):
            if each.field not in self.fields:
                name = each.field.removeprefix(ATTRIBUTE)
                raise syntax_error(each.position, self.describe_unknown(name))
        condition = Junction(True, conditions)
        count = sum(1 for _ in comparisons(condition))
        fixed_size = 10_000 + 1_000 * count + 30 * sum(map(len, expressions))
        return Selection(condition, np.empty(0, np.bool_), np.empty(0, np.int64), count, fixed_size)

    def _keep(self, expressions: tuple[str, ...], selection: Selection) -> None:
        with suppress(ValueError):  # larger than the whole cache
            self._selections[expressions] = selection

    def _make_room(self, selection: Selection) -> None:
        if len(selection.mask) < len(self._items):
            room = len(self._items) * 33 // 32 - len(selection.mask)
            selection.mask = np.concatenate((selection.mask, np.zeros(room, np.bool_)))

    def _refresh(self, selection: Selection) -> Steps[None]:
        """Bring it up to this moment's version. What changes meanwhile needs another round."""
        version, size = self._version, len(self._items)
        if version - selection.version <= PATCH_ROWS:
            self._patch(selection)
        else:
            for start in range(0, size, BLOCK_ROWS):
                block = slice(start, min(start + BLOCK_ROWS, size))
                if self._changed_at[block].max() > selection.version:
                    columns = partial(self._column, start)
                    passes = yield from evaluate(selection.condition, columns, block.stop - start)
                    selection.mask[block] = passes
            selection.items = np.flatnonzero(selection.mask)
        selection.version = version

    def _patch(self, selection: Selection) -> None:
        numbers = np.flatnonzero(self._changed_at[: len(self._items)] > selection.version)
        passes = _test(selection.condition, [self._items[number] for number in numbers.tolist()])
        if (selection.mask[numbers] != passes).any():
            selection.mask[numbers] = passes
            selection.items = np.flatnonzero(selection.mask)

    def _column(self, start: int, field: str, kind: Kind) -> Steps[Column | None]:
        if field not in self.fields:
            return None
        column = self._columns.get((field, kind, start)) or Column(field, kind)
        if column.version < self._version:
            changed_at = self._changed_at[start : min(start + BLOCK_ROWS, len(self._items))]
            stale = changed_at > column.version
            stale[column.stale] = True
            column.stale, column.version = np.flatnonzero(stale), self._version
        while len(column.stale):
            rows = column.stale[:READ_ROWS]
            column.read(rows, [self._items[number] for number in (start + rows).tolist()])
            column.stale = column.stale[READ_ROWS:].copy()
            with suppress(ValueError):
                self._columns[field, kind, start] = column
            yield
        return column


def _test(condition: Condition, items: Sequence[Item]) -> Flags:
    """Which of a few items pass."""

    @cache
    def read(field: str, kind: Kind) -> Column:
        column = Column(field, kind)
        column.read(np.arange(len(items)), items)
        return column

    def columns(field: str, kind: Kind) -> Steps[Column]:
        yield
        return read(field, kind)

    return finish(evaluate(condition, columns, len(items)))
