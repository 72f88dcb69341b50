"""Every item, with the columns that eligibility reads."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

import numpy as np

from thawline.config.content import ContentSettings
from thawline.domain import dating
from thawline.domain.log import Item
from thawline.plugin import Appeal, Floats, Ints, Likeness, Matches, State, Vectors, writable
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.state import groups
from thawline.state.appeal import AppealIndex
from thawline.state.content import ContentIndex
from thawline.state.filters import Filters
from thawline.state.filters.fields import Fields
from thawline.state.filters.stored import ColumnBuilder
from thawline.state.growing import assign, with_room
from thawline.state.item_ids import ItemIds
from thawline.state.item_table import ItemTable, in_chunks

FROM, UNTIL, BARE, DATED = range(4)
"""Columns of `Catalogue.windows`: when an item may show, and whether it has a publish time."""

NEVER, FOREVER = -(2**63), 2**63 - 1

_CATEGORY = ("category",)

_MAX_BARE = 0.1
"""With a larger share of events on bare items, the catalogue is taken to be partial."""


class Catalogue:
    snapshot_version: ClassVar[str] = "3"
    """A snapshot of another is passed over."""

    def __init__(
        self,
        items: Iterable[Item],
        settings: ContentSettings,
        content: State | None = None,
        snapshot: State | None = None,
    ) -> None:
        """`items` are in order. With a `snapshot`, they are only those that have changed since."""
        self._snapshot = snapshot = snapshot or self.snapshot_of([])
        self.items, self.ids = ItemTable(snapshot), ItemIds(snapshot)
        self.filters = Filters(self.items, snapshot)
        self._appeal = AppealIndex(snapshot)
        self._groups: dict[tuple[str, ...], Ints] = {
            (field,): writable(snapshot[f"{field}_keys"]) for field in groups.BUILT_IN
        }
        self._windows: Ints = writable(snapshot["windows"])
        self._renew_views()
        self._evidence = np.zeros(2, np.int64)
        self.is_complete = False
        """Nearly all events are on items that the catalogue describes."""
        self.set_audience_sizes(NO_ITEMS)
        for chunk in in_chunks(items):
            self._store(chunk)
        self.content = ContentIndex(settings, self.items, content)

    @staticmethod
    def snapshot_of(items: Iterable[Item]) -> State:
        """All items, in order, as arrays that workers can map and share."""
        table, fields, columns, appeal = ItemTable(), Fields(), ColumnBuilder(), AppealIndex()
        ids: list[str] = []
        windows, keys = [_windows([])], [groups.keys_of([], groups.BUILT_IN)]
        for chunk in in_chunks(items):
            table.put(chunk)
            fields.replace((), chunk)
            columns.add(chunk)
            appeal.update(chunk)
            ids += [item.item_id for item in chunk]
            windows.append(_windows(chunk))
            keys.append(groups.keys_of(chunk, groups.BUILT_IN))
        # Spare rows, so that a new item does not make each worker copy these.
        spare = ((0, len(table) // 8), (0, 0))
        titles, categories = np.hsplit(np.concatenate(keys), len(groups.BUILT_IN))
        return {
            "windows": np.pad(np.concatenate(windows), spare),
            "title_keys": np.pad(titles, spare),
            "title_order": titles[:, 0].argsort(kind="stable"),
            "category_keys": np.pad(categories, spare),
            **ItemIds.build(ids),
            **table.snapshot(),
            **fields.snapshot(),
            **columns.snapshot(),
            **appeal.snapshot(),
        }

    def __len__(self) -> int:
        return len(self.windows)

    def __getitem__(self, number: int) -> Item:
        return self.items[number]

    def number(self, item_id: str) -> int | None:
        found = self.ids.numbers([item_id])
        return found.item() if len(found) else None

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        return self.ids.numbers(item_ids)

    @property
    def publish_times(self) -> Ints:
        return self._publish_times

    @property
    def end_times(self) -> Ints:
        return self._end_times

    @property
    def category_keys(self) -> Ints:
        return self._category_keys

    @property
    def appeal(self) -> Appeal | None:
        return self._appeal.get()

    @property
    def stored_titles(self) -> tuple[Ints, Ints]:
        """The snapshot's groups by title, and its items in the order of those."""
        return self._snapshot["title_keys"], self._snapshot["title_order"]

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
            keys = np.zeros((len(self.items), len(fields)), np.int64)
            for column, field in enumerate(fields):
                stored = groups.stored_keys(self._snapshot, self.items, field)
                keys[: len(stored), column] = stored
            for chunk in self.items.chunks(self.items.logged() if fields else ()):
                keys[[item.number for item in chunk]] = groups.keys_of(chunk, fields)
            self._groups[fields] = keys
        return self._groups[fields]

    def update(self, items: Sequence[Item]) -> None:
        if latest := sorted({item.number: item for item in items}.values()):
            self._store(latest)
            self.content.update([item.number for item in latest])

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
        old = self.items[item]
        added = old.added_time
        if time < (clock or added) - dating.LATE or time < dating.EARLIEST <= added:
            return False
        self.windows[item, FROM] = time
        dated = [old._replace(first_event_time=time)]
        self.items.put(dated)
        self.filters.update(dated, [old])
        return True

    def _store(self, items: Sequence[Item]) -> None:
        """`items` are distinct and in order."""
        numbers = np.array([item.number for item in items], np.int64)
        known = numbers[numbers < len(self)]
        replaced = self.items.take(known)
        self._count_coverage(known, -1)
        self.items.put(items)
        self._windows = with_room(self._windows, len(self.items))
        assign(self._windows, numbers, _windows(items))
        for fields, keys in self._groups.items():
            self._groups[fields] = keys = with_room(keys, len(self.items))
            assign(keys, numbers, groups.keys_of(items, fields))
        self._renew_views()
        for item in items[len(known) :]:
            self.ids.append(item.item_id)
        self._count_coverage(numbers, 1)
        self._appeal.update(items)
        self.filters.update(items, replaced)

    def _renew_views(self) -> None:
        windows = self._windows[: len(self.items)]
        self._publish_times, self._end_times = (read_only(windows[:, n]) for n in (FROM, UNTIL))
        self._category_keys = read_only(self._groups[_CATEGORY][: len(windows), 0])
        self.windows = windows

    def _count_coverage(self, numbers: Ints, sign: int) -> None:
        """Add these items to the counts of described and bare ones, or take them out of it."""
        sizes, bare = self._audience_sizes, self.windows[:, BARE][numbers] > 0
        for column, some in enumerate((numbers[~bare], numbers[bare])):
            self._evidence[column] += sign * (len(some) + sizes[some[some < len(sizes)]].sum())
        self.is_complete = bool(self._evidence[1] <= _MAX_BARE * self._evidence.sum())


def _windows(items: Sequence[Item]) -> Ints:
    return np.array(list(map(_window, items)), np.int64).reshape(-1, 4)


def _window(item: Item) -> tuple[int, int, bool, bool]:
    until = FOREVER if item.expire_time is None else item.expire_time
    shut, bare = item.hidden or item.deleted, item.bare and not item.deleted
    return item.shown_from, NEVER if shut else until, bare, item.publish_time is not None
