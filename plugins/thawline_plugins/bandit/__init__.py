"""Exploits its sources."""

from thawline.plugin import Query, Ranking, Strategy


class Bandit(Strategy):
    inline = True
    needs_sources = True

    def recommend(self, query: Query) -> Ranking:
        ranking, *others = query.table.rankings
        for other in others:
            ranking = ranking.then(other)
        return ranking.take(slice(query.limit))
