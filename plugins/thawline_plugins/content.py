from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import Field

from thawline.plugin import (
    GOOD_MATCH,
    Changes,
    Floats,
    Ints,
    Likeness,
    Matches,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    contains,
    first_choices,
)
from thawline_plugins.shared.appeal import MOST_VOTES, AppealPrior, PriorVotes

_DEEP = 1_000
_APPEALING = 200
_LEAST_POWER = 0.1


class ContentOptions(Options):
    history: int = Field(10, ge=1, le=100, description="How many of the latest items count.")
    decay: float = Field(0.6, gt=0, le=1, description="An item's weight against the one after it.")
    interest_weight: float = Field(
        1.0, ge=0, description="A stated interest's weight against the latest item."
    )
    profile_fields: tuple[str, ...] = Field(
        (), description="Profile fields whose text counts as a stated interest."
    )
    weak_matches: bool = Field(
        False, description="In `SimilarItems`, go on to items that have only a little in common."
    )


class _Search(NamedTuple):
    items: Ints
    likeness: Likeness
    matches: list[Matches]
    ranked: list[Matches]
    """The same, with popularity in their strengths."""
    prior: PriorVotes | None
    power: float
    """Of the prior's votes, by which likeness is multiplied. It fades as the log grows."""


class Content(Strategy):
    """Items like those that the user chose, or says that they like."""

    options: ContentOptions
    inline = True
    state_version = 2

    def setup(self) -> None:
        self._decay = self.options.decay ** np.arange(self.options.history - 1.0, -1, -1)
        self._users = np.zeros(0)
        """By item: how many users chose it."""
        self._choices = 0.0
        self._prior = AppealPrior(self.catalogue)

    def fit(self, data: TrainingData) -> State:
        liked = data.events.liked
        users = np.bincount(liked.items[first_choices(liked)])
        return {"users": users, "appeal": self._prior.fit(liked)}

    def load(self, state: State) -> None:
        self._users = np.array(state["users"], np.float64)
        self._choices, self._prior.slope = float(self._users.sum()), state["appeal"]

    def snapshot(self) -> State:
        return {"users": self._users.copy(), "appeal": self._prior.slope}

    def update(self, changes: Changes) -> None:
        for event in changes.events:
            if event.weight > 0 and not contains(event.history.items, event.item):
                self._counts()[event.item] += 1
                self._choices += 1

    def recommend(self, query: Query) -> Ranking:
        search = self._search(query)
        if search is None:
            return Ranking.empty()
        if query.candidates is not None:
            ranking = self._top(query, query.candidates)
        else:
            wanted = query.limit + 2 * len(search.items)  # the examples find themselves
            ranking, found = self._nearest(query, search, wanted)
            if len(ranking.items) < query.count and found > wanted // 2:
                ranking, _ = self._nearest(query, search, _DEEP)
        ranking.reason = partial(self._reason, search)
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        search = self._search(query)
        if search is None:
            return np.full(len(items), np.nan)
        scores = search.likeness.of(items)
        if query.similar and not self.options.weak_matches:
            alike = [search.likeness.resembled(item) is not None for item in items.tolist()]
            return np.where(alike, scores, np.nan)
        if prior := search.prior:
            scores = scores * (prior.of(items, prior.mean) / MOST_VOTES) ** search.power
        if search.ranked:
            weight = self.options.interest_weight
            stated = np.max([each.of(items) for each in search.ranked], axis=0)
            scores = (np.fmax(scores, 0) + weight * stated) / (bool(len(search.items)) + weight)
        return scores

    def _nearest(self, query: Query, search: _Search, count: int) -> tuple[Ranking, int]:
        items, scores = search.likeness.nearest(count)
        if not (search.ranked or query.similar or search.prior):
            return query.top(items, scores), len(items)
        more = [query.top(each.items, each.strengths).items for each in search.ranked]
        if search.prior:
            more.append(search.prior.leaders[:_APPEALING])
        return self._top(query, np.unique(np.concatenate([items, *more]))[::-1]), len(items)

    def _top(self, query: Query, items: Ints) -> Ranking:
        scores = self.score(query, items)
        return query.top(items, np.where(scores > 0, scores, np.nan))

    def _search(self, query: Query) -> _Search | None:
        search: _Search | None = query.memo.get(self.name)
        if search is None:
            history, has_texts = query.history, query.interests or self.options.profile_fields
            matches = self._matches(query) if has_texts else []
            items = history.items[-self.options.history :]
            if not (len(items) or matches):
                return None
            weights = np.sqrt(history.weights[len(history.items) - len(items) :])
            weights *= self._decay[len(self._decay) - len(items) :]
            prior = self._prior.votes(query)
            ranked = [self._by_popularity(each, prior) for each in matches] if matches else matches
            power = self._power() if len(items) and not query.similar else 0.0
            likeness = self.catalogue.likeness(items, weights)
            search = _Search(items, likeness, matches, ranked, prior if power else None, power)
            query.memo[self.name] = search
        return search

    def _power(self) -> float:
        """Half once the items have been chosen once each, on average."""
        appeal = self._prior.appeal
        power = 1 / (1 + self._choices / len(appeal.ranked)) if appeal else 0.0
        return power if power >= _LEAST_POWER else 0.0

    def _matches(self, query: Query) -> list[Matches]:
        texts = list(query.interests)
        for field in self.options.profile_fields:
            value = query.profile.get(field)
            texts += [value] if isinstance(value, str) else value if isinstance(value, list) else []
        if query.similar or not self.options.interest_weight:
            return []
        return [each for each in self.catalogue.search(texts, query.candidates) if len(each.items)]

    def _by_popularity(self, matches: Matches, prior: PriorVotes | None) -> Matches:
        """Each phrase's best match scores 1, so that a broad interest cannot drown a narrow one."""
        users = self._counts()[matches.items]
        if prior:
            users += prior.of(matches.items, prior.mean)
        popularity = np.log1p(users)
        good = matches.strengths >= GOOD_MATCH
        popularity *= np.where(good, 1, 0.02) / (popularity.max(initial=0, where=good) or 10)
        scores = matches.strengths * (1 + popularity) / 2
        return matches._replace(strengths=scores / scores.max() if good.any() else scores)

    def _counts(self) -> Floats:
        if len(self._users) < len(self.catalogue):
            self._users = np.pad(self._users, (0, len(self.catalogue) * 9 // 8 - len(self._users)))
        return self._users

    def _reason(self, search: _Search, item: int) -> str:
        for each in search.matches:
            if each.of(np.array([item]))[0] >= GOOD_MATCH:
                return f"Matches your interest in {each.text}"
        example = search.likeness.resembled(item)
        if example is None:
            return "You may like this"
        liked = self.catalogue[search.items.item(example)]
        if liked.hidden or liked.deleted:
            return "Similar to something you chose"
        return f"Similar to {liked.title or liked.item_id}"


def match_strengths(query: Query, source: str, items: Ints) -> Floats | None:
    """How well items match the stated interests, if `source` is a `content` that has answered."""
    search = query.memo.get(source)
    if not isinstance(search, _Search):
        return None
    strengths = [np.zeros(len(items)), *(each.of(items) for each in search.matches)]
    return np.asarray(np.max(strengths, axis=0))
