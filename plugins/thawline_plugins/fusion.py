"""Reciprocal rank fusion (Cormack et al., 2009), with weights from the config."""

import numpy as np
from pydantic import Field, PositiveFloat

from thawline.plugin import Options, Query, Ranking, Strategy

_RANK_OFFSET = 10


class FusionOptions(Options):
    weights: dict[str, PositiveFloat] = Field(
        default_factory=dict, description="By source. Any other weighs 1."
    )
    candidate_weight: float = Field(
        0.0, ge=0, description="The weight of the order in which `candidate_ids` were given."
    )


class Fusion(Strategy):
    """Combines its sources, and the caller's order, with fixed weights."""

    options: FusionOptions
    inline = True
    needs_sources = True

    def recommend(self, query: Query) -> Ranking:
        table, listed = query.table, query.listed_items
        if unknown := self.options.weights.keys() - set(table.names):
            query.degrade(f"{self.name} has a weight for {min(unknown)}, which is not its source")
        weights = np.array([self.options.weights.get(name, 1.0) for name in table.names])
        votes = weights / (_RANK_OFFSET + table.ranks)
        if not (self.options.candidate_weight and len(listed)):
            return table.credit(query.top(table.items, votes.sum(axis=1)), votes.argmax(axis=1))
        items, ranks = np.unique(listed[query.allows(listed)], return_index=True)
        scores = self.options.candidate_weight / (_RANK_OFFSET + ranks)
        scores[items.searchsorted(table.items)] += votes.sum(axis=1)
        return query.top(items, scores)
