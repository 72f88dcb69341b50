"""From a user's vector to the chance of each item being next, without torch."""

import time
from abc import abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from thawline.plugin import (
    EXACT_ITEMS,
    Catalogue,
    Floats,
    History,
    Ints,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    VectorIndex,
    Vectors,
)
from thawline_plugins.neural import chances

_MOST_SEEN = 1_000  # that a search makes room for
_NEWEST = 100  # of the items added since the fit, which are proposed as well


class Forecast(NamedTuple):
    """One user's likeliest next items, in order of number, with the log of each one's chance."""

    items: Ints
    scores: Floats
    user: Vectors
    offset: float
    """Turns an unseen item's inner product with `user` into its score."""


class Items:
    """The fitted item vectors. An item added since is a typical rare one, plus its content."""

    def __init__(self, state: State, catalogue: Catalogue) -> None:
        self._catalogue, self._index = catalogue, VectorIndex(state)
        self._vectors: Vectors = np.asarray(state["vectors"])
        self._from_content: Vectors = np.asarray(state["from_content"])
        self._stranger: Vectors = np.asarray(state["stranger"])
        self._repeat_share: float = float(state["repeat_share"])

    def embed(self, items: Ints) -> Vectors:
        vectors = self._vectors.take(items, axis=0, mode="clip")
        if len(self._catalogue) > len(self._vectors):
            late = np.flatnonzero(items >= len(self._vectors))
            content = self._catalogue.vectors(items[late])
            vectors[late] = content @ self._from_content + self._stranger
        return vectors

    def forecast(self, user: Vectors, history: History, count: int) -> Forecast:
        items, logits = self._search(user, 2 * count + min(len(history.seen), _MOST_SEEN))
        offset = chances.offset_of(items, logits, history, self._repeat_share)
        chances.settle(items, logits, offset, history.seen, history.items, self._repeat_share)
        return Forecast(items, logits, user, offset)

    def score(self, forecast: Forecast, history: History, items: Ints) -> Floats:
        if len(forecast.items) == len(self._catalogue):
            return forecast.scores[items]
        items, order = np.unique(items, return_inverse=True)
        scores = (self.embed(items) @ forecast.user).astype(np.float64)
        share = self._repeat_share
        chances.settle(items, scores, forecast.offset, history.seen, history.items, share)
        return scores[order]

    def _search(self, user: Vectors, count: int) -> tuple[Ints, Floats]:
        fitted, size = len(self._vectors), len(self._catalogue)
        items, logits = self._index.search(user, fitted if fitted <= EXACT_ITEMS else count)
        if fitted > EXACT_ITEMS:
            order = np.argsort(items)
            items, logits = items[order], logits[order]
        if size <= fitted:
            return items, logits
        late = np.arange(max(fitted, size - _NEWEST), size)
        theirs = self._catalogue.vectors(late) @ (self._from_content @ user) + self._stranger @ user
        return np.concatenate((items, late)), np.concatenate((logits, theirs))


class VectorStrategy(Strategy):
    """Ranks by the inner product of a user's vector and the items' vectors."""

    inline = True
    needs_fit = True
    reason: ClassVar[str]

    @abstractmethod
    def train(self, data: TrainingData, deadline: float) -> State:
        """The state has `repeat_share`, and the keys of `ItemTable.finish`."""

    @abstractmethod
    def user_vector(self, query: Query, items: Items) -> Vectors | None: ...

    def setup(self) -> None:
        self._items: Items | None = None

    def fit(self, data: TrainingData) -> State:
        deadline = time.monotonic() + data.seconds
        has_steps = np.bincount(data.events.liked.users).max(initial=0) > 1
        return self.train(data, deadline) if has_steps else {}

    def load(self, state: State) -> None:
        if state:
            self._items = Items(state, self.catalogue)

    def recommend(self, query: Query) -> Ranking:
        forecast = self._forecast(query)
        if forecast is None:
            return Ranking.empty()
        reason = self.reason if len(query.history.items) else "A common first choice"
        return query.top(forecast.items, forecast.scores, reason)

    def score(self, query: Query, items: Ints) -> Floats:
        forecast = self._forecast(query)
        if forecast is None or self._items is None:
            return np.full(len(items), np.nan)
        return self._items.score(forecast, query.history, items)

    def _forecast(self, query: Query) -> Forecast | None:
        if self._items and self.name not in query.memo:
            user = self.user_vector(query, self._items)
            if user is not None:
                query.memo[self.name] = self._items.forecast(user, query.history, query.limit)
        return query.memo.get(self.name)
