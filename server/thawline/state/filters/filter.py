"""One request's filter, and the answer that it shares with every equal one."""

from dataclasses import dataclass

import numpy as np

from thawline.plugin import Flags, Ints
from thawline.state.filters.binding import Binder
from thawline.state.filters.columns import Steps
from thawline.state.filters.conditions import Comparison, Condition, comparisons
from thawline.state.filters.expression import Expression


class Selection:
    def __init__(self, condition: Condition) -> None:
        self.condition = condition
        self.mask: Flags = np.empty(0, np.bool_)
        """By item; it may be longer than the catalogue."""
        self.items: Ints = np.empty(0, np.int64)
        """The matches, sorted."""
        self.version = 0
        self.refresh: Steps[None] | None = None
        """Unfinished work, which every caller of the same filter helps to finish."""
        leaves = [each for each in comparisons(condition) if isinstance(each, Comparison)]
        self.comparisons = len(leaves)
        literals = sum(len(codes) for each in leaves for _, codes in each.literals)
        self._fixed_size = 30_000 + 1_000 * len(leaves) + 100 * literals

    @property
    def size(self) -> int:
        return self._fixed_size + self.mask.nbytes + self.items.nbytes


@dataclass(slots=True)
class Filter:
    """An item passes if it is in the selection, in `only` if that is set, and not in `without`."""

    expressions: list[Expression]
    binder: Binder
    selection: Selection
    key: object

    @property
    def only(self) -> Ints | None:
        return self.binder.only

    @property
    def without(self) -> Ints:
        return self.binder.without

    @property
    def items(self) -> Ints:
        """All that pass, sorted."""
        if self.only is not None:
            return self.only[self.passes(self.only)]
        if len(self.without):
            return np.flatnonzero(self.flags(len(self.selection.mask)))
        return self.selection.items

    def passes(self, items: Ints) -> Flags:
        mask = self.selection.mask
        passes: Flags = items < len(mask)
        passes[passes] = mask[items[passes]]
        if self.only is not None:
            passes &= np.isin(items, self.only)
        if len(self.without):
            passes &= np.isin(items, self.without, invert=True)
        return passes

    def flags(self, size: int) -> Flags:
        """`passes` for the first `size` items, several times quicker."""
        flags = np.zeros(size, np.bool_)
        if self.only is None:
            flags[: len(self.selection.mask)] = self.selection.mask[:size]
        else:
            flags[self.items] = True
        flags[self.without] = False
        return flags

    def missing(self, expression: Expression) -> list[str]:
        """The variables that it needs, and that have no value."""
        return [
            each.name
            for each in expression.variables
            if each.name not in expression.optional and self.binder.value(each) is None
        ]
