"""A log's items, packed once for every engine and every part of the log."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, overload

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Flags, Ints, State
from thawline.state import Catalogue
from thawline.state.item_table import ItemTable

NO_EVENT = np.iinfo(np.int64).max


class Dates(NamedTuple):
    first_events: Ints
    added: Ints


@dataclass(frozen=True, eq=False)
class PackedItems(Sequence[Item]):
    snapshot: State
    """The catalogue as it is stored."""
    stored: Dates
    withdrawn: Flags
    replayed: Dates | None = None
    """The dates that a replay gives them. The log does not say when an item was hidden or
    deleted, which may lie in the future, so in a replay none is."""
    is_timeless: bool = False
    """No item has a publish time or expires."""

    @classmethod
    def of(cls, items: Iterable[Item]) -> "PackedItems":
        noted = array("q")

        def note(item: Item) -> Item:
            first = NO_EVENT if item.first_event_time is None else item.first_event_time
            noted.extend((first, item.added_time, item.hidden or item.deleted))
            return item

        snapshot = Catalogue.snapshot_of(map(note, items))
        firsts, added, withdrawn = np.array(noted, np.int64).reshape(-1, 3).T.copy()
        return cls(snapshot, Dates(firsts, added), withdrawn > 0)

    @property
    def dates(self) -> Dates:
        return self.replayed or self.stored

    def for_catalogue(self) -> tuple[Iterable[Item], State]:
        """The items that differ from a snapshot, and that snapshot."""
        if not self.replayed:
            return (), self.snapshot
        redated = np.not_equal(self.replayed, self.stored).any(axis=0)
        changed = np.flatnonzero(redated | self.withdrawn | self.is_timeless).tolist()
        positions = np.zeros(len(self), np.int64)
        return map(self.__getitem__, changed), {**self.snapshot, "positions": positions}

    def __len__(self) -> int:
        return len(self.withdrawn)

    @overload
    def __getitem__(self, number: int) -> Item: ...
    @overload
    def __getitem__(self, number: slice) -> list[Item]: ...
    def __getitem__(self, number: Any) -> Any:
        found = self._table[number]
        return list(map(self._seen, found)) if isinstance(number, slice) else self._seen(found)

    def __iter__(self) -> Iterator[Item]:
        return map(self._seen, self._table)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _table(self) -> ItemTable:
        return ItemTable(self.snapshot)

    def _seen(self, item: Item) -> Item:
        if not self.replayed:
            return item
        first, added = (column.item(item.number) for column in self.replayed)
        if self.is_timeless:
            item = item._replace(publish_time=None, expire_time=None)
        return item._replace(
            first_event_time=None if first == NO_EVENT else first,
            added_time=added,
            hidden=False,
            deleted=False,
            position=0,
        )
