"""Follows its first source, and gives a few slots to items that may deserve more."""

from typing import Literal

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
    State,
    Strategy,
    Table,
    TrainingData,
    first_choices,
    text_of,
)
from thawline_plugins.bandit.arms import CLICKS, CREDITED, IMPRESSIONS, Arms
from thawline_plugins.bandit.choice import contenders, hints, merits, put_best_first
from thawline_plugins.shared.appeal import AppealPrior

_WILDCARDS = 8
_EXEMPLARS = 3
_UCB_DEVIATIONS = 2.0
_MATURE = 10
_HALF_LIVES_KEPT = 12
_TRUST, _MIN_TRUST = 8.0, 0.1


class BanditOptions(Options):
    method: Literal["thompson", "ucb"] = Field(
        "thompson",
        description="Explore by a draw from each item's posterior, or by its upper bound.",
    )
    share: float = Field(
        0.15, ge=0, le=1, description="The share of slots that explore for a user with no clicks."
    )
    halving_clicks: float = Field(
        4,
        gt=0,
        description="The share is half after this many clicks, a third after twice as many.",
    )
    half_life_hours: float = Field(72, ge=0.01, description="How fast clicks and views fade.")
    reason: str = Field(
        "Something different", description="The reason for an explored item that has no other."
    )


class Bandit(Strategy):
    """Follows its first source, and explores in a few slots by Thompson sampling or UCB."""

    options: BanditOptions
    inline = True
    needs_sources = True
    counts_served = True
    state_version = 2

    def setup(self) -> None:
        self._half_life = float(self.options.half_life_hours * HOUR)
        self._arms = Arms(self._half_life)
        self._prior = AppealPrior(self.catalogue)

    def fit(self, data: TrainingData) -> State:
        times = data.events.times
        forgotten = times.max(initial=0) - _HALF_LIVES_KEPT * self._half_life
        events = data.events.take(slice(times.searchsorted(forgotten), None))
        shown = events.take(events.of_type(IMPRESSION))
        interactions = events.take(events.actions > 0)
        clicks = interactions.take(first_choices(interactions) & (interactions.weights > 0))
        for kind, each in (
            (IMPRESSIONS, shown),
            (CLICKS, clicks),
            (CREDITED, clicks.take(clicks.credited)),
        ):
            self._arms.add_logged(kind, each)
        for served in data.served:
            self._arms.add_served(served, data.user_share)
        self._prior.fit(data.events.liked)
        return self.snapshot()

    def load(self, state: State) -> None:
        self._arms.load(state)
        self._prior.slope = state["appeal"]

    def snapshot(self) -> State:
        return {**self._arms.snapshot(), "appeal": self._prior.slope}

    def update(self, changes: Changes) -> None:
        found: dict[int, list[tuple[str, int, int]]] = {CLICKS: [], CREDITED: [], IMPRESSIONS: []}
        for event in changes.events:
            if event.type == IMPRESSION:
                found[IMPRESSIONS].append((event.user_id, event.item, event.time))
            elif event.weight > 0 and not event.history.has_seen(event.item):
                for kind in (CLICKS, CREDITED) if event.request_id else (CLICKS,):
                    found[kind].append((event.user_id, event.item, event.time))
        for kind, events in found.items():
            if events:
                self._arms.add(kind, events)
        for served in changes.served:
            self._arms.add_served(served)

    def recommend(self, query: Query) -> Ranking:
        clicks = _clicks(query)
        share = self.options.share / (1 + clicks / self.options.halving_clicks)
        slots = int(share * query.count + query.rng.random())
        # Click rates are everyone's, so they count for less the more the source knows of the user.
        trust = _TRUST / (1 + clicks + 2 * bool(query.interests or query.profile)) ** 3
        reorders = self._arms.attributed and trust > _MIN_TRUST
        table = query.table
        if not (slots or reorders) or not len(table.items):
            return _followed(query)
        posteriors = self._posteriors(query)
        if reorders:
            scores = merits(*posteriors[1:], table.ranks, query.count, query.limit, trust)
            ranking = _credited(query.top(table.items, scores), table)
        else:
            ranking = _followed(query)
        return self._explore(query, ranking, posteriors, slots) if slots else ranking

    def _posteriors(self, query: Query) -> tuple[Ints, Floats, Floats]:
        """The table's items and then a few at random, with the posteriors of their rates."""
        table, catalogue = query.table, self.catalogue
        wildcards = (query.rng.random(_WILDCARDS) * len(catalogue)).astype(np.int64)
        items = contenders(table.items, wildcards, query.allows(wildcards))
        leaders = table.rankings[0].items[:_EXEMPLARS]
        likeness = catalogue.likeness(leaders, np.ones(len(leaders))).of(items)
        published = catalogue.publish_times[items]
        expected = hints(published, likeness, table.ranks, query.count, self._half_life)
        if self._prior.appeal:
            lift = self._prior.lift(items)
            expected *= lift / lift.mean()  # the contenders are already better than most
        return items, *self._arms.posteriors(items, expected)

    def _explore(
        self, query: Query, ranking: Ranking, posteriors: tuple[Ints, Floats, Floats], slots: int
    ) -> Ranking:
        items, table = posteriors[0], query.table
        if self.options.method == "ucb":
            z_scores = np.full(len(items), _UCB_DEVIATIONS)
        else:
            z_scores = query.rng.standard_normal(len(items))
        kept = ranking.items[: query.count - slots].copy()
        if query.interests:  # someone who asked for films for kids is not shown just any film
            fitting = table.rankings[0].items[: 2 * query.count]
            kept = np.union1d(kept, np.setdiff1d(items, fitting))
        picks = items[: put_best_first(*posteriors, z_scores, kept, slots)].tolist()
        ranked = ranking.items.tolist()
        if added := [item for item in picks if item not in ranked]:
            proposed = table.items.tolist()
            if known := [item for item in added if item in proposed]:
                ranking = ranking.then(table.credit(_unscored(known)))
            if len(known) < len(added):
                ranking = ranking.then(_unscored(added, self.options.reason, self.name))
        given, own = ranking.reason, self.options.reason
        ranking.reason = lambda item: text_of(given, item) or (own if item in picks else "")
        ranking.pinned = {item: query.count - 1 - at for at, item in enumerate(picks)}
        return ranking


def _followed(query: Query) -> Ranking:
    """The first source's answer, filled up from the others."""
    first, *others = query.table.rankings
    ranking = first.take(slice(None))
    for other in others:
        ranking = ranking.then(other) if len(ranking) < query.limit else ranking
    return ranking


def _clicks(query: Query) -> int:
    """The user's interactions, counted afresh from a sudden shift of interest."""
    count = query.history.count
    return (count >= _MATURE and query.taste.since_shift) or count


def _credited(ranking: Ranking, table: Table) -> Ranking:
    first = np.isfinite(table.ranks[:, 0])
    return table.credit(ranking, np.where(first, 0, table.finders))


def _unscored(items: list[int], reason: str = "", source: str = "") -> Ranking:
    return Ranking(np.array(items), np.zeros(len(items)), reason, source)
