"""A filter's text once it is parsed."""

from collections.abc import Iterator

from thawline.state.filters.conditions import (
    EXISTS,
    Comparison,
    Condition,
    Junction,
    Unbound,
    Variable,
    comparisons,
)
from thawline.state.filters.syntax import parse


class Expression:
    def __init__(self, text: str) -> None:
        self.condition = parse(text)
        leaves = list(comparisons(self.condition))
        self.fields: dict[str, int] = {}
        """The item fields that it compares, each with its first position."""
        self.variables: list[Variable] = []
        for each in leaves:
            if isinstance(each.field, str):
                self.fields.setdefault(each.field, each.position)
            self.variables += [v for v in (each.field, each.literals) if isinstance(v, Variable)]
        self.optional = {
            each.field.name if isinstance(each.field, Variable) else each.field
            for each in leaves
            if each.operator == EXISTS
        }
        """The fields and variables that it tests with IS NULL, and so expects to be missing."""
        self.categories = {
            name: each.negated
            for each in leaves
            if isinstance(each, Comparison)
            for name in each.categories
        }
        """Those that it names, and whether that is to rule them out."""
        self.size = 1_500 + 500 * len(leaves) + 30 * len(text)

    def earlier_events(self) -> Iterator[tuple[str, bool]]:
        """For each `item_id [NOT] IN $events.TYPE` that must hold: the type, and whether IN."""
        for each in _required(self.condition):
            match each:
                case Unbound("item_id", _, Variable("events", kind, _, None), _, negated) if kind:
                    yield kind, not negated


def _required(condition: Condition) -> Iterator[Condition]:
    if isinstance(condition, Junction) and condition.needs_all:
        for part in condition.parts:
            yield from _required(part)
    else:
        yield condition
