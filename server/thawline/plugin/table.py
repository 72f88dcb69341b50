"""What a strategy's sources said."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from thawline.plugin.arrays import Floats, Ints, compiled_in_place
from thawline.plugin.ranking import Label, Ranking


@dataclass(slots=True)
class Table:
    """Candidates × sources. It is the same in training and in serving."""

    names: Sequence[str]
    """The sources, in the config's order."""
    rankings: Sequence[Ranking]
    """Each source's own answer; empty if it failed."""
    items: Ints
    """Every item that a source proposed, sorted by number. All are eligible."""
    scores: Floats
    """NaN where a source has no opinion."""
    ranks: Floats
    """An item's place in a source's own answer, from 0; infinite where it is not in it."""
    finders: Ints
    """For each item, the column of the source that placed it highest."""

    @classmethod
    def of(cls, names: Sequence[str], rankings: Sequence[Ranking]) -> "Table":
        items = np.concatenate([ranking.items for ranking in rankings])
        scores = np.concatenate([ranking.scores for ranking in rankings])
        sizes = np.array([len(ranking.items) for ranking in rankings])
        union, cells = np.empty((2, len(items)), np.int64), np.empty((2, len(items), len(names)))
        size = _spread(items, scores, sizes, items.argsort(), union, cells)
        union.flags.writeable = False  # sources index their arrays by `items`, unchecked
        return cls(
            names, rankings, union[0, :size], cells[0, :size], cells[1, :size], union[1, :size]
        )

    def without(self, names: Collection[str]) -> "Table":
        """The table as it would be, had these sources not been asked."""
        pairs = zip(self.names, self.rankings, strict=True)
        table = Table.of(self.names, [Ranking.empty() if n in names else r for n, r in pairs])
        rows = self.items.searchsorted(table.items)
        for column, name in enumerate(self.names):
            if name not in names:
                table.fill(column, self.scores[rows, column])
        return table

    def fill(self, column: int, scores: ArrayLike) -> None:
        """Take a source's `score` for the rows that it did not propose."""
        scores = np.array(scores, np.float64)
        if scores.shape != self.items.shape:
            raise ValueError("`score` must return one number for each item")
        _fill(self.scores, column, scores)

    def credit(self, ranking: Ranking, columns: Ints | None = None) -> Ranking:
        """Give each item of `ranking` the source and reason that one of the sources gave it.

        `columns` names that source for each row of the table, and it must have proposed the
        item. By default it is the source that placed the item highest.
        """
        rankings, items = self.rankings, self.items.data
        finders = (self.finders if columns is None else columns).data

        def credited(labels: list[Label]) -> Label:
            def text(item: int) -> str:  # called only for the items that are shown
                label = labels[finders[bisect_left(items, item)]]
                return label if isinstance(label, str) else label(item)

            return text

        ranking.source = credited([each.source for each in rankings])
        ranking.reason = credited([each.reason for each in rankings])
        return ranking


@compiled_in_place
def _spread(
    items: Ints, scores: Floats, sizes: Ints, order: Ints, union: Ints, cells: Floats
) -> int:
    """Lay the entries out by item: items and finders in `union`, scores and ranks in `cells`."""
    size = best = 0
    for entry in order:
        if size == 0 or union[0, size - 1] != items[entry]:
            union[0, size], best = items[entry], len(items) * len(sizes)
            for column in range(len(sizes)):
                cells[0, size, column], cells[1, size, column] = np.nan, np.inf
            size += 1
        column, rank = 0, entry
        while rank >= sizes[column]:
            column, rank = column + 1, rank - sizes[column]
        cells[0, size - 1, column], cells[1, size - 1, column] = scores[entry], rank
        if rank * len(sizes) + column < best:
            union[1, size - 1], best = column, rank * len(sizes) + column
    return size


@compiled_in_place
def _fill(table: Floats, column: int, scores: Floats) -> None:
    for row in range(len(scores)):
        own, given = table[row, column], scores[row]
        table[row, column] = given if np.isnan(own) & np.isfinite(given) else own
