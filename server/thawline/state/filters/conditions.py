"""A filter as a tree. Its nodes are hashable, so that equal conditions can share an answer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from thawline.state.filters.values import Kind

Literals = tuple[tuple[Kind, tuple[float, ...]], ...]
"""The codes of some values, by kind."""

EXISTS = "exists"


class Variable(NamedTuple):
    scope: str
    """`profile`, `context`, `anchor` or `events`."""
    key: str
    factor: float = 1.0
    age: int | None = None
    """How far back events count."""

    @property
    def name(self) -> str:
        return f"${self.scope}.{self.key}" if self.key else f"${self.scope}"


class Comparison(NamedTuple):
    field: str
    operator: str
    """An ordering with one literal, "=" for equality with any of them, or `EXISTS`."""
    literals: Literals
    position: int
    negated: bool = False
    categories: tuple[str, ...] = ()
    """The texts that `category` is compared with."""


class Unbound(NamedTuple):
    """A comparison with a variable on one side or both."""

    field: str | Variable
    operator: str
    literals: Literals | Variable
    position: int
    negated: bool = False


class Junction(NamedTuple):
    needs_all: bool
    parts: tuple["Condition", ...]


Condition = Comparison | Unbound | Junction

ALWAYS, NEVER = Junction(True, ()), Junction(False, ())


def by_kind(codes: Iterable[tuple[Kind, float]]) -> Literals:
    grouped: dict[Kind, list[float]] = {}
    for kind, code in codes:
        grouped.setdefault(kind, []).append(code)
    return tuple((kind, tuple(grouped[kind])) for kind in sorted(grouped))


def comparisons(condition: Condition) -> Iterator[Comparison | Unbound]:
    if isinstance(condition, Junction):
        for part in condition.parts:
            yield from comparisons(part)
    else:
        yield condition


def joined(needs_all: bool, conditions: Iterable[Condition]) -> Junction:
    merged: dict[object, Condition] = {}
    for place, part in enumerate(conditions):
        # `a = 1 OR a = 2` becomes `a IN (1, 2)`, and `a != 1 AND a != 2` its negation: one pass.
        if isinstance(part, Comparison) and part.operator == "=" and part.negated == needs_all:
            # Literals of other kinds stay apart, since they differ in what counts as missing.
            key = part.field, *dict(part.literals)
            first = merged.get(key)
            merged[key] = _merged(first, part) if isinstance(first, Comparison) else part
        else:
            merged[place] = part
    return Junction(needs_all, tuple(merged.values()))


def negated(condition: Condition) -> Condition:
    """NOT moves down to the comparisons, where a missing value fails either way, as in SQL."""
    if isinstance(condition, Junction):
        return Junction(not condition.needs_all, tuple(map(negated, condition.parts)))
    return condition._replace(negated=not condition.negated)


def _merged(first: Comparison, second: Comparison) -> Comparison:
    more = dict(second.literals)
    literals = tuple((kind, codes + more[kind]) for kind, codes in first.literals)
    return first._replace(literals=literals, categories=first.categories + second.categories)
