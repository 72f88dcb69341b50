"""What is trending, among everyone and among users like this one."""

from collections.abc import Sequence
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
    first_choices,
    is_first_choice,
    user_tag,
    user_tags,
)
from thawline_plugins.popularity import boards as kernels
from thawline_plugins.popularity.boards import EVERYONE, POOL, Leaderboards, Votes
from thawline_plugins.popularity.groups import BUILT_IN, NEWCOMER_STEPS, Groups
from thawline_plugins.popularity.mixture import Past, count_and_weigh
from thawline_plugins.popularity.segments import telling_fields
from thawline_plugins.shared.appeal import AppealPrior, PriorVotes

_HALF_LIVES = [HOUR / 8 * 4**step for step in range(10)]
_HALF_LIFE_PRIOR = [0.3, 0.5, 1, 2, 2, 2, 1, 0.5, 0.3, 0.3, 0.3]
_RATE_HALF_LIFE = 7 * 24 * HOUR
_PRIOR_CLICKS = 5
_UNTRAINED_PADDING = 50.0
_MAX_EVENTS = 4_000_000
_MAX_SPARE = 512
_MAX_CACHED = 64
_PENDING_SCORE = 1e-30

_Vote = tuple[int, int, int, float, tuple[int, ...]]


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
    segments: tuple[str, ...] | None = Field(
        None,
        max_length=8,
        description="Context or profile fields, such as `country`, whose values get own lists. "
        "Unset, training picks those that predict newcomers' choices.",
    )
    newcomers: bool = Field(
        True, description="Show newcomers what others chose in their first ten interactions."
    )
    appeal: bool = Field(True, description="Start from the appeal in a language model's notes.")
    reason: str = Field("Popular now", description="The reason given for every item.")


class _Mixture(NamedTuple):
    """What users with the same boards share until the next event."""

    boards: Ints
    weights: Floats
    factors: Floats
    prior: PriorVotes | None
    leaders: dict[int, tuple[Ints, Floats]]


class Popularity(Strategy):
    """What is trending, by count or click-through rate, overall or by segment."""

    options: PopularityOptions
    inline = True
    state_version = 2

    def setup(self) -> None:
        self._by_rate = self.options.by == "rate"
        self._appeal = AppealPrior(self.catalogue, self.options.appeal)
        self._start_boards(self.options.segments or ())

    def _start_boards(self, fields: Sequence[str]) -> None:
        options = self.options
        stated = (options.half_life_hours or 0) * HOUR or self._by_rate * _RATE_HALF_LIFE
        # The count that never fades orders whatever the others have forgotten.
        half_lives = [*([stated] if stated else _HALF_LIVES), np.inf]
        self._groups = Groups(fields, options.newcomers and not self._by_rate)
        self._boards = Leaderboards.empty(self._groups.boards, half_lives)
        self._shown = (
            Leaderboards.empty(self._groups.boards, half_lives, 1.0) if self._by_rate else None
        )
        by_slot = [1.0, 0.5, 0.1] + [2.0] * (self._groups.slots - BUILT_IN)
        prior = np.outer(by_slot, [1, 1e-12] if stated else _HALF_LIFE_PRIOR)
        self._prior = np.array([prior, prior]) / prior.sum()
        self._weigh(self._prior)

    def fit(self, data: TrainingData) -> State:
        events = data.events
        liked = events.liked.take(slice(-_MAX_EVENTS, None))
        past = Past(liked)
        if self.options.segments is None:
            firsts = first_choices(liked)
            is_newcomer = past.steps[firsts] < NEWCOMER_STEPS
            self._start_boards(telling_fields(liked.take(firsts), is_newcomer, data.profiles))
        boards = self._groups.of_events(liked, past.steps, data.profiles)
        votes = Votes(
            user_tags(liked), liked.items.copy(), liked.times.copy(), past.amounts(), boards
        )
        weights = count_and_weigh(self._boards, votes, past, self._weights)
        self._appeal.fit(liked)
        if self.options.half_life_hours or self._by_rate:
            weights = weights[..., :1] * [1, 1e-12]
        self._weigh(weights)
        self._boards.fill_pools(self._pool_weights, self._padding)
        if self._shown:
            shown = events.take(np.flatnonzero(events.of_type(IMPRESSION)))
            boards = self._groups.of_events(shown, np.zeros_like(shown.items), data.profiles)
            columns = user_tags(shown), shown.items, shown.times, np.ones(len(shown))
            self._shown.record(Votes(*columns, boards))
        return self.snapshot()

    def load(self, state: State) -> None:
        self._start_boards(state["fields"])
        self._groups.restore(state["segments"])
        self._weigh(np.array(state["weights"]))
        self._boards.load(state)
        self._appeal.slope = state["appeal"]
        if self._shown:
            self._shown.load(state, "shown_")

    def snapshot(self) -> State:
        views = self._shown.snapshot("shown_") if self._shown else {}
        return {
            **self._boards.snapshot(),
            **views,
            "appeal": self._appeal.slope,
            "fields": list(self._groups.fields),
            "segments": list(self._groups.segments),
            "weights": self._weights,
        }

    def update(self, changes: Changes) -> None:
        chosen, shown = [], []
        for event in changes.events:
            if event.weight > 0 and (amount := _increment(event)):
                chosen.append(self._vote(event, amount))
            elif self._shown and event.type == IMPRESSION:
                shown.append(self._vote(event, 1.0))
        if chosen:
            self._boards.add(_columns(chosen), self._pool_weights, self._padding)
            self._mixtures.clear()
        if self._shown and shown:
            self._shown.record(_columns(shown))

    def recommend(self, query: Query) -> Ranking:
        if query.candidates is not None:
            return self._top(query, query.candidates)
        mixture = self._mixture(query)
        if not self._by_rate:
            wanted = query.limit + min(query.history.count // 32 * 32 + 16, _MAX_SPARE)
            if wanted not in mixture.leaders:
                mixture.leaders[wanted] = self._leaders(query, mixture, wanted)
            ranking = query.top(*mixture.leaders[wanted], self.options.reason)
            if len(ranking) == query.limit:
                return ranking
        pooled = self._boards.pooled(mixture.boards, POOL)
        ranking = self._top(query, _joined(mixture.prior, pooled, POOL))
        if len(ranking) < query.count and self._boards.sizes[EVERYONE, kernels.SIZE] == POOL:
            return self._top(
                query, _joined(mixture.prior, self._boards.counters.items(EVERYONE), POOL)
            )
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        boards, weights, factors, prior, _ = self._mixture(query)
        shares = kernels.mixed(self._boards.counters, boards, factors, items)
        if self._shown is None:
            return _posterior(shares, self._boards.counted, prior, items) if prior else shares
        # A share of clicks over a share of views, both padded so that a few clicks prove little.
        view_factors = self._shown.factors(boards, weights)
        views = np.nan_to_num(kernels.mixed(self._shown.counters, boards, view_factors, items))
        padding = _PRIOR_CLICKS * (factors @ self._boards.counters.unit).sum()
        known, expected = (shares > 0) | (views > 0), np.ones(1)
        if prior:
            known |= prior.of(items) > 0
            expected = np.sqrt(self._appeal.lift(items))
        lift: Floats = (np.nan_to_num(shares) + padding * expected) / (views + padding)
        return np.where(known, lift, np.nan)

    def _leaders(self, query: Query, mixture: _Mixture, wanted: int) -> tuple[Ints, Floats]:
        items, scores = kernels.leaders(self._boards, mixture.boards, mixture.factors, wanted)
        if not mixture.prior:
            return items, scores
        items = _joined(mixture.prior, items, wanted)
        return items, self.score(query, items)

    def _top(self, query: Query, items: Ints) -> Ranking:
        items = items[query.allows(items)]
        scores = self.score(query, items)
        unscored = np.isnan(scores)
        # Pending votes can fill a short list, but beside an item they would give their user away.
        if len(items) - unscored.sum() < query.count and not query.similar:
            scores[unscored] = _PENDING_SCORE * self._boards.pending_amounts(items[unscored])
        return query.top(items, scores, self.options.reason)

    def _mixture(self, query: Query) -> _Mixture:
        steps = len(query.history.items)
        key = self._groups.of(steps, query.profile, query.context), steps >= NEWCOMER_STEPS
        mixture, prior = self._mixtures.get(key), self._appeal.votes(query)
        if not mixture or mixture.prior is not prior:
            if len(self._mixtures) >= _MAX_CACHED:
                self._mixtures.clear()
            boards, weights = np.array(key[0]), self._weights[int(key[1])]
            factors = self._boards.factors(boards, weights, self._padding)
            mixture = self._mixtures[key] = _Mixture(boards, weights, factors, prior, {})
        return mixture

    def _vote(self, event: Signal, amount: float) -> _Vote:
        self._groups.admit(event.profile, event.context)
        boards = self._groups.of(len(event.history.items), event.profile, event.context)
        return user_tag(event.user_id), event.item, event.time, amount, boards

    def _weigh(self, weights: Floats) -> None:
        self._weights = weights
        # Until the log has shown that fast counts predict, a few votes must not overrule slow ones.
        untrained = weights.shape[-1] > len(_HALF_LIVES) and np.allclose(weights, self._prior)
        self._padding = _UNTRAINED_PADDING if untrained else 0.0
        self._pool_weights = weights.sum(axis=(0, 1))[None]
        self._mixtures: dict[tuple[tuple[int, ...], bool], _Mixture] = {}


def _posterior(shares: Floats, counted: float, prior: PriorVotes, items: Ints) -> Floats:
    """The shares of `counted` votes, with the prior's added. NaN for an item with neither."""
    votes = prior.of(items)
    return np.fmax(counted * shares + np.fmax(votes, 0), votes) / (counted + prior.total)


def _joined(prior: PriorVotes | None, items: Ints, count: int) -> Ints:
    return np.union1d(items, prior.leaders[:count]) if prior else items


def _increment(event: Signal) -> float:
    """What an event adds, if a user's events on an item count as the strongest."""
    history = event.history
    if is_first_choice(history, event.item):
        return event.weight
    # What was undone, disliked or has left the window may have counted already.
    if len(history.items) < history.count:
        return 0.0
    earlier = history.weights[history.items == event.item]
    return max(event.weight - float(earlier.max(initial=0)), 0.0)


def _columns(votes: list[_Vote]) -> Votes:
    return Votes(*map(np.array, zip(*votes, strict=True)))
