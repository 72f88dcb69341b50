"""Gives each new item a trial, where the log shows that users choose fresh items."""

from functools import partial

import numpy as np
from pydantic import Field

from thawline.plugin import (
    DAY,
    HOUR,
    Changes,
    Counters,
    Events,
    Ints,
    Options,
    Query,
    Ranking,
    Reranker,
    Served,
    State,
    TrainingData,
    first_choices,
)
from thawline_plugins.shared.appeal import AppealPrior
from thawline_plugins.shared.arrivals import arrival_reason

_FRESH_FOR = DAY
_VIEWS_HALF_LIFE = 6 * HOUR
_MIN_USERS = 30
_MIN_SPAN = 4 * DAY
"""At the start of a log every item looks new, so only the later half of it is judged."""
_CONTENDERS = 32


class FreshOptions(Options):
    share: float = Field(
        0.05, ge=0, le=1, description="The share of slots for items that are on trial."
    )
    views: float = Field(
        100, gt=0, description="An item's trial pauses at this many views, which halve in 6 hours."
    )
    min_fresh_share: float = Field(
        0.25,
        ge=0,
        le=1,
        description="It acts only if this share of users' choices is of items under a day old.",
    )


class Fresh(Reranker):
    """Puts items of the last day into lists until they have had enough views to be judged."""

    options: FreshOptions
    inline = True
    counts_served = True
    state_version = 1

    def setup(self) -> None:
        self._fresh_share = 0.0
        self._prior = AppealPrior(self.catalogue)
        self._views = Counters.empty(1, [_VIEWS_HALF_LIFE])
        self._arrivals: set[int] | None = None
        """Items that are fresh or scheduled. Only a request tells the time, so it finds them."""
        self._on_trial: Ints = np.zeros(0, np.int64)
        self._valid_until = 0

    def fit(self, data: TrainingData) -> State:
        self._fresh_share = _fresh_share(data.events.liked, self.catalogue.publish_times)
        self._prior.fit(data.events.liked)
        for served in data.served:
            self._count(served)
        return self.snapshot()

    def load(self, state: State) -> None:
        self._fresh_share, self._prior.slope = state["fresh_share"], state["appeal"]
        self._views.load(state)

    def snapshot(self) -> State:
        learnt = {"fresh_share": self._fresh_share, "appeal": self._prior.slope}
        return {**learnt, **self._views.snapshot()}

    def update(self, changes: Changes) -> None:
        for served in changes.served:
            self._count(served)
        if self._arrivals is not None and (changes.items or changes.served):
            self._arrivals.update(filter(self._is_arrival, changes.items))
            self._valid_until = 0

    def applies(self, query: Query) -> bool:
        if self._fresh_share < self.options.min_fresh_share or query.similar:
            return False
        if query.now >= self._valid_until:
            self._refresh(query.now)
        return len(self._on_trial) > 0 and query.rng.random() < self.options.share * query.count

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        shown = ranking.items[: query.count].tolist()
        allowed = self._on_trial[query.allows(self._on_trial)].tolist()
        items = [item for item in allowed if item not in shown][:_CONTENDERS]
        if not items:
            return ranking
        size = min(len(items), max(round(self.options.share * query.count), 1))
        chances = self._prior.lift(np.array(items))
        picks = query.rng.choice(items, size, replace=False, p=chances / chances.sum())
        # The first slot stays the strategy's. The others vary, since the last is seldom seen.
        slots = 1 + query.rng.permutation(max(query.count - 1, size))[:size]
        scores = np.full(size, ranking.scores[0])
        trial = Ranking(picks, scores, partial(arrival_reason, self.catalogue), self.name).then(
            ranking
        )
        trial.pinned = dict(zip(picks.tolist(), slots.tolist(), strict=True))
        return trial

    def _count(self, served: Served) -> None:
        items = np.array(served.items, np.int64)
        times, views = np.full(len(items), served.time), np.array(served.views, np.float64)
        self._views.add(items, times, views)

    def _refresh(self, now: int) -> None:
        """Find the items on trial, newest first, and the time at which they may next change."""
        published = self.catalogue.publish_times
        if self._arrivals is None:
            recent = np.flatnonzero(published > now - _FRESH_FOR).tolist()
            self._arrivals = set(filter(self._is_arrival, recent))
        items = np.fromiter(self._arrivals, np.int64)
        times = published[items]
        self._arrivals.difference_update(items[times <= now - _FRESH_FOR].tolist())
        self._valid_until = int(times[times > now].min(initial=now + HOUR))
        items = items[(now - _FRESH_FOR < times) & (times <= now)]
        items = items[self._views.get(items)[:, 0] < self.options.views]
        self._on_trial = items[np.argsort(-published[items], kind="stable")][: 8 * _CONTENDERS]

    def _is_arrival(self, number: int) -> bool:
        item = self.catalogue[number]
        return not (item.hidden or item.deleted) and bool(arrival_reason(self.catalogue, number))


def _fresh_share(liked: Events, published: Ints) -> float:
    """The share of a user's choices that are of fresh items, averaged over users."""
    if not len(liked) or np.ptp(liked.times) < _MIN_SPAN:
        return 0.0
    start = max(np.median(liked.times), liked.times[0] + _MIN_SPAN / 2)
    choices = liked.take(first_choices(liked) & (liked.times >= start))
    # An undated item is dated by its first event, which would always count as fresh.
    ages = choices.times - published[choices.items]
    counts = np.bincount(choices.users)
    fresh = np.bincount(choices.users, (ages > 0) & (ages < _FRESH_FOR))
    users = counts > 0
    return float((fresh[users] / counts[users]).mean()) if users.sum() >= _MIN_USERS else 0.0
