"""An index of the keywords in items' notes.

It is apart from the items' own words, since it serves stated interests and not likeness.
"""

import zlib
from collections.abc import Sequence
from itertools import repeat

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Ints, State
from thawline.plugin.arrays import NO_ITEMS
from thawline.state.content.terms import TermIndex
from thawline.state.content.words import Analyzer, Bags
from thawline.state.growing import with_room

_PREFIX = "keyword_"


class KeywordIndex:
    def __init__(self, state: State, analyzer: Analyzer) -> None:
        own = {k.removeprefix(_PREFIX): v for k, v in state.items() if k.startswith(_PREFIX)}
        self.terms, self._analyzer = TermIndex(own), analyzer
        self._stamps: Ints = np.array(own["stamps"] if own["stamps"].any() else NO_ITEMS)

    @staticmethod
    def build(items: Sequence[Item], analyzer: Analyzer) -> State:
        stamps = np.array([_stamp(item) for item in items], np.int64)
        bags = _bags(items, analyzer) if stamps.any() else Bags.of(repeat({}, len(items)))
        state = {"stamps": stamps, **TermIndex.build(bags)}
        return {_PREFIX + name: value for name, value in state.items()}

    def put(self, items: Sequence[Item]) -> bool:
        """Whether any item's keywords had changed. Items are in the order of their numbers."""
        if changed := [item for item in items if _stamp(item) != self._stamp_of(item.number)]:
            self._stamps = with_room(self._stamps, changed[-1].number + 1)
            numbers = np.array([item.number for item in changed], np.int64)
            self.terms.put(numbers, _bags(changed, self._analyzer))
            self._stamps[numbers] = [_stamp(item) for item in changed]
        return bool(changed)

    def _stamp_of(self, number: int) -> int:
        return self._stamps.item(number) if number < len(self._stamps) else 0


def _keywords(item: Item) -> tuple[str, ...]:
    return item.notes.keywords if item.notes and not item.deleted else ()


def _stamp(item: Item) -> int:
    return zlib.crc32("\0".join(_keywords(item)).encode())


def _bags(items: Sequence[Item], analyzer: Analyzer) -> Bags:
    return Bags.of(analyzer.of_keywords(_keywords(item)) for item in items)
