"""One field of a block of items as arrays, and conditions evaluated on such columns."""

import math
from collections.abc import Callable, Generator, Sequence
from itertools import chain
from typing import TypeVar, cast

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Flags, Floats, Ints
from thawline.state.filters.conditions import EXISTS, Comparison, Condition, Junction
from thawline.state.filters.values import Kind, coders, read, text_codes

_T = TypeVar("_T")
Steps = Generator[None, None, _T]
"""Work that yields wherever it may be paused."""

_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
LIST = math.inf
"""The text code of a value that is a list."""
_FEW = 6


class Column:
    """`codes` has one for each row, NaN if the item has no value of this kind.

    The entries of lists are in `entries`, with their rows in `owners`.
    """

    def __init__(self, field: str, kind: Kind) -> None:
        self.field, self.kind = field, kind
        self.codes: Floats = np.empty(0)
        self.entries: Floats = np.empty(0)
        self.owners = np.empty(0, np.uint16)
        self.version = 0
        self.stale: Ints = np.empty(0, np.int64)
        """The rows that must still be read to reach `version`."""

    @property
    def size(self) -> int:
        arrays = self.codes, self.entries, self.owners, self.stale
        return 3_000 + sum(array.nbytes for array in arrays)

    def read(self, rows: Ints, items: Sequence[Item]) -> None:
        """Fill these rows, which are sorted, from one item each."""
        values, coder_of = read(items, self.field), coders(self.field, self.kind).get
        codes = [coder(v) if (coder := coder_of(type(v))) else math.nan for v in values]
        if rows[0] < len(self.codes) and len(self.owners):
            kept = np.isin(self.owners, rows, invert=True, kind="table")
            self.owners, self.entries = self.owners[kept], self.entries[kept]
        if (missing := rows[-1] + 1 - len(self.codes)) > 0:
            self.codes = np.concatenate((self.codes, np.full(missing, np.nan)))
        self.codes[rows] = np.array(codes) + 0.0  # adding 0 turns -0 into 0
        if self.kind == "text":
            places = [place for place, value in enumerate(values) if type(value) in (list, tuple)]
            if lists := [values[place] for place in places]:
                self.codes[rows[places]] = LIST
                owners = np.repeat(rows[places].astype(np.uint16), list(map(len, lists)))
                self.owners = np.concatenate((self.owners, owners))
                self.entries = np.append(self.entries, text_codes(chain.from_iterable(lists)))

    def matches(self, operator: str, codes: Sequence[float]) -> Flags:
        if operator != "=":
            return np.asarray(_ORDERINGS[operator](self.codes, codes[0]))
        found = _among(self.codes, codes)
        if len(self.entries):
            found[self.owners[np.flatnonzero(_among(self.entries, codes))]] = True
        return found


Columns = Callable[[str, Kind], Steps[Column | None]]
"""Gives a column, or None for a field that no item has."""


def finish(steps: Steps[_T]) -> _T:
    try:
        while True:
            next(steps)
    except StopIteration as done:
        return cast(_T, done.value)


def evaluate(condition: Condition, columns: Columns, size: int) -> Steps[Flags]:
    if isinstance(condition, Comparison):
        return (yield from _compare(condition, columns, size))
    assert isinstance(condition, Junction)
    mask = np.full(size, condition.needs_all)
    join = np.logical_and if condition.needs_all else np.logical_or
    for part in condition.parts:
        join(mask, (yield from evaluate(part, columns, size)), out=mask)
        yield
    return mask


def _compare(comparison: Comparison, columns: Columns, size: int) -> Steps[Flags]:
    found, present = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    if comparison.operator == EXISTS:
        if column := (yield from columns(comparison.field, "presence")):
            present = ~np.isnan(column.codes[:size])
        return present ^ comparison.negated
    for kind, codes in comparison.literals:
        if column := (yield from columns(comparison.field, kind)):
            # The block may have grown during a pause.
            found |= column.matches(comparison.operator, codes)[:size]
            if comparison.negated:
                present |= ~np.isnan(column.codes[:size])
    return present & ~found if comparison.negated else found


def _among(values: Floats, codes: Sequence[float]) -> Flags:
    if len(codes) <= _FEW:
        found: Flags = values == codes[0]
        for code in codes[1:]:
            found |= values == code
        return found
    # `isin` would sort the whole column, so a table of buckets rules out most of it first.
    wanted = np.zeros(2**16, np.bool_)
    wanted[_buckets(np.array(codes))] = True
    found = wanted[_buckets(values)]
    rows = np.flatnonzero(found)
    ordered = np.sort([*codes, math.nan])
    found[rows] = ordered[ordered.searchsorted(values[rows])] == values[rows]
    return found


def _buckets(codes: Floats) -> Ints:
    mixed = codes.view(np.uint64) >> np.uint64(24)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    mixed >>= np.uint64(48)
    return mixed.view(np.int64)
