from typing import NamedTuple

import numpy as np
from pydantic import Field

from thawline.plugin import Floats, Ints, Likeness, Options, Query, Ranking, Strategy

_TEXTS = 10
_DEEP = 1_000


class ContentOptions(Options):
    history: int = Field(10, ge=1, le=100, description="How many of the latest items count.")
    decay: float = Field(0.6, gt=0, le=1, description="An item's weight against the one after it.")
    interest_weight: float = Field(
        1.0, ge=0, description="A stated interest's weight against the latest item."
    )
    profile_fields: tuple[str, ...] = Field(
        (), description="Profile fields whose text counts as a stated interest."
    )


class _Search(NamedTuple):
    likeness: Likeness
    items: Ints
    texts: list[str]


class Content(Strategy):
    """Items like those that the user chose, or says that they like."""

    options: ContentOptions
    inline = True

    def setup(self) -> None:
        self._decay = self.options.decay ** np.arange(self.options.history - 1.0, -1, -1)
        warm = self.catalogue.likeness(np.zeros(0, np.int64), np.ones(1), ["word"])
        warm.nearest(1)
        warm.closest(0)

    def recommend(self, query: Query) -> Ranking:
        search = self._search(query)
        if search is None:
            return Ranking.empty()
        if query.candidates is not None:
            scores = search.likeness.of(query.candidates)
            ranking = query.top(query.candidates, np.where(scores > 0, scores, np.nan))
        else:
            wanted = query.limit + 2 * len(search.items)  # the examples find themselves
            items, scores = search.likeness.nearest(wanted)
            ranking = query.top(items, scores)
            if len(ranking) < query.count and len(items) > wanted // 2:
                ranking = query.top(*search.likeness.nearest(_DEEP))
        ranking.reason = lambda item: self._reason(search, item)
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        search = self._search(query)
        return search.likeness.of(items) if search else np.full(len(items), np.nan)

    def _search(self, query: Query) -> _Search | None:
        if self.name not in query.memo:
            items, texts = query.history.items[-self.options.history :], self._stated(query)
            if not (len(items) or texts):
                return None
            first = len(query.history.items) - len(items)
            weights = np.sqrt(query.history.weights[first:])
            weights *= self._decay[len(self._decay) - len(items) :]
            if texts:
                weights = np.append(weights, [self.options.interest_weight] * len(texts))
            query.memo[self.name] = _Search(
                self.catalogue.likeness(items, weights, texts), items, texts
            )
        search: _Search = query.memo[self.name]
        return search

    def _stated(self, query: Query) -> list[str]:
        texts = list(query.interests)
        for field in self.options.profile_fields:
            value = query.profile.get(field)
            texts += [value] if isinstance(value, str) else value if isinstance(value, list) else []
        return texts[:_TEXTS]

    def _reason(self, search: _Search, item: int) -> str:
        example = search.likeness.closest(item)
        if example >= len(search.items):
            return f"Matches your interest in {search.texts[example - len(search.items)]}"
        liked = self.catalogue[search.items.item(example)]
        return f"Similar to {liked.title or liked.item_id}"
