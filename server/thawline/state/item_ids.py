"""Items' ids and numbers: those of a snapshot, mapped, and those added since."""

from collections.abc import Iterable, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Ints, State, compiled_in_place, read_only
from thawline.plugin.arrays import inlined
from thawline.state.int_map import Slots, slot, slots_for

_Text = NDArray[np.uint8]
"""Ids in UTF-8, each followed by a NUL, which no id holds."""
_ARRAYS = "id_text", "id_starts", "id_keys", "id_values"


class ItemIds(Sequence[str]):
    def __init__(self, snapshot: State) -> None:
        text, starts, keys, values = (read_only(snapshot[name]) for name in _ARRAYS)
        self._table = text, starts, (keys, values)
        self._text, self._starts, self._mapped = text.data, starts.data, len(starts) - 1
        self._added: list[str] = []
        self._numbers: dict[str, int] = {}

    @staticmethod
    def build(item_ids: Sequence[str]) -> State:
        text = np.frombuffer(_joined(item_ids), np.uint8)
        starts = np.append(0, np.flatnonzero(text == 0) + 1)
        _fill(text, starts, slots := slots_for(len(item_ids)))
        return dict(zip(_ARRAYS, (text, starts, *slots), strict=True))

    def __len__(self) -> int:
        return self._mapped + len(self._added)

    @overload
    def __getitem__(self, number: int) -> str: ...
    @overload
    def __getitem__(self, number: slice) -> list[str]: ...
    def __getitem__(self, number: Any) -> Any:
        found = range(len(self))[number]
        return self.of(found) if isinstance(found, range) else self.of([found])[0]

    def of(self, numbers: Iterable[int]) -> list[str]:
        text, starts, mapped, added = self._text, self._starts, self._mapped, self._added
        return [
            text[starts[n] : starts[n + 1] - 1].tobytes().decode()
            if n < mapped
            else added[n - mapped]
            for n in numbers
        ]

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        """In order, without the unknown ones."""
        added = self._numbers
        if not (self._mapped and len(item_ids)):
            return np.array([added[each] for each in item_ids if each in added], np.int64)
        wanted, found = _joined(item_ids), np.empty(len(item_ids), np.int64)
        if wanted.count(0) > len(found):
            return self.numbers([each for each in item_ids if "\0" not in each])
        if not _find(*self._table, np.frombuffer(wanted, np.uint8), found):
            return found
        if added:
            missed = np.flatnonzero(found < 0)
            found[missed] = [added.get(item_ids[row], -1) for row in missed.tolist()]
        return found[found >= 0]

    def append(self, item_id: str) -> None:
        self._added.append(item_id)
        self._numbers[item_id] = self._mapped + len(self._added) - 1


def _joined(item_ids: Sequence[str]) -> bytes:
    return "\0".join([*item_ids, ""]).encode(errors="surrogatepass")


@inlined
def _hash(text: _Text, start: int) -> tuple[int, int]:
    """FNV-1a of the id that begins here, and where the next one begins."""
    code = np.uint64(0xCBF29CE484222325)
    while text[start]:
        code, start = (code ^ np.uint64(text[start])) * np.uint64(0x100000001B3), start + 1
    return int(np.int64(code >> np.uint64(1))), start + 1


@compiled_in_place
def _fill(text: _Text, starts: Ints, slots: Slots) -> None:
    """A value is a number plus 1. An id whose hash is taken gets the next key that is free."""
    for number in range(len(starts) - 1):
        key = _hash(text, starts[number])[0]
        while slots[1][slot(slots, key)]:
            key += 1
        at = slot(slots, key)
        slots[0][at], slots[1][at] = key, number + 1


@compiled_in_place
def _find(text: _Text, starts: Ints, slots: Slots, wanted: _Text, into: Ints) -> int:
    """Write each wanted id's number, or -1, and count the latter."""
    start = missed = 0
    for row in range(len(into)):
        key, end = _hash(wanted, start)
        number = slots[1][slot(slots, key)] - 1
        while number >= 0:
            own, same = starts[number], 0
            while start + same < end and text[own + same] == wanted[start + same]:
                same += 1
            if start + same == end:
                break
            key += 1
            number = slots[1][slot(slots, key)] - 1
        into[row], start = number, end
        missed += number < 0
    return missed
