"""A time-aware Transformer over the user's latest events."""

import time

import numpy as np

from thawline.plugin import Floats, History, Ints, Query, Ranking, State, Strategy, TrainingData
from thawline_plugins.sequential.model import Forecast, Model
from thawline_plugins.sequential.options import SequentialOptions


class Sequential(Strategy):
    """Predicts the next item from the order and timing of a history, and from items' content."""

    options: SequentialOptions
    inline = True
    needs_fit = True

    def setup(self) -> None:
        self._model: Model | None = None

    def fit(self, data: TrainingData) -> State:
        deadline = time.monotonic() + data.seconds
        if np.bincount(data.events.liked.users).max(initial=0) < 2:
            return {}
        from thawline_plugins.sequential.fitting import fit  # keeps torch out of serving workers

        return fit(data, self.catalogue, self.options, deadline)

    def load(self, state: State) -> None:
        if state:
            self._model = Model(state, self.catalogue, self.options.window)
            self._model.forecast(History.of([(0, 0, 1.0, np.nan, True)]), 0, 1)

    def recommend(self, query: Query) -> Ranking:
        if self._model is None or not len(query.history.items):
            return Ranking.empty()
        forecast = self._forecast(self._model, query)
        return query.top(forecast.items, forecast.scores, "follows from your recent activity")

    def score(self, query: Query, items: Ints) -> Floats:
        if self._model is None or not len(query.history.items):
            return np.full(len(items), np.nan)
        return self._model.score(self._forecast(self._model, query), query.history, items)

    def _forecast(self, model: Model, query: Query) -> Forecast:
        if self.name not in query.memo:
            query.memo[self.name] = model.forecast(query.history, query.now, query.limit)
        forecast: Forecast = query.memo[self.name]
        return forecast
