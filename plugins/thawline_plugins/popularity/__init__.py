"""What is trending, among everyone and among users like this one."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from thawline.plugin import (
    HOUR,
    IMPRESSION,
    Changes,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    Signal,
    State,
    Strategy,
    TrainingData,
)
from thawline.plugin.counters import Counters
from thawline_plugins.popularity import boards as kernels
from thawline_plugins.popularity.boards import EVERYONE, POOL, Boards, Tally
from thawline_plugins.popularity.groups import BUILT_IN, NEWCOMER_STEPS, Groups
from thawline_plugins.popularity.mixture import Past, count_and_weigh

_LADDER = [HOUR / 8 * 4**step for step in range(10)]
_LADDER_PRIOR = [0.3, 0.5, 1, 2, 2, 2, 1, 0.5, 0.3, 0.3, 0.3]
_RATE_HALF_LIFE = 7 * 24 * HOUR
_PRIOR_CLICKS = 5
_MOST_EVENTS = 4_000_000
_MOST_SPARE = 512
_MOST_AUDIENCES = 64


class PopularityOptions(Options):
    by: Literal["count", "rate"] = Field(
        "count", description="Rank by interactions, or by interactions per `impression`."
    )
    half_life_hours: float | None = Field(
        None,
        ge=0.01,
        description="How fast events fade. Unset, counts learn it from the log and rates take a "
        "week.",
    )
    segments: tuple[str, ...] = Field(
        (),
        max_length=8,
        description="Context or profile fields, such as `country`, whose values get own lists.",
    )
    newcomers: bool = Field(
        True, description="Show newcomers what others chose in their first ten interactions."
    )
    reason: str = Field("Popular now", description="The reason given for every item.")


class _Audience(NamedTuple):
    """What users with the same boards share until the next event."""

    boards: Ints
    weights: Floats
    factors: Floats
    leaders: dict[int, tuple[Ints, Floats]]


class Popularity(Strategy):
    """What is trending, by count or click-through rate, overall or by segment."""

    options: PopularityOptions
    inline = True

    def setup(self) -> None:
        options, self._by_rate = self.options, self.options.by == "rate"
        stated = (options.half_life_hours or 0) * HOUR or self._by_rate * _RATE_HALF_LIFE
        # The count that never fades orders whatever the others have forgotten.
        half_lives = [*([stated] if stated else _LADDER), np.inf]
        self._groups = Groups(options.segments, options.newcomers and not self._by_rate)
        self._boards = Boards.empty(self._groups.boards, half_lives)
        self._shown = Counters.empty(self._groups.boards, half_lives) if self._by_rate else None
        by_slot = [1.0, 0.5, 0.1] + [2.0] * (self._groups.slots - BUILT_IN)
        prior = np.outer(by_slot, [1, 1e-12] if stated else _LADDER_PRIOR)
        self._weigh(np.array([prior, prior]) / prior.sum())
        self._warm_up()

    def fit(self, data: TrainingData) -> State:
        events = data.events
        liked = events.liked.take(slice(-_MOST_EVENTS, None))
        past = Past(liked)
        boards = self._groups.of_events(liked, past.steps, data.profiles)
        tally = Tally(liked.items.copy(), liked.times.copy(), past.amounts(), boards)
        weights = count_and_weigh(self._boards.counters, tally, past, self._weights)
        if self.options.half_life_hours or self._by_rate:
            weights = weights[..., :1] * [1, 1e-12]
        self._weigh(weights)
        self._boards.fill_pools(self._pool_weights)
        if self._shown:
            shown = events.take(np.flatnonzero(events.of_type(IMPRESSION)))
            boards = self._groups.of_events(shown, np.zeros_like(shown.items), data.profiles)
            kernels.count(self._shown, shown.items, shown.times, np.ones(len(shown)), boards)
        return self.snapshot()

    def load(self, state: State) -> None:
        self._groups.restore(state["segments"])
        self._weigh(np.array(state["weights"]))
        self._boards.load(state)
        if self._shown:
            self._shown.load(state, "shown_")

    def snapshot(self) -> State:
        views = self._shown.snapshot("shown_") if self._shown else {}
        return {
            **self._boards.snapshot(),
            **views,
            "segments": list(self._groups.segments),
            "weights": self._weights,
        }

    def update(self, changes: Changes) -> None:
        chosen, shown = [], []
        for event in changes.events:
            if event.weight > 0 and (amount := _worth(event)):
                chosen.append(self._row(event, amount))
            elif self._shown and event.type == IMPRESSION:
                shown.append(self._row(event, 1.0))
        if chosen:
            self._boards.add(_columns(chosen), self._pool_weights)
            self._audiences.clear()
        if self._shown and shown:
            kernels.count(self._shown, *_columns(shown))

    def recommend(self, query: Query) -> Ranking:
        if query.candidates is not None:
            return self._top(query, query.candidates)
        audience = self._audience(query)
        if not self._by_rate:
            wanted = query.limit + min(query.history.count // 32 * 32 + 16, _MOST_SPARE)
            if wanted not in audience.leaders:
                audience.leaders[wanted] = kernels.leaders(
                    self._boards, audience.boards, audience.factors, wanted
                )
            ranking = query.top(*audience.leaders[wanted], self.options.reason)
            if len(ranking) == query.limit:
                return ranking
        ranking = self._top(query, kernels.pooled(self._boards, audience.boards, POOL))
        if len(ranking) < query.count and self._boards.sizes[EVERYONE, kernels.SIZE] == POOL:
            return self._top(query, self._boards.counters.items(EVERYONE))
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        boards, weights, factors, _ = self._audience(query)
        shares = kernels.mixed(self._boards.counters, boards, factors, items)
        if self._shown is None:
            return shares
        # A share of clicks over a share of views, both padded so that a few clicks prove little.
        view_factors = kernels.share_factors(self._shown, boards, weights)
        views = np.nan_to_num(kernels.mixed(self._shown, boards, view_factors, items))
        padding = _PRIOR_CLICKS * (factors @ self._boards.counters.unit).sum()
        lift: Floats = (np.nan_to_num(shares) + padding) / (views + padding)
        return np.where((shares > 0) | (views > 0), lift, np.nan)

    def _top(self, query: Query, items: Ints) -> Ranking:
        items = items[query.allows(items)]
        return query.top(items, self.score(query, items), self.options.reason)

    def _audience(self, query: Query) -> _Audience:
        steps = len(query.history.items)
        key = self._groups.of(steps, query.profile, query.context), steps >= NEWCOMER_STEPS
        if key not in self._audiences:
            if len(self._audiences) >= _MOST_AUDIENCES:
                self._audiences.clear()
            boards, weights = np.array(key[0]), self._weights[int(key[1])]
            factors = kernels.share_factors(self._boards.counters, boards, weights)
            self._audiences[key] = _Audience(boards, weights, factors, {})
        return self._audiences[key]

    def _row(self, event: Signal, amount: float) -> tuple[int, int, float, tuple[int, ...]]:
        self._groups.admit(event.profile, event.context)
        boards = self._groups.of(len(event.history.items), event.profile, event.context)
        return event.item, event.time, amount, boards

    def _weigh(self, weights: Floats) -> None:
        self._weights = weights
        self._pool_weights = weights.sum(axis=(0, 1))[None]
        self._audiences: dict[tuple[tuple[int, ...], bool], _Audience] = {}

    def _warm_up(self) -> None:
        """Have Numba load the kernels now, not during the first request."""
        items, amounts, boards = np.zeros(0, np.int64), np.zeros(0), np.array([EVERYONE])
        kernels.worth(items, items, amounts, 0, 0, 1.0)
        self._boards.add(Tally(items, items, amounts, boards[None]), self._pool_weights)
        factors = kernels.share_factors(self._boards.counters, boards, self._pool_weights)
        kernels.leaders(self._boards, boards, factors, 1)
        kernels.mixed(
            self._boards.counters, boards, factors, kernels.pooled(self._boards, boards, 1)
        )


def _worth(event: Signal) -> float:
    past = event.history
    return kernels.worth(past.items, past.times, past.weights, event.item, event.time, event.weight)


def _columns(rows: list[tuple[int, int, float, tuple[int, ...]]]) -> Tally:
    return Tally(*map(np.array, zip(*rows, strict=True)))
