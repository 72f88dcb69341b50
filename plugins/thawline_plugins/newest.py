"""The most recently published items."""

import numpy as np
from pydantic import Field

from thawline.plugin import (
    HOUR,
    Changes,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    Strategy,
)

_POOL = 4_096


class NewestOptions(Options):
    reason: str = Field("New", description="The reason given for every item.")


class Newest(Strategy):
    """The most recently published items."""

    options: NewestOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self._pool = np.zeros(0, np.int64)
        """The newest items, newest first."""
        self._floor = -np.inf
        """No item outside the pool was published after this."""
        self._changed: set[int] = set()
        self._sort(np.arange(len(self.catalogue)))

    def update(self, changes: Changes) -> None:
        self._changed.update(changes.items)
        if len(self._changed) > _POOL:
            self._merge()

    def recommend(self, query: Query) -> Ranking:
        if self._changed:
            self._merge()
        if query.candidates is not None:
            return self._top(query, query.candidates[::-1])
        ranking = self._top(query, self._pool[: 2 * query.limit])
        return ranking if len(ranking) == query.limit else self._top(query, self._pool)

    def score(self, query: Query, items: Ints) -> Floats:
        """1 for an item published just now, and 1/2 an hour later."""
        return HOUR / np.maximum(query.now + HOUR - self.catalogue.publish_times[items], HOUR)

    def _top(self, query: Query, items: Ints) -> Ranking:
        return query.top(items, self.score(query, items), self.options.reason)

    def _merge(self) -> None:
        changed = np.array(list(self._changed))
        self._changed.clear()
        self._sort(np.concatenate((changed, self._pool[~np.isin(self._pool, changed)])))
        if len(self._pool) < min(_POOL // 2, len(self.catalogue)):
            # Most of the pool was dated back, below items that had been left out.
            self._floor = -np.inf
            self._sort(np.arange(len(self.catalogue)))

    def _sort(self, items: Ints) -> None:
        times = self.catalogue.publish_times[items]
        order = np.lexsort((-items, -times))
        if len(order) > _POOL:
            self._floor = max(self._floor, times[order[_POOL]])
        self._pool = items[order[: min(np.count_nonzero(times >= self._floor), _POOL)]]
