"""The answers to filters: cached, computed in slices, and patched after items change."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from functools import cache, partial
from operator import attrgetter
from time import perf_counter

import numpy as np
from cachetools import LRUCache

from thawline.domain.log import Item
from thawline.plugin import Flags, Ints, State
from thawline.state.filters.binding import Binder, Values
from thawline.state.filters.columns import Column, Steps, evaluate, finish
from thawline.state.filters.conditions import Condition, Junction
from thawline.state.filters.expression import Expression
from thawline.state.filters.fields import Fields
from thawline.state.filters.filter import Filter, Selection
from thawline.state.filters.stored import StoredColumns
from thawline.state.filters.syntax import parser
from thawline.state.filters.values import Kind
from thawline.state.growing import with_room

SELECTION_BYTES = 96 * 2**20
PROBATION_BYTES = 12 * 2**20
_REMEMBERED = 1_000
COLUMN_BYTES = 256 * 2**20
EXPRESSION_BYTES = 4 * 2**20

SLICE_SECONDS = 0.004  # a call needs several turns of the loop, and waits a slice at each
BLOCK_ROWS = 2**14
READ_ROWS = 512
PATCH_ROWS = 100
"""Up to this many changes are patched in one step, so that a trickle cannot starve a filter."""
_READY_COMPARISONS = 8


_NO_VALUES = Values()


class Filters:
    def __init__(self, items: Sequence[Item], snapshot: State | None = None) -> None:
        """`items` is the catalogue's own table, which begins with those of the `snapshot`."""
        self._items = items
        self._stored = StoredColumns(snapshot) if snapshot else None
        size = attrgetter("size")
        self._expressions: LRUCache[str, Expression] = LRUCache(EXPRESSION_BYTES, size)
        self._selections: LRUCache[object, Selection] = LRUCache(SELECTION_BYTES, size)
        self._probation: LRUCache[object, Selection] = LRUCache(PROBATION_BYTES, size)
        """Holds an answer until another request needs it.

        One-off answers then cannot push out those that many share, as in a segmented LRU.
        """
        self._asked: LRUCache[int, None] = LRUCache(_REMEMBERED)
        """Hashes of the latest filters, which may come again after their answer has gone."""
        self._columns: LRUCache[tuple[str, Kind, int], Column] = LRUCache(COLUMN_BYTES, size)
        self.fields = Fields(snapshot)
        self._version = stored = self._stored.size if self._stored else 0
        """How many changes there have been."""
        self._changed_at: Ints = np.zeros(stored, np.int64)
        """By item, the version of its last change, or 0 for one that is as stored."""
        self._turn = asyncio.Lock()
        self.update(items[stored:])
        parser()  # built now, so that no request waits for it

    def update(self, items: Sequence[Item], replaced: Sequence[Item] = ()) -> None:
        """Note that these items were added to the table, or have `replaced` others in it."""
        self._version += len(items)
        self._changed_at = with_room(self._changed_at, len(self._items))
        self._changed_at[[item.number for item in items]] = self._version
        self.fields.replace(replaced, items)

    def parse(self, text: str) -> Expression:
        if (expression := self._expressions.get(text)) is None:
            expression = Expression(text)
            with suppress(ValueError):  # larger than the whole cache
                self._expressions[text] = expression
        return expression

    def bind(self, *texts: str, values: Values = _NO_VALUES) -> Filter:
        """The filter that an item passes by matching all these expressions."""
        expressions = [self.parse(text) for text in texts]
        condition: Condition = Junction(True, tuple(each.condition for each in expressions))
        binder = Binder(values, self._items)
        key: object = texts
        if any(each.variables for each in expressions):
            key = condition = binder.bind_apart(condition)
        if (selection := self._selections.get(key)) is None:
            selection = self._probation.pop(key, None)
            is_repeated = selection is not None or hash(key) in self._asked
            self._asked[hash(key)] = None
            # Binding also drops empty filters, each of which would cost a pass.
            selection = selection or Selection(binder.bind(condition))
            self._keep(self._selections if is_repeated else self._probation, key, selection)
        return Filter(expressions, binder, selection, key)

    def is_ready(self, filter: Filter) -> bool:
        """Whether `select` would return at once."""
        selection = filter.selection
        behind = self._version - selection.version
        is_quick = behind <= PATCH_ROWS and selection.comparisons <= _READY_COMPARISONS
        return not selection.refresh and (not behind or is_quick)

    async def prepare(self, filter: Filter) -> None:
        """`select`, letting other calls run meanwhile. It is ready until the next `await`."""
        steps = self._select(filter)
        while not self.is_ready(filter):
            # One slice for each turn of the event loop, however many callers there are.
            async with self._turn:
                await asyncio.sleep(0)
                end = perf_counter() + SLICE_SECONDS
                for _ in steps:
                    if perf_counter() > end:
                        break

    def select(self, filter: Filter) -> Selection:
        """Bring the filter's selection up to date."""
        selection = filter.selection
        if selection.version < self._version or selection.refresh:
            finish(self._select(filter))
        return selection

    def first_failed(self, filter: Filter, item: int) -> int | None:
        """Which of its expressions one item fails, with no pass over the catalogue."""
        for index, expression in enumerate(filter.expressions):
            if not _test(filter.binder.bind(expression.condition), [self._items[item]])[0]:
                return index
        return None

    def _select(self, filter: Filter) -> Steps[None]:
        selection, key = filter.selection, filter.key
        while selection.refresh or selection.version < self._version:
            if not selection.refresh:
                self._make_room(selection)
                selection.refresh = self._refresh(selection)
                self._measure(key, selection)
            if next(selection.refresh, True):
                selection.refresh = None
                self._measure(key, selection)
            else:
                yield

    def _measure(self, key: object, selection: Selection) -> None:
        """Have its cache count its size anew."""
        for kept_in in self._selections, self._probation:
            if kept_in.pop(key, None):
                self._keep(kept_in, key, selection)

    def _keep(
        self, kept_in: LRUCache[object, Selection], key: object, selection: Selection
    ) -> None:
        with suppress(ValueError):  # larger than the whole cache
            kept_in[key] = selection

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
                if not selection.version or self._changed_at[block].max() > selection.version:
                    columns = partial(self._column, start)
                    passes = yield from evaluate(selection.condition, columns, block.stop - start)
                    selection.mask[block] = passes
                    yield
            selection.items = np.flatnonzero(selection.mask)
        selection.version = version

    def _patch(self, selection: Selection) -> None:
        numbers = np.flatnonzero(self._changed_at[: len(self._items)] > (selection.version or -1))
        passes = _test(selection.condition, [self._items[number] for number in numbers.tolist()])
        if (selection.mask[numbers] != passes).any():
            selection.mask[numbers] = passes
            selection.items = np.flatnonzero(selection.mask)

    def _column(self, start: int, field: str, kind: Kind) -> Steps[Column | None]:
        if field not in self.fields:
            return None
        column = self._columns.get((field, kind, start)) or self._first_column(start, field, kind)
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

    def _first_column(self, start: int, field: str, kind: Kind) -> Column:
        if not self._stored:
            return Column(field, kind)
        column = self._stored.column(field, kind, start, start + BLOCK_ROWS)
        column.version = self._stored.size
        with suppress(ValueError):
            self._columns[field, kind, start] = column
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
