"""The answers to filters, cached, and patched on their next use after items change."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from operator import attrgetter

import numpy as np
from cachetools import LRUCache

from thawline.domain.errors import quoted
from thawline.domain.log import Item
from thawline.plugin import Flags, Ints
from thawline.state.filters.columns import Column, evaluate
from thawline.state.filters.syntax import Condition, Junction, comparisons, fault, parse
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN, Kind

SELECTION_BYTES = 128 * 2**20
COLUMN_BYTES = 256 * 2**20
_CHANGES_KEPT = 10_000


@dataclass(slots=True)
class Selection:
    condition: Condition
    version: int
    mask: Flags
    """By item; it may be longer than the catalogue."""
    items: Ints
    """The matches, sorted."""

    @property
    def size(self) -> int:
        literals = sum(
            len(c) for each in comparisons(self.condition) for c in each.literals.values()
        )
        return 10_000 + 600 * literals + self.mask.nbytes + self.items.nbytes


class Filters:
    def __init__(self, items: list[Item]) -> None:
        self._items = items
        size = attrgetter("size")
        self._selections: LRUCache[tuple[str, str], Selection] = LRUCache(SELECTION_BYTES, size)
        self._columns: LRUCache[tuple[str, Kind], Column] = LRUCache(COLUMN_BYTES, size)
        self._keys: set[str] | None = None
        self._changes: list[int] = []
        """The items changed lately. A version is a length that this list once had."""

    def update(self, numbers: Sequence[int]) -> None:
        """Note that these items were added to the list, or replaced in it."""
        self._changes.extend(numbers)
        if self._keys is not None:
            self._keys.update(key for number in numbers for key in self._items[number].attributes)
        if len(self._changes) > max(_CHANGES_KEPT, len(self._items)):
            self._changes.clear()
            self._selections.clear()
            self._columns.clear()

    def select(self, standing: str, requested: str) -> Selection:
        """The items that pass both filters. Only `requested` is refused for an unknown field."""
        selection = self._selections.get((standing, requested))
        if selection is None:
            selection = self._scan(Junction(True, (parse(standing), self._known(parse(requested)))))
        elif selection.version == len(self._changes):
            return selection
        elif len(self._changes) - selection.version > 100 + len(self._items) // 100:
            selection = self._scan(selection.condition)
        else:
            self._patch(selection)
        with suppress(ValueError):  # larger than the whole cache
            self._selections[standing, requested] = selection
        return selection

    def _scan(self, condition: Condition) -> Selection:
        mask = evaluate(condition, self._column, len(self._items))
        return Selection(condition, len(self._changes), mask, np.flatnonzero(mask))

    def _patch(self, selection: Selection) -> None:
        numbers = self._changed_since(selection.version)
        changed = [self._items[number] for number in numbers.tolist()]
        passes = evaluate(selection.condition, partial(Column, changed), len(changed))
        if len(selection.mask) < len(self._items):
            room = len(self._items) * 9 // 8 - len(selection.mask)
            selection.mask = np.pad(selection.mask, (0, room))
        if (selection.mask[numbers] != passes).any():
            selection.mask[numbers] = passes
            selection.items = np.flatnonzero(selection.mask)
        selection.version = len(self._changes)

    def _column(self, field: str, kind: Kind) -> Column:
        version = len(self._changes)
        column = self._columns.get((field, kind)) or Column(self._items, field, kind, version)
        if column.version < version:
            column.patch(self._items, self._changed_since(column.version))
            column.version = version
        with suppress(ValueError):
            self._columns[field, kind] = column
        return column

    def _changed_since(self, version: int) -> Ints:
        return np.unique(np.array(self._changes[version:], np.int64))

    def _known(self, condition: Condition) -> Condition:
        for comparison in comparisons(condition):
            key = comparison.field.removeprefix(ATTRIBUTE)
            if comparison.field not in BUILT_IN and key not in self._attribute_keys():
                raise fault(comparison.position, f"unknown field {quoted(key)}{self._hint(key)}")
        return condition

    def _attribute_keys(self) -> set[str]:
        if self._keys is None:
            self._keys = set().union(*map(attrgetter("attributes"), self._items))
        return self._keys

    def _hint(self, key: str) -> str:
        keys = self._attribute_keys()
        close = get_close_matches(key[:60], [*BUILT_IN, *(keys if len(keys) <= 200 else ())], 1)
        return f"; did you mean {quoted(close[0])}?" if close else ", which no item has"
