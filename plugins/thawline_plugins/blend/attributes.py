"""Price, brand and other attributes of each candidate, against those of the user's items."""

import math
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np

from thawline.plugin import Attribute, Catalogue, Floats, Ints, Query, Vectors, compiled_in_place

PER_ATTRIBUTE = 2
"""For a number: its logarithm, and how far that is from the user's mean. For a text: the share of
the user's items that have the same, and whether the last one has."""

_MAX_ATTRIBUTES = 6
_MIN_COVERAGE = 0.2
_SAMPLE = 2_000
_HISTORY = 32
_UNREAD = np.inf


def choose(catalogue: Catalogue, items: Ints) -> dict[str, float | None]:
    """The commonest attributes of these items, with each number's typical level."""
    sample, values = items[:: len(items) // _SAMPLE + 1].tolist(), defaultdict(list)
    for item in sample:
        for name, value in catalogue[item].attributes.items():
            values[name].append(value)
    chosen: dict[str, float | None] = {}
    for name in sorted(values, key=lambda name: (-len(values[name]), name)):
        levels = np.array([_level(value) for value in values[name]])
        codes = {_code(value) for value in values[name]}
        if len(levels) < _MIN_COVERAGE * len(sample) or len(codes) == 1:
            continue
        if np.isnan(levels).mean() < 0.5:
            chosen[name] = float(np.nanmedian(levels))
        elif len(codes) <= len(levels) / 2:  # else it is each item's own, like a link
            chosen[name] = None
    # Numbers first, so that a feed with many text fields cannot crowd out the price.
    return dict(sorted(chosen.items(), key=lambda pair: pair[1] is None)[:_MAX_ATTRIBUTES])


class Attributes:
    """Items are read on first use, so that a large catalogue costs a start nothing."""

    def __init__(self, catalogue: Catalogue, chosen: Mapping[str, float | None]) -> None:
        self.chosen, self._catalogue = dict(chosen), catalogue
        self._typical = np.array(list(chosen.values()), np.float64)
        self._table = np.empty((0, len(chosen)), np.float32)

    def update(self, items: Sequence[int]) -> None:
        self._table[[item for item in items if item < len(self._table)]] = _UNREAD

    def describe(
        self, features: Vectors, queries: Sequence[Query], items: Ints, offsets: Ints
    ) -> None:
        """Write the last columns of `features`, whose rows are the queries' candidates."""
        if len(self._table) < len(self._catalogue):
            room = len(self._catalogue) * 9 // 8 - len(self._table)
            self._table = np.pad(self._table, ((0, room), (0, 0)), constant_values=_UNREAD)
        histories = [query.history.items[-_HISTORY:] for query in queries]
        own, starts = np.concatenate(histories), np.array([0, *accumulate(map(len, histories))])
        if _has_unread(self._table, items, own):
            both = np.union1d(items, own)
            self._read(both[self._table[both, 0] == _UNREAD])
        _describe(features, self._table, self._typical, items, offsets, own, starts)

    def _read(self, items: Ints) -> None:
        readers = [(name, _code if each is None else _level) for name, each in self.chosen.items()]
        rows = (self._catalogue[item].attributes for item in items.tolist())
        self._table[items] = [[read(row.get(name)) for name, read in readers] for row in rows]


def _level(value: Attribute | None) -> float:
    if isinstance(value, int | float) and math.isfinite(value):
        return math.copysign(math.log1p(abs(value)), value)
    return math.nan


def _code(value: Attribute | None) -> float:
    """A hash that fits a float32."""
    return math.nan if value is None else zlib.crc32(repr(value).encode()) >> 8


@compiled_in_place
def _has_unread(table: Vectors, items: Ints, own: Ints) -> bool:
    found = False
    for at in range(len(items) + len(own)):
        found |= table[items[at] if at < len(items) else own[at - len(items)], 0] == _UNREAD
    return found


@compiled_in_place
def _describe(
    features: Vectors,
    table: Vectors,
    typical: Floats,
    items: Ints,
    offsets: Ints,
    own: Ints,
    starts: Ints,
) -> None:
    for query in range(len(offsets) - 1):
        rows, history = (
            slice(offsets[query], offsets[query + 1]),
            own[starts[query] : starts[query + 1]],
        )
        for at in range(len(typical)):
            first = features.shape[1] - PER_ATTRIBUTE * (len(typical) - at)
            cells = features[rows, first : first + PER_ATTRIBUTE]
            if math.isnan(typical[at]):
                _of_text(cells, table[:, at], items[rows], history)
            else:
                _of_number(cells, table[:, at], items[rows], history, typical[at])


@compiled_in_place
def _of_number(cells: Vectors, levels: Vectors, items: Ints, history: Ints, typical: float) -> None:
    total, count = typical, 1
    for item in history:
        if not math.isnan(levels[item]):
            total, count = total + levels[item], count + 1
    for row, item in enumerate(items):
        level = typical if math.isnan(levels[item]) else levels[item]
        cells[row, 0], cells[row, 1] = level - typical, abs(level - total / count)


@compiled_in_place
def _of_text(cells: Vectors, codes: Vectors, items: Ints, history: Ints) -> None:
    for row in range(len(items) if len(history) else 0):
        code, same = codes[items[row]], 0
        for item in history:
            same += codes[item] == code
        cells[row, 0], cells[row, 1] = same / len(history), codes[history[-1]] == code
