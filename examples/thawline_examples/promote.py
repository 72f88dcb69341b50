"""A reranker for business rules. The host still keeps out whatever is ineligible."""

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from thawline.plugin import Options, Query, Ranking, Reranker


class PromoteOptions(Options):
    boosts: dict[str, PositiveFloat] = Field(default_factory=dict)
    """By category: 2 halves an item's rank, and 0.5 doubles it."""
    pins: dict[str, PositiveInt] = Field(default_factory=dict)
    """By item id: the slot that it takes, from 1."""


class Promote(Reranker):
    """Boosts categories, and pins items to slots."""

    options: PromoteOptions
    inline = True

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        # Ranks mean the same for every strategy, which scores do not.
        ranks = [rank / self._boost(item) for rank, item in enumerate(ranking.items, 1)]
        boosted = ranking.take(np.argsort(ranks, kind="stable"))
        slots = {
            int(item): slot - 1
            for item_id, slot in self.options.pins.items()
            for item in self.catalogue.numbers([item_id])
        }
        pinned = query.top(list(slots), np.zeros(len(slots)), reason="Featured")
        result = pinned.then(boosted)
        result.pinned = slots
        return result

    def _boost(self, item: int) -> float:
        boosts = self.options.boosts
        return max(
            (boosts[name] for name in self.catalogue[item].categories if name in boosts), default=1
        )
