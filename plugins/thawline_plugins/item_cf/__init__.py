"""Items that followed the user's own in other people's histories."""

from collections import Counter, defaultdict

import numpy as np

from thawline.plugin import Changes, Floats, Ints, Query, Ranking, State, Strategy, TrainingData


class ItemCF(Strategy):
    inline = True

    def setup(self) -> None:
        self.pairs: defaultdict[int, dict[int, float]] = defaultdict(dict)

    def fit(self, data: TrainingData) -> State:
        liked = data.events.liked
        rows, starts = liked.by_user
        for items in np.split(liked.items[rows], starts[1:-1]):
            for at, item in enumerate(items.tolist()):
                self._link(items[:at], item)
        return self.snapshot()

    def load(self, state: State) -> None:
        for source, target, weight in state["pairs"].tolist():
            self.pairs[int(source)][int(target)] = weight

    def snapshot(self) -> State:
        pairs = [(a, b, weight) for a, row in self.pairs.items() for b, weight in row.items()]
        return {"pairs": np.array(pairs).reshape(-1, 3)}

    def update(self, changes: Changes) -> None:
        for event in changes.events:
            if event.weight > 0:
                self._link(event.history.items, event.item)

    def recommend(self, query: Query) -> Ranking:
        totals = self._totals(query)
        return query.top(list(totals), list(totals.values()), "Like what you read")

    def score(self, query: Query, items: Ints) -> Floats:
        totals = self._totals(query)
        return np.array([totals.get(item, np.nan) for item in items.tolist()])

    def _totals(self, query: Query) -> dict[int, float]:
        totals: dict[int, float] = defaultdict(float)
        for age, source in enumerate(query.history.items[:-6:-1].tolist()):
            for target, weight in Counter(self.pairs.get(source, {})).most_common(100):
                totals[target] += weight * 0.7**age
        return totals

    def _link(self, before: Ints, item: int) -> None:
        for gap, source in enumerate(before[:-4:-1].tolist()):
            self.pairs[source][item] = self.pairs[source].get(item, 0) + 0.8**gap
            self.pairs[item][source] = self.pairs[item].get(source, 0) + 0.8**gap / 2
