"""Combines its sources, with weights learnt from replayed requests."""

from thawline.plugin import Query, Ranking, Strategy

_RANK_OFFSET = 10


class Blend(Strategy):
    inline = True
    needs_sources = True

    def recommend(self, query: Query) -> Ranking:
        table = query.table
        scores = (1 / (_RANK_OFFSET + table.ranks)).sum(axis=1)
        return table.credit(query.top(table.items, scores))
