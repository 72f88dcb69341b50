"""Maximal marginal relevance on content, with a soft cap for each category."""

import math

import numpy as np
from pydantic import Field

from thawline.plugin import (
    Flags,
    Ints,
    Options,
    Query,
    Ranking,
    Reranker,
    Vectors,
    compiled,
)

_PAGE_SIZE = 10
_POOL_SIZE = 50  # how far down the ranking a page may draw from
_RANK_COST = np.log(np.arange(1, _POOL_SIZE + 1)) / np.log(_POOL_SIZE)


class DiversityOptions(Options):
    strength: float = Field(
        0.42,
        ge=0,
        le=1,
        description="0 keeps the order, 1 seeks variety only. Requests can set it.",
    )
    category_share: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Past this share of ten slots, each further item of a category is held back.",
    )


class Diversity(Reranker):
    """Trades an item's rank against its likeness to the rest of the list."""

    options: DiversityOptions
    inline = True
    reads_events = False

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        strength = self.options.strength if query.diversity is None else query.diversity
        if not strength:
            return ranking
        if not query.on_streak or query.diversity is not None:
            return ranking.take(
                self._order(query, ranking.items, strength, self.options.category_share)
            )
        # The user keeps to one topic, so its slots are varied within it.
        order = np.arange(len(ranking))
        rows = np.flatnonzero(query.taste.continues_streak(ranking.items))
        order[rows] = rows[self._order(query, ranking.items[rows], strength, 1.0)]
        return ranking.take(order)

    def _order(self, query: Query, items: Ints, strength: float, share: float) -> Ints:
        vectors, categories = self.catalogue.vectors(items), self.catalogue.category_keys[items]
        return _diversified_order(vectors, categories, query.count, float(strength), share)


@compiled
def _diversified_order(
    vectors: Vectors, categories: Ints, count: int, strength: float, share: float
) -> Ints:
    """Each page is chosen for variety, and then keeps the strategy's order within it."""
    order, page_size = np.arange(len(vectors)), min(count, _PAGE_SIZE)
    for first in range(0, min(count, len(order)), page_size):
        rest, size = order[first:].copy(), min(page_size, count - first)
        taken = _greedy_mmr(rest[:_POOL_SIZE], vectors, categories, size, strength, share)
        for wanted in (True, False):
            for row in range(len(taken)):
                if taken[row] == wanted:
                    order[first] = rest[row]
                    first += 1
    return order


@compiled
def _greedy_mmr(
    rows: Ints, vectors: Vectors, categories: Ints, size: int, strength: float, share: float
) -> Flags:
    cap, chosen, taken = math.ceil(share * size), rows.copy(), np.zeros(len(rows), np.bool_)
    values = np.empty(len(rows))
    for rank in range(len(rows)):
        # Ranks, unlike scores, mean the same for every strategy.
        values[rank] = -(1 - strength) * _RANK_COST[rank]
    compared, category_counts = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    for slot in range(min(size, len(rows))):
        best, best_value = 0, -np.inf
        for rank, row in enumerate(rows):
            # Lazy greedy: values only fall, so an item that is behind needs no update.
            while not taken[rank] and values[rank] > best_value:
                if compared[rank] == slot:
                    best, best_value = rank, values[rank]
                    break
                other, cosine = chosen[compared[rank]], np.float32(0)
                for column in range(vectors.shape[1]):
                    cosine += vectors[row, column] * vectors[other, column]
                same_category = categories[row] != 0 and categories[row] == categories[other]
                category_counts[rank] += same_category
                over_cap = same_category and category_counts[rank] >= cap
                values[rank] -= strength * (2 * max(np.float64(cosine), 0.0) + over_cap) / size
                compared[rank] += 1
        chosen[slot], taken[best] = rows[best], True
    return taken
