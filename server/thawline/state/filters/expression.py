"""A filter's text once it is parsed."""

from thawline.state.filters.conditions import EXISTS, Comparison, Variable, comparisons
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
