"""Maximal marginal relevance on content, with a soft cap for each category."""

import math

import numpy as np
from pydantic import Field

from thawline.plugin import (
    Changes,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    Reranker,
    Vectors,
    compiled,
)


class DiversityOptions(Options):
    strength: float = Field(
        0.3, ge=0, le=1, description="0 keeps the order, 1 seeks variety only. Requests can set it."
    )
    category_share: float = Field(
        0.5,
        gt=0,
        le=1,
        description="Past this share of a list, each further item of a category is held back more.",
    )


class Diversity(Reranker):
    """Fills a list one slot at a time, trading an item's rank against what is already in it."""

    options: DiversityOptions
    inline = True

    def setup(self) -> None:
        self._categories: Ints = np.zeros(0, np.int64)
        self.update(Changes(items=range(len(self.catalogue))))

    def update(self, changes: Changes) -> None:
        if not changes.items:
            return
        if (missing := len(self.catalogue) - len(self._categories)) > 0:
            self._categories = np.pad(self._categories, (0, missing + len(self.catalogue) // 4))
        firsts = [self.catalogue[item].categories[:1] for item in changes.items]
        self._categories[list(changes.items)] = [hash(first) if first else 0 for first in firsts]

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        strength = self.options.strength if query.diversity is None else query.diversity
        if not strength:
            return ranking
        cap = math.ceil(self.options.category_share * query.count)
        vectors, categories = self.catalogue.vectors(ranking.items), self._categories[ranking.items]
        return ranking.take(_order(ranking.scores, vectors, categories, query.count, strength, cap))


@compiled
def _order(
    scores: Floats, vectors: Vectors, categories: Ints, count: int, strength: float, cap: int
) -> Ints:
    size = len(scores)
    # Ranks, unlike scores, mean the same for every strategy.
    merit = (1 - strength) * (1 - np.log(np.arange(1, size + 1)) / np.log(50))
    order, taken = np.empty(size, np.int64), np.zeros(size, np.bool_)
    likeness, peers = np.zeros(size), np.zeros(size, np.int64)
    compared = np.zeros(size, np.int64)
    for slot in range(size):
        best, best_value = -1, -np.inf
        for row in range(size):
            if taken[row]:
                continue
            if slot >= count:
                best = row
                break
            if merit[row] <= best_value:  # and merit only falls from here
                break
            for other in order[compared[row] : slot]:
                cosine = np.float32(0)
                for column in range(vectors.shape[1]):
                    cosine += vectors[row, column] * vectors[other, column]
                likeness[row] = max(likeness[row], cosine)
                peers[row] += categories[row] != 0 and categories[row] == categories[other]
            compared[row] = slot
            value = merit[row] - strength * (likeness[row] + max(peers[row] + 1 - cap, 0) / cap)
            if value > best_value:
                best, best_value = row, value
        order[slot], taken[best] = best, True
    return order
