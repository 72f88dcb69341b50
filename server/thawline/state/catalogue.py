"""Every item, with the columns that eligibility reads."""

from collections.abc import Sequence
from types import MappingProxyType

import numpy as np

from thawline.config.content import ContentSettings
from thawline.domain import dating
from thawline.domain.log import Item
from thawline.plugin import Appeal, Floats, Ints, Likeness, Matches, State, Vectors
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.state.appeal import AppealIndex
from thawline.state.content import ContentIndex
from thawline.state.content.growing import with_room
from thawline.state.filters import Filters

FROM, UNTIL, BARE, DATED = range(4)
"""Columns of `Catalogue.windows`: when an item may show, and whether it has a publish time."""

NEVER, FOREVER = -(2**63), 2**63 - 1

_MAX_BARE = 0.1
"""With a larger share of events on bare items, the catalogue is taken to be partial."""


class Catalogue:
    def __init__(
        self, items: Sequence[Item], settings: ContentSettings, content: State | None = None
    ) -> None:
        self.items: list[Item] = []
        self.ids: list[str] = []
        self._numbers: dict[str, int] = {}
        self._windows = self.windows = np.empty((0, 4), np.int64)
        self._publish_times = read_only(self.windows[:, FROM])
        self._groups: dict[tuple[str, ...], Ints] = {}
        self._audience_sizes = NO_ITEMS
        self._evidence = np.zeros(2, np.int64)
        self.is_complete = False
        """Nearly all events are on items that the catalogue describes."""
        self._appeal = AppealIndex()
        self._store(items)
        self.filters = Filters(self.items)
        self.content = ContentIndex(settings, self.items, content)

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, number: int) -> Item:
        return self.items[number]

    def number(self, item_id: str) -> int | None:
        return self._numbers.get(item_id)

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        known = self._numbers
        return np.array([known[item_id] for item_id in item_ids if item_id in known], np.int64)

    @property
    def publish_times(self) -> Ints:
        return self._publish_times

    @property
    def appeal(self) -> Appeal | None:
        return self._appeal.get()

    def vectors(self, items: Ints) -> Vectors:
        return self.content.vectors(items)

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self.content.encode(texts)

    def likeness(self, items: Ints, weights: Floats, texts: Sequence[str] = ()) -> Likeness:
        return self.content.likeness(items, weights, texts)

    def search(self, texts: Sequence[str], candidates: Ints | None = None) -> list[Matches]:
        return self.content.search(texts, candidates)

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        return self.content.nearest(vector, count)

    def groups(self, fields: tuple[str, ...]) -> Ints:
        """Items × fields: a hash of each value, or 0 where the item has none."""
        if fields not in self._groups:
            self._groups[fields] = _group_keys(self.items, fields)
        return self._groups[fields]

    def update(self, items: Sequence[Item]) -> None:
        self._store(items)
        numbers = [item.number for item in items]
        for fields, keys in self._groups.items():
            self._groups[fields] = keys = with_room(keys, len(self.items))
            keys[numbers] = _group_keys(items, fields)
        self.filters.update(numbers)
        self.content.update(numbers)

    def set_audience_sizes(self, sizes: Ints) -> None:
        """Each item's users at the last training. Live counts would differ between workers."""
        self._audience_sizes, self._evidence[:] = sizes, 0
        self._count_coverage(np.arange(len(self)), 1)

    def date_by_event(self, item: int, time: int, clock: int) -> bool:
        """Move an undated item's publish time back to an event; says whether it moved.

        The store judges an event that is far behind `clock`, and sends the item if it moved.
        """
        if time >= self.windows.item(item, FROM) or self.windows.item(item, DATED):
            return False
        added = self.items[item].added_time
        if time < (clock or added) - dating.LATE or time < dating.EARLIEST <= added:
            return False
        self.windows[item, FROM] = time
        self.items[item] = self.items[item]._replace(first_event_time=time)
        self.filters.update([item])
        return True

    def _store(self, items: Sequence[Item]) -> None:
        if not items:
            return
        numbers = np.unique([item.number for item in items])
        self._count_coverage(numbers[numbers < len(self)], -1)
        for item in sorted(items):
            if isinstance(item.attributes, dict):  # plugins see them, and filters go by them
                item = item._replace(attributes=MappingProxyType(item.attributes))
            self.items[item.number : item.number + 1] = [item]
            self.ids[item.number : item.number + 1] = [item.item_id]
            self._numbers[item.item_id] = item.number
        self._windows = with_room(self._windows, len(self.items))
        self._windows[[item.number for item in items]] = [_window(item) for item in items]
        self.windows = self._windows[: len(self.items)]
        self._publish_times = read_only(self.windows[:, FROM])
        self._count_coverage(numbers, 1)
        self._appeal.update(items)

    def _count_coverage(self, numbers: Ints, sign: int) -> None:
        """Add these items to the counts of described and bare ones, or take them out of it."""
        weights, trained = np.ones(len(numbers), np.int64), numbers < len(self._audience_sizes)
        weights[trained] += self._audience_sizes[numbers[trained]]
        bare = self.windows[numbers, BARE] > 0
        self._evidence += sign * weights[~bare].sum(), sign * weights[bare].sum()
        self.is_complete = bool(self._evidence[1] <= _MAX_BARE * self._evidence.sum())


def _window(item: Item) -> tuple[int, int, bool, bool]:
    until = FOREVER if item.expire_time is None else item.expire_time
    shut, bare = item.hidden or item.deleted, item.bare and not item.deleted
    return item.shown_from, NEVER if shut else until, bare, item.publish_time is not None


def _group_keys(items: Sequence[Item], fields: tuple[str, ...]) -> Ints:
    keys = [_group_key(item, field) for item in items for field in fields]
    return np.array(keys, np.int64).reshape(len(items), len(fields))


def _group_key(item: Item, field: str) -> int:
    if field == "title":
        text = " ".join(item.title.casefold().split())
    elif field == "category":
        text = "".join(item.categories[:1])
    else:
        text = str(item.attributes.get(field, ""))
    return hash(text) if text else 0
