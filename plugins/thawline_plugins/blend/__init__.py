"""Combines its sources, with weights learnt from replayed requests."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from pydantic import Field

from thawline.plugin import (
    GOOD_MATCH,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    compiled_in_place,
)
from thawline_plugins.blend import fitting
from thawline_plugins.blend.features import FeatureBuilder
from thawline_plugins.blend.network import Network
from thawline_plugins.content import match_strengths

_MIN_EXAMPLES = 30
_RANK_OFFSET = 10
_STATED_RANK_OFFSET = 3
_NEWCOMER_WEIGHT, _MIN_WEIGHT = 20.0, 0.4
"""Of the matches of stated interests, against the learnt order. It falls with each interaction."""


class BlendOptions(Options):
    interest_sources: tuple[str, ...] = Field(
        ("content",),
        description="Sources that answer stated interests. The log holds no requests to learn "
        "their worth from, so their matches get a fixed weight, which is highest for a new user.",
    )
    spare_sources: bool = Field(
        True, description="Learn which sources add nothing, and ask them only where needed."
    )


class Blend(Strategy):
    """Combines its sources, with weights learnt from your log."""

    options: BlendOptions
    inline = True
    needs_sources = True
    cross_scores = True
    state_version = 1

    def setup(self) -> None:
        self._model: fitting.Model | None = None

    def fit(self, data: TrainingData) -> State:
        if len(fitting.usable(data.examples)) < _MIN_EXAMPLES:
            return data.previous or {}
        spare = []
        if self.options.spare_sources:
            spare = fitting.spare_sources(data.examples, self.catalogue, data.seed)
        model = fitting.fit(fitting.without(data.examples, spare), self.catalogue, data.seed)
        return model.builder._asdict() | model.network._asdict() | {"spare_sources": spare}

    def load(self, state: State) -> None:
        if state:
            builder = FeatureBuilder(*(np.array(state[name]) for name in FeatureBuilder._fields))
            network = Network(*(np.array(state[name]) for name in Network._fields))
            self._model = fitting.Model(builder, network)
            self.spare_sources = state["spare_sources"]

    def recommend(self, query: Query) -> Ranking:
        return self.recommend_many([query])[0]

    def recommend_many(self, queries: Sequence[Query]) -> list[Ranking]:
        rankings = []
        for query, scores in zip(queries, self._scores(queries), strict=True):
            if query.interests and len(scores):
                rankings.append(self._with_interests(query, scores))
            else:
                rankings.append(query.table.credit(query.top(query.table.items, scores)))
        return rankings

    def _scores(self, queries: Sequence[Query]) -> list[Floats]:
        if self._model is None:
            return [(1 / (_RANK_OFFSET + query.table.ranks)).sum(axis=1) for query in queries]
        features, offsets = self._model.builder.build(queries, self.catalogue)
        scores = self._model.network.scores(features).astype(np.float64)
        _softmax(scores, offsets)
        return [scores[start:end] for start, end in pairwise(offsets.tolist())]

    def _with_interests(self, query: Query, scores: Floats) -> Ranking:
        """Reciprocal rank fusion of the learnt order and the interests' matches."""
        table = query.table
        ranks, good = np.full_like(table.ranks, np.inf), np.zeros(len(scores), np.bool_)
        for column, name in enumerate(table.names):
            if name in self.options.interest_sources:
                ranks[:, column] = table.ranks[:, column]
                if (strengths := match_strengths(query, name, table.items)) is not None:
                    ranks[strengths == 0, column] = np.inf  # found for the history
                    good |= strengths >= GOOD_MATCH
        stated, learnt = ranks.min(axis=1), (-scores).argsort(kind="stable").argsort()
        weight = max(_NEWCOMER_WEIGHT / (1 + query.history.count) ** 2, _MIN_WEIGHT)
        # Good matches gain by their learnt place too, which knows what is trending.
        fused = weight / (_STATED_RANK_OFFSET + stated)
        fused += (1 + weight * good) / (_STATED_RANK_OFFSET + learnt)
        credited = np.where(np.isfinite(stated), ranks.argmin(axis=1), table.finders)
        return table.credit(query.top(table.items, fused), credited)


@compiled_in_place
def _softmax(scores: Floats, offsets: Ints) -> None:
    for query in range(len(offsets) - 1):
        own, peak, total = scores[offsets[query] : offsets[query + 1]], -np.inf, 0.0
        for logit in own:
            peak = max(peak, logit)
        for row in range(len(own)):
            own[row] = np.exp(own[row] - peak)
            total += own[row]
        for row in range(len(own)):
            own[row] *= 1 / total
