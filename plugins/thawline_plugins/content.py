"""Items like those that the user chose, or says that they like."""

import numpy as np

from thawline.plugin import Floats, Ints, Query, Ranking, Strategy, Vectors


class Content(Strategy):
    inline = True

    def recommend(self, query: Query) -> Ranking:
        return query.top(*self.catalogue.nearest(self._wanted(query), 2 * query.limit))

    def score(self, query: Query, items: Ints) -> Floats:
        return (self.catalogue.vectors(items) @ self._wanted(query)).astype(np.float64)

    def _wanted(self, query: Query) -> Vectors:
        chosen = self.catalogue.vectors(query.history.items[-10:])
        wanted: Vectors = chosen.sum(axis=0) + self.catalogue.encode(query.interests).sum(axis=0)
        return wanted / (np.linalg.norm(wanted) or np.float32(1))
