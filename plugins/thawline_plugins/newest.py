"""The most recently published items."""

import numpy as np
from pydantic import Field

from thawline.plugin import DAY, HOUR, Changes, Floats, Ints, Options, Query, Ranking, Strategy
from thawline_plugins.shared.arrivals import arrival_reason

_POOL = 4_096
_NEW_FOR = 7 * DAY


class NewestOptions(Options):
    reason: str | None = Field(
        None,
        description='The reason given for every item. Unset, it is "New" for a week after a '
        '`publish_time`, and "Recently added" for a week after an item without one was added, '
        "unless in bulk.",
    )


class Newest(Strategy):
    """The most recently published items."""

    options: NewestOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self._pool = np.zeros(0, np.int64)
        """The scheduled items and the newest published ones, newest first."""
        self._keys = np.zeros(0, np.int64)
        """Their negated publish times, which ascend."""
        self._floor = np.inf
        """No live item outside the pool was published after this."""
        self._changed: set[int] = set()
        self._now = 0
        """The time of the latest request. Until the first, there is no pool."""

    def update(self, changes: Changes) -> None:
        if self._now:
            self._changed.update(changes.items)
        if len(self._changed) > _POOL:
            self._merge(self._now)

    def recommend(self, query: Query) -> Ranking:
        if query.candidates is not None:
            return self._top(query, query.candidates[::-1])
        self._now = query.now
        if self._changed or self._floor > query.now:
            self._merge(query.now)
        published = self._pool[self._keys.searchsorted(-query.now) :]
        ranking = self._top(query, published[: 2 * query.limit])
        return ranking if len(ranking) == query.limit else self._top(query, published)

    def score(self, query: Query, items: Ints) -> Floats:
        """1 for an item published just now, and 1/2 an hour later."""
        return HOUR / np.maximum(query.now + HOUR - self.catalogue.publish_times[items], HOUR)

    def _top(self, query: Query, items: Ints) -> Ranking:
        now, stated = query.now, self.options.reason
        reason = (lambda item: self._reason(item, now)) if stated is None else stated
        return query.top(items, self.score(query, items), reason)

    def _reason(self, number: int, now: int) -> str:
        is_recent = now - self.catalogue.publish_times[number] <= _NEW_FOR
        return arrival_reason(self.catalogue, number) if is_recent else ""

    def _merge(self, now: int) -> None:
        changed = np.array(list(self._changed), np.int64)
        self._changed.clear()
        live = self.catalogue.end_times[changed] > now
        items = self._newest_first(np.append(changed[live], np.setdiff1d(self._pool, changed)))
        times = self.catalogue.publish_times[items]
        scheduled, known = int((times > now).sum()), int((times >= self._floor).sum())
        if self._floor > -np.inf and known - scheduled < _POOL // 2:
            # Most of the pool has gone, or was dated back below items that had been left out.
            items, self._floor = self._live_items(now), -np.inf
            times = self.catalogue.publish_times[items]
            scheduled, known = int((times > now).sum()), len(items)
        size = min(known, scheduled + _POOL)
        if size < len(items):
            self._floor = max(self._floor, times[size])
        self._pool, self._keys = items[:size].copy(), -times[:size]

    def _live_items(self, now: int) -> Ints:
        """All that are scheduled, and one published item more than the pool holds."""
        times = self.catalogue.publish_times
        items = np.flatnonzero((times > now) | (self.catalogue.end_times[: len(times)] > now))
        return self._newest_first(items)[: np.count_nonzero(times > now) + _POOL + 1]

    def _newest_first(self, items: Ints) -> Ints:
        return items[np.lexsort((-items, -self.catalogue.publish_times[items]))]
