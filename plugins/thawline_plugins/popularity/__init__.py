"""What is trending."""

import numpy as np

from thawline.plugin import (
    DAY,
    Changes,
    Floats,
    Ints,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
)


class Popularity(Strategy):
    inline = True

    def setup(self) -> None:
        self.levels = np.empty(0)

    def fit(self, data: TrainingData) -> State:
        self._count(data.events.liked.items, data.events.liked.times)
        return self.snapshot()

    def load(self, state: State) -> None:
        self.levels = np.array(state["levels"])

    def snapshot(self) -> State:
        return {"levels": self.levels.copy()}

    def update(self, changes: Changes) -> None:
        liked = [(event.item, event.time) for event in changes.events if event.weight > 0]
        self._count(*np.array(liked, np.int64).reshape(-1, 2).T)

    def recommend(self, query: Query) -> Ranking:
        items = np.arange(len(self.levels))
        return query.top(items, self.score(query, items), "Trending")

    def score(self, query: Query, items: Ints) -> Floats:
        levels = self.levels[items]
        return np.where(levels > -np.inf, 1 / (1 + self.levels.max(initial=0) - levels), np.nan)

    def _count(self, items: Ints, times: Ints) -> None:
        if missing := len(self.catalogue) - len(self.levels):
            self.levels = np.append(self.levels, np.full(missing, -np.inf))
        np.logaddexp.at(self.levels, items, times / DAY)
