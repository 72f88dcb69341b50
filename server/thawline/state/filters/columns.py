"""One field of every item, and conditions worked out on such columns."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Flags, Floats, Ints
from thawline.state.filters.syntax import Comparison, Condition
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN, Kind, coders, text_code

_ORDERINGS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
_EMPTY_LIST = math.inf
_FEW = 6


class Column:
    """`first` has a code for each item, NaN if it has no value of this kind.

    The further entries of lists are in `rest`, with their items in `owners`.
    """

    def __init__(self, items: Sequence[Item], field: str, kind: Kind, version: int = 0) -> None:
        self.field, self.kind, self.version = field, kind, version
        owners: list[int] = []
        rest: list[float] = []
        first, coder_of = [math.nan] * len(items), coders(field, kind).get
        for row, value in enumerate(_values(items, field)):
            if coder := coder_of(type(value)):
                first[row] = coder(value)
            elif kind == "text" and isinstance(value, list | tuple):
                first[row] = text_code(value[0]) if value else _EMPTY_LIST
                for text in value[1:]:
                    owners.append(row)
                    rest.append(text_code(text))
        self.first: Floats = np.array(first, np.float64) + 0.0  # adding 0 turns -0 into 0
        self.rest: Floats = np.array(rest, np.float64)
        self.owners: Ints = np.array(owners, np.int64)

    @property
    def size(self) -> int:
        return 1_000 + self.first.nbytes + self.rest.nbytes + self.owners.nbytes

    def patch(self, items: Sequence[Item], numbers: Ints) -> None:
        fresh = Column([items[number] for number in numbers.tolist()], self.field, self.kind)
        if missing := len(items) - len(self.first):
            self.first = np.concatenate((self.first, np.full(missing, np.nan)))
        self.first[numbers] = fresh.first
        unchanged = np.ones(len(items), np.bool_)
        unchanged[numbers] = False
        kept = unchanged[self.owners]
        self.owners = np.concatenate((self.owners[kept], numbers[fresh.owners]))
        self.rest = np.concatenate((self.rest[kept], fresh.rest))

    def matches(self, operator: str, codes: list[float]) -> Flags:
        if operator != "=":
            return np.asarray(_ORDERINGS[operator](self.first, codes[0]))
        found = _among(self.first, codes)
        found[self.owners[np.flatnonzero(_among(self.rest, codes))]] = True
        return found


def evaluate(condition: Condition, column: Callable[[str, Kind], Column], size: int) -> Flags:
    if isinstance(condition, Comparison):
        return _compare(condition, column, size)
    mask = np.full(size, condition.needs_all)
    for part in condition.parts:
        join = np.logical_and if condition.needs_all else np.logical_or
        join(mask, evaluate(part, column, size), out=mask)
    return mask


def _compare(comparison: Comparison, column: Callable[[str, Kind], Column], size: int) -> Flags:
    found, present = np.zeros(size, np.bool_), np.zeros(size, np.bool_)
    for kind, codes in comparison.literals.items():
        values = column(comparison.field, kind)
        found |= values.matches(comparison.operator, codes)
        if comparison.negated:
            present |= ~np.isnan(values.first)
    return present & ~found if comparison.negated else found


def _values(items: Sequence[Item], field: str) -> list[Any]:
    if field in BUILT_IN:
        return list(map(BUILT_IN[field], items))
    key = field.removeprefix(ATTRIBUTE)
    return [item.attributes.get(key) for item in items]


def _among(values: Floats, codes: list[float]) -> Flags:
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
