"""What a strategy's sources said."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thawline.plugin.arrays import Floats, Ints, compiled
from thawline.plugin.ranking import Ranking, text_of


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

    @classmethod
    def of(cls, names: Sequence[str], rankings: Sequence[Ranking]) -> "Table":
        items = np.concatenate([ranking.items for ranking in rankings])
        scores = np.concatenate([ranking.scores for ranking in rankings])
        sizes = np.array([len(ranking.items) for ranking in rankings])
        return cls(names, rankings, *_spread(items, scores, sizes))

    def fill(self, column: int, scores: Floats) -> None:
        """Take a source's `score` for the rows that it did not propose."""
        if scores.shape != self.items.shape:
            raise ValueError("`score` must return one number for each item")
        _fill(self.scores, column, np.array(scores))

    def credit(self, ranking: Ranking, columns: Ints | None = None) -> Ranking:
        """Give each item of `ranking` the source and reason that one of the sources gave it.

        `columns` names that source for each row of the table, and it must have proposed the
        item. By default it is the source that placed the item highest.
        """
        chosen = self.ranks.argmin(axis=1) if columns is None else columns
        origins: dict[int, Ranking] = {}

        def origin(item: int) -> Ranking:
            if item not in origins:
                origins[item] = self.rankings[chosen[self.items.searchsorted(item)]]
            return origins[item]

        ranking.source = lambda item: text_of(origin(item).source, item)
        ranking.reason = lambda item: text_of(origin(item).reason, item)
        return ranking


@compiled
def _spread(items: Ints, scores: Floats, sizes: Ints) -> tuple[Ints, Floats, Floats]:
    union, rows, size = np.empty_like(items), np.empty_like(items), 0
    for entry in np.argsort(items, kind="mergesort"):
        if size == 0 or union[size - 1] != items[entry]:
            union[size] = items[entry]
            size += 1
        rows[entry] = size - 1
    table, ranks = np.full((size, len(sizes)), np.nan), np.full((size, len(sizes)), np.inf)
    entry = 0
    for column in range(len(sizes)):
        for rank in range(sizes[column]):
            table[rows[entry], column], ranks[rows[entry], column] = scores[entry], rank
            entry += 1
    return union[:size], table, ranks


@compiled
def _fill(table: Floats, column: int, scores: Floats) -> None:
    for row in range(len(scores)):
        if np.isnan(table[row, column]) and np.isfinite(scores[row]):
            table[row, column] = scores[row]
