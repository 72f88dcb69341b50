"""Ranks items by the product of their factors and the user's."""

import math

import numpy as np

from thawline.plugin import (
    Changes,
    Floats,
    History,
    Ints,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    Vectors,
    is_first_choice,
)
from thawline_plugins.matrix_factorization import fitting
from thawline_plugins.matrix_factorization.factors import Factors
from thawline_plugins.matrix_factorization.options import MatrixFactorizationOptions

_REASON = "Chosen by people with your taste"
_DEEP = 2_000


class MatrixFactorization(Strategy):
    """ALS factors, kept up to date between trainings."""

    options: MatrixFactorizationOptions
    inline = True
    needs_fit = True

    def fit(self, data: TrainingData) -> State:
        return fitting.fit(data, len(self.catalogue), self.options)

    def load(self, state: State) -> None:
        self._factors = Factors(state, self.options.live_items)
        self._inverse: Floats = np.asarray(state["inverse"])
        self._decay = self.options.decay ** np.arange(self.options.history - 1.0, -1, -1)

    def snapshot(self) -> State:
        return self._factors.snapshot()

    def update(self, changes: Changes) -> None:
        """One event's step of the item's least squares, by the Sherman-Morrison formula."""
        for event in changes.events if self.options.live_items else ():
            is_new = event.weight > 0 and is_first_choice(event.history, event.item)
            if is_new and (user := self._user(event.history)).any():
                (own,) = self._factors.get(np.array([event.item]))
                confidence = self.options.confidence * math.log2(1 + event.weight)
                direction = self._inverse @ user
                error = max(1 + confidence * (1 - float(user @ own)), 0.0)
                step = error / (1 + confidence * float(user @ direction))
                self._factors.put(event.item, own + step * direction)

    def recommend(self, query: Query) -> Ranking:
        if query.candidates is not None:
            return self._top(query, query.candidates)
        if not (user := self._query_user(query)).any():
            return Ranking.empty()
        wanted = query.limit + min(len(query.history.seen), query.limit)
        ranking = self._top(query, self._factors.search(user, wanted))
        if len(ranking) < query.limit // 2:
            return self._top(query, self._factors.search(user, _DEEP))
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        scores = (self._factors.get(items) @ self._query_user(query)).astype(np.float64)
        return np.where(scores != 0, scores, np.nan)

    def _top(self, query: Query, items: Ints) -> Ranking:
        return query.top(items, self.score(query, items), _REASON)

    def _query_user(self, query: Query) -> Vectors:
        if self.name not in query.memo:
            query.memo[self.name] = self._user(query.history)
        user: Vectors = query.memo[self.name]
        return user

    def _user(self, history: History) -> Vectors:
        """The user's step of ALS, in which older items are fainter both as target and in weight."""
        items = history.items[-self.options.history :]
        fading = self._decay[len(self._decay) - len(items) :]
        confidence = self.options.confidence * np.log2(1 + history.weights[-self.options.history :])
        vectors = self._factors.get(items)
        system = (confidence * fading)[:, None] * (vectors @ vectors.T) + np.eye(len(items))
        user: Vectors = np.linalg.solve(system, (1 + confidence) * fading) @ vectors
        return user.astype(np.float32)
