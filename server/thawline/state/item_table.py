"""Items as packed rows: those of a snapshot, mapped, and a log of the changes since.

A row is unpacked when it is read, so an item that nobody reads takes a few bytes of memory.
"""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from types import MappingProxyType
from typing import Any, overload

import numpy as np
from msgspec import Struct, msgpack

from thawline.domain.log import Item
from thawline.domain.notes import Notes
from thawline.domain.records import EMPTY
from thawline.plugin import Ints, State
from thawline.state.growing import spilled, with_room

_CACHE_BYTES, _OBJECT_BYTES = 8 << 20, 800
_WHOLE_BYTES, _SCAN_SECONDS = 128 << 20, 1.0
_MIN_GARBAGE_BYTES = 256 << 20
_CHUNK = 2_000
_CATEGORIES, _ATTRIBUTES = map(Item._fields.index, ("categories", "attributes"))


class _Head(Struct, array_like=True):
    """The first fields of an `Item`. Decoding skips the others."""

    number: int
    item_id: str
    title: str


_decode_head = msgpack.Decoder(_Head).decode


class ItemTable(Sequence[Item]):
    """One thread may write while others read."""

    def __init__(self, snapshot: State | None = None) -> None:
        self._mapped, self._log = _Rows(snapshot), _Rows()
        self._rows = self._room = np.arange(self._mapped.count, dtype=np.int32)
        """By item, its row. The log's rows are numbered on from the mapped ones."""
        self._cache: dict[int, Item] = {}
        """By row, which never changes."""
        self._cached_bytes = self._garbage_bytes = 0
        self._cache_limit, self._emptied = _CACHE_BYTES, 0.0

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, number: int) -> Item: ...
    @overload
    def __getitem__(self, number: slice) -> list[Item]: ...
    def __getitem__(self, number: Any) -> Any:
        if isinstance(number, slice):
            return self.take(number)
        row = self._rows.item(number)
        return self._cache.get(row) or self._cached(row)

    def __iter__(self) -> Iterator[Item]:
        return chain.from_iterable(self.chunks(np.arange(len(self))))

    def take(self, numbers: Sequence[int] | Ints | slice) -> list[Item]:
        """For a single pass, which should not push others out of the cache."""
        return [_unpack(self._packed(row)) for row in self._rows[numbers].tolist()]

    def titles(self, numbers: slice) -> list[str]:
        """Several times quicker than `take`."""
        return [_decode_head(self._packed(row)).title for row in self._rows[numbers].tolist()]

    def chunks(self, numbers: Sequence[int] | Ints) -> Iterator[list[Item]]:
        return (self.take(numbers[at : at + _CHUNK]) for at in range(0, len(numbers), _CHUNK))

    @property
    def is_bloated(self) -> bool:
        """Most of a large log is rows that have been replaced."""
        return self._garbage_bytes > max(_MIN_GARBAGE_BYTES, self._log.size // 2)

    def changed_after(self, position: int) -> Ints:
        changed = [each.positions[: each.count] > position for each in (self._mapped, self._log)]
        return np.flatnonzero(np.concatenate(changed)[self._rows])

    def logged(self) -> Ints:
        """The items that are not as the snapshot has them."""
        return np.flatnonzero(self._rows >= self._mapped.count)

    def put(self, items: Sequence[Item]) -> None:
        """`items` are distinct and in order, and new ones leave no gap."""
        numbers = [item.number for item in items]
        mapped, first = self._mapped.count, self._log.count
        old = self._rows[[number for number in numbers if number < len(self)]] - mapped
        old, starts = old[old >= 0], self._log.starts
        self._garbage_bytes += int((starts[old + 1] - starts[old]).sum())
        self._log.append(items)
        size = max(len(self), max(numbers, default=-1) + 1)
        self._room = with_room(self._room, size)
        self._room[numbers] = np.arange(len(items)) + mapped + first
        self._rows = self._room[:size]

    def snapshot(self) -> State:
        """For a table that began empty, and was given each item once."""
        log = self._log
        return {
            "rows": log.data[: log.size],
            "row_starts": log.starts[: log.count + 1],
            "positions": log.positions[: log.count],
        }

    def _cached(self, row: int) -> Item:
        packed = self._packed(row)
        self._cached_bytes += _OBJECT_BYTES + len(packed)
        if self._cached_bytes > self._cache_limit:
            self._make_room()
        item = self._cache[row] = _unpack(packed)
        return item

    def _make_room(self) -> None:
        """A miss is too cheap to pay for an LRU order, unless a plugin reads every item in turn."""
        whole = self._mapped.size + self._log.size - self._garbage_bytes + _OBJECT_BYTES * len(self)
        is_scan = time.monotonic() - self._emptied < _SCAN_SECONDS
        if is_scan and self._cache_limit < whole < _WHOLE_BYTES:
            self._cache_limit = _WHOLE_BYTES
        else:
            self._cache, self._cached_bytes = {}, 0
            self._cache_limit, self._emptied = _CACHE_BYTES, time.monotonic()

    def _packed(self, row: int) -> memoryview:
        mapped = self._mapped
        rows, row = (mapped, row) if row < mapped.count else (self._log, row - mapped.count)
        return rows.view[rows.starts.item(row) : rows.starts.item(row + 1)]


def in_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """So that a large catalogue is never in memory as objects."""
    left = iter(items)
    while chunk := list(islice(left, _CHUNK)):
        yield chunk


class _Rows:
    def __init__(self, snapshot: State | None = None) -> None:
        self.data = snapshot["rows"] if snapshot else np.zeros(0, np.uint8)
        self.starts: Ints = snapshot["row_starts"] if snapshot else np.zeros(1, np.int64)
        self.positions: Ints = snapshot["positions"] if snapshot else np.zeros(0, np.int64)
        self.view: memoryview = self.data.data
        self.count, self.size = len(self.positions), len(self.data)

    def append(self, items: Sequence[Item]) -> None:
        packed = list(map(_pack, items))
        sizes = list(map(len, packed))
        count, size = self.count + len(items), self.size + sum(sizes)
        self.data = spilled(self.data, size)
        self.view = self.data.data
        self.view[self.size : size] = b"".join(packed)
        self.starts = spilled(self.starts, count + 1)
        self.positions = spilled(self.positions, count)
        self.starts[self.count + 1 : count + 1] = self.size + np.cumsum(sizes)
        self.positions[self.count : count] = [item.position for item in items]
        self.count, self.size = count, size


def _plain(value: Any) -> Any:
    return dict(value) if isinstance(value, Mapping) else value.item()  # or a NumPy scalar


def _pack(item: Item) -> bytes:
    return msgpack.encode(item, enc_hook=_plain)


def _unpack(packed: memoryview) -> Item:
    fields = msgpack.decode(packed)
    fields[_CATEGORIES] = tuple(fields[_CATEGORIES])
    # Read-only, since plugins see them and filters go by them.
    fields[_ATTRIBUTES] = MappingProxyType(fields[_ATTRIBUTES]) if fields[_ATTRIBUTES] else EMPTY
    if notes := fields[-1]:
        fields[-1] = Notes(notes[0], tuple(notes[1]), notes[2])
    return tuple.__new__(Item, fields)
