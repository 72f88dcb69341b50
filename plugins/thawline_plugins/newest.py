"""The most recently published items."""

import numpy as np

from thawline.plugin import HOUR, Floats, Ints, Query, Ranking, Strategy


class Newest(Strategy):
    inline = True

    def recommend(self, query: Query) -> Ranking:
        items = np.arange(len(self.catalogue))[::-1]
        return query.top(items, self.score(query, items), "New")

    def score(self, query: Query, items: Ints) -> Floats:
        return 1 / (1 + np.maximum(query.now - self.catalogue.publish_times[items], 0) / HOUR)
