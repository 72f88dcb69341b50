"""Puts one request's values into a filter's tree. They never pass through the parser."""

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from thawline.domain.log import Item
from thawline.domain.records import EMPTY, Attribute
from thawline.plugin import History, Ints
from thawline.plugin.arrays import NO_ITEMS
from thawline.plugin.history import NO_HISTORY
from thawline.state.filters.conditions import (
    ALWAYS,
    EXISTS,
    NEVER,
    Comparison,
    Condition,
    Junction,
    Literals,
    Unbound,
    Variable,
    by_kind,
)
from thawline.state.filters.values import Kind, field_name, read, text_code, time_code

_OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_EMPTY_LIST: Literals = (("text", ()),)


class Values(NamedTuple):
    """What the variables of one request stand for."""

    profile: Mapping[str, Attribute] = EMPTY
    context: Mapping[str, str] = EMPTY
    anchor: Item | None = None
    history: History = NO_HISTORY
    now: int = 0


class Binder:
    def __init__(self, values: Values, items: Sequence[Item]) -> None:
        self._values, self._items = values, items
        self.only: Ints | None = None
        """From `bind_apart`: the items outside which nothing passes, sorted."""
        self.without = NO_ITEMS
        """From `bind_apart`: items that fail whatever the rest says."""

    def bind(self, condition: Condition) -> Condition:
        """The condition without variables, less the parts that their values have decided."""
        if isinstance(condition, Junction):
            return _simplified(condition.needs_all, list(map(self.bind, condition.parts)))
        return self._comparison(condition) if isinstance(condition, Unbound) else condition

    def bind_apart(self, condition: Condition) -> Condition:
        """`bind`, with a required `item_id [NOT] IN $events` moved to `only` or `without`.

        What is left is then the same for many users, and costs no pass over the catalogue.
        """
        match condition:
            case Junction(True, parts):
                return _simplified(True, list(map(self.bind_apart, parts)))
            case Unbound("item_id", _, Variable("events") as events, _, True):
                self.without = np.append(self.without, self._event_items(events))
            case Unbound("item_id", _, Variable("events") as events):
                items = self._event_items(events)
                self.only = items if self.only is None else np.intersect1d(self.only, items)
            case _:
                return self.bind(condition)
        return ALWAYS

    def value(self, variable: Variable, field: str = "item_id") -> Any:
        """None if it is missing. Events stand for this field of their items."""
        values = self._values
        match variable.scope:
            case "profile":
                return values.profile.get(variable.key)
            case "context":
                return values.context.get(variable.key)
            case "anchor":
                return values.anchor and read([values.anchor], field_name(variable.key))[0]
        items = [self._items[item] for item in self._event_items(variable).tolist()]
        return [entry for value in read(items, field) for entry in _entries(value)]

    def _comparison(self, unbound: Unbound) -> Condition:
        left, relation, right, position, negated = unbound
        if isinstance(right, Variable):
            right = self._literals(right, relation, left if isinstance(left, str) else "item_id")
            if right == _EMPTY_LIST:
                return ALWAYS if negated else NEVER
        if isinstance(left, str):
            return Comparison(left, relation, right, position, negated) if right else NEVER
        if relation == EXISTS:
            return ALWAYS if bool(_entries(self.value(left))) != negated else NEVER
        holds = _holds(self._literals(left, relation, "item_id"), relation, right)
        return NEVER if holds is None or holds == negated else ALWAYS

    def _literals(self, variable: Variable, relation: str, field: str) -> Literals:
        """Empty for a value that is missing, or that this relation cannot take."""
        value = self.value(variable, field)
        if isinstance(value, list | tuple) and (relation != "=" or not value):
            return _EMPTY_LIST if relation == "=" else ()
        as_time = relation != "=" or field == "publish_time"
        return by_kind(
            (kind, code)
            for entry in _entries(value)
            for kind, code in _codes(entry, variable, as_time)
            if not math.isnan(code)
        )

    def _event_items(self, variable: Variable) -> Ints:
        history, now = self._values.history, self._values.now
        events = history.events(variable.key) if variable.key else history.events()
        since = events.times.searchsorted(now - variable.age) if variable.age else 0
        items = np.unique(events.items[since:])
        return items[: items.searchsorted(len(self._items))]


def _entries(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _codes(value: Any, variable: Variable, as_time: bool) -> Iterator[tuple[Kind, float]]:
    if isinstance(value, str):
        yield ("time", time_code(value)) if as_time else ("text", text_code(value))
        if variable.scope == "context":  # which can hold nothing but text
            with suppress(ValueError):
                meant = value == "true" if value in ("true", "false") else float(value)
                yield from _codes(meant, variable, as_time)
    elif isinstance(value, bool):
        yield "boolean", math.nan if as_time else float(value)
    elif variable[:2] == ("anchor", "publish_time"):
        yield "time", float(value)
    elif math.isfinite(value):
        yield "number", value * variable.factor + 0.0  # adding 0 turns -0 into 0


def _holds(left: Literals, relation: str, right: Literals) -> bool | None:
    """None where the two sides have no kind in common."""
    theirs = dict(right)
    if not (pairs := [(codes, theirs[kind]) for kind, codes in left if kind in theirs]):
        return None
    if relation == "=":
        return any(not set(ours).isdisjoint(others) for ours, others in pairs)
    return any(_OPERATORS[relation](ours[0], others[0]) for ours, others in pairs)


def _simplified(needs_all: bool, parts: list[Condition]) -> Condition:
    neutral, decisive = (ALWAYS, NEVER) if needs_all else (NEVER, ALWAYS)
    if decisive in parts:
        return decisive
    left = tuple(part for part in parts if part != neutral)
    return left[0] if len(left) == 1 else Junction(needs_all, left)
