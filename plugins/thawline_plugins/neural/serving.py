"""From a user's vector to the probability of each item being next, without torch."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import repeat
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
from thawline_plugins.neural.probabilities import offset_of, to_log_probabilities

_MAX_SEEN = 1_000  # that a search makes room for
_NEWEST = 100  # of the items added since the fit, which are proposed as well


class Prediction(NamedTuple):
    """One user's likeliest next items, in order of number, with their log-probabilities."""

    items: Ints
    scores: Vectors
    user: Vectors
    offset: float
    """Turns an unseen item's inner product with `user` into its score."""


class ItemVectors:
    """The fitted item vectors. An item added since is a typical rare one, plus its content."""

    def __init__(self, state: State, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._vectors: Vectors = np.asarray(state["vectors"])
        self._index = VectorIndex(state) if len(self._vectors) > EXACT_ITEMS else None
        self._columns = self._vectors[: 0 if self._index else None].T.copy()  # quicker for BLAS
        self._fitted = np.arange(self._columns.shape[1])
        self._from_content: Vectors = np.asarray(state["from_content"])
        self._typical_rare: Vectors = np.asarray(state["stranger"])
        self._repeat_share: float = float(state["repeat_share"])

    def embed(self, items: Ints) -> Vectors:
        vectors = self._vectors.take(items, axis=0, mode="clip")
        if len(self._catalogue) > len(self._vectors):
            late = np.flatnonzero(items >= len(self._vectors))
            content = self._catalogue.vectors(items[late])
            vectors[late] = content @ self._from_content + self._typical_rare
        return vectors

    def predict(self, users: Vectors, queries: Sequence[Query]) -> Iterator[Prediction]:
        share = self._repeat_share
        for user, query, (items, logits) in zip(
            users, queries, self._search(users, queries), strict=True
        ):
            history = query.history
            offset = offset_of(items, logits, history, share)
            to_log_probabilities(items, logits, offset, history.seen, history.items, share)
            yield Prediction(items, logits, user, offset)

    def score(self, prediction: Prediction, history: History, items: Ints) -> Floats:
        if len(prediction.items) == len(self._catalogue):
            return prediction.scores[items].astype(np.float64)
        items, order = np.unique(items, return_inverse=True)
        scores, share = self.embed(items) @ prediction.user, self._repeat_share
        to_log_probabilities(items, scores, prediction.offset, history.seen, history.items, share)
        return scores[order].astype(np.float64)

    def _search(self, users: Vectors, queries: Sequence[Query]) -> Iterator[tuple[Ints, Vectors]]:
        """Each user's candidates, in order of number, and their logits."""
        fitted, size = len(self._vectors), len(self._catalogue)
        late, late_logits = np.arange(max(fitted, size - _NEWEST), size), users[:, :0]
        if len(late):
            content = self._catalogue.vectors(late)
            late_logits = (users @ self._from_content.T) @ content.T + (users @ self._typical_rare)[
                :, None
            ]
        if self._index is None:
            items, logits = self._fitted, users @ self._columns
            if len(late):
                items, logits = np.append(items, late), np.hstack((logits, late_logits))
            yield from zip(repeat(items), logits)
            return
        for user, query, own in zip(users, queries, late_logits, strict=True):
            count = 2 * query.limit + min(len(query.history.seen), _MAX_SEEN)
            items, scores = self._index.search(user, count)
            order = np.argsort(items)
            yield np.append(items[order], late), np.concatenate((scores[order], own), dtype="f4")


class VectorStrategy(Strategy):
    """Ranks by the inner product of a user's vector and the items' vectors."""

    inline = True
    needs_fit = True
    reason: ClassVar[str]

    @abstractmethod
    def train(self, data: TrainingData, deadline: float) -> State:
        """The state has `repeat_share`, and the keys of `ItemTable.finish`."""

    @abstractmethod
    def user_vector(self, query: Query, items: ItemVectors) -> Vectors | None: ...

    def setup(self) -> None:
        self._items: ItemVectors | None = None

    def fit(self, data: TrainingData) -> State:
        deadline = time.monotonic() + data.seconds
        has_steps = np.bincount(data.events.liked.users).max(initial=0) > 1
        return self.train(data, deadline) if has_steps else {}

    def load(self, state: State) -> None:
        if state:
            self._items = ItemVectors(state, self.catalogue)

    def recommend(self, query: Query) -> Ranking:
        return self.recommend_many([query])[0]

    def recommend_many(self, queries: Sequence[Query]) -> list[Ranking]:
        rankings = {}
        for query, prediction in self._predict(queries):
            reason = self.reason if len(query.history.items) else "A common first choice"
            rankings[id(query)] = query.top(prediction.items, prediction.scores, reason)
        return [rankings.get(id(query)) or Ranking.empty() for query in queries]

    def score(self, query: Query, items: Ints) -> Floats:
        if self.name not in query.memo:
            list(self._predict([query]))
        if self._items is None or (prediction := query.memo.get(self.name)) is None:
            return np.full(len(items), np.nan)
        return self._items.score(prediction, query.history, items)

    def _predict(self, queries: Sequence[Query]) -> Iterator[tuple[Query, Prediction]]:
        """For those that have a user vector, which all share one matrix product."""
        if self._items is None:
            return
        vectors = [self.user_vector(query, self._items) for query in queries]
        known = [query for query, user in zip(queries, vectors, strict=True) if user is not None]
        if known:
            users = np.array([user for user in vectors if user is not None], np.float32)
            for query, prediction in zip(known, self._items.predict(users, known), strict=True):
                query.memo[self.name] = prediction
                yield query, prediction
