"""Combines its sources, with weights learnt from replayed requests."""

from collections.abc import Sequence

import numpy as np

from thawline.plugin import (
    GOOD_MATCH,
    Changes,
    Flags,
    Floats,
    Ints,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    compiled,
    top_k,
)
from thawline_plugins.blend import model
from thawline_plugins.blend.options import BlendOptions
from thawline_plugins.content import match_strengths

__all__ = ["Blend", "BlendOptions"]

_RANK_OFFSET = 10
_STATED_RANK_OFFSET = 3
_NEWCOMER_WEIGHT, _MIN_WEIGHT = 20.0, 0.4
"""Of the matches of stated interests, against the learnt order. It falls with each interaction."""
_ON_TOPIC, _OFF_TOPIC = 8, 2
"""Of each ten slots, during a streak."""


class Blend(Strategy):
    """Combines its sources, with weights learnt from your log."""

    options: BlendOptions
    inline = True
    needs_sources = True
    cross_scores = True
    reads_events = False
    state_version = 2

    def setup(self) -> None:
        self._model: model.Model | None = None

    def fit(self, data: TrainingData) -> State:
        return model.fit(data, self.catalogue, self.options) or data.previous or {}

    def load(self, state: State) -> None:
        if state:
            self._model = model.Model.load(state, self.catalogue)
            self.spare_sources = state["spare_sources"]

    def update(self, changes: Changes) -> None:
        if self._model and changes.items:
            self._model.builder.attributes.update(changes.items)

    def recommend(self, query: Query) -> Ranking:
        return self.recommend_many([query])[0]

    def recommend_many(self, queries: Sequence[Query]) -> list[Ranking]:
        rankings = []
        for query, scores in zip(queries, self._scores(queries), strict=True):
            table, credited = query.table, None
            if query.interests and len(scores):
                scores, credited = self._with_interests(query, scores)
            if query.on_streak:
                scores = _with_streak(scores, query.taste.continues_streak(table.items))
            rankings.append(table.credit(query.top(table.items, scores), credited))
        return rankings

    def _scores(self, queries: Sequence[Query]) -> list[Floats]:
        if self._model is None:
            return [(1 / (_RANK_OFFSET + query.table.ranks)).sum(axis=1) for query in queries]
        return self._model.scores(queries)

    def _with_interests(self, query: Query, scores: Floats) -> tuple[Floats, Ints]:
        """Reciprocal rank fusion with the interests' matches, and the sources to credit."""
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
        return fused, np.where(np.isfinite(stated), ranks.argmin(axis=1), table.finders)


@compiled
def _with_streak(scores: Floats, on_topic: Flags) -> Floats:
    """The same scores, dealt out so that items off the topic wait for a page that has room."""
    order, dealt, waiting = (
        top_k(scores, len(scores)),
        scores.copy(),
        np.empty(len(scores), np.int64),
    )
    on = off = seen_off = 0
    for at, row in enumerate(order):
        if on_topic[row]:
            dealt[row], on = scores[order[on + off]], on + 1
        else:
            waiting[seen_off], seen_off = row, seen_off + 1
        while off < seen_off and (off // _OFF_TOPIC * _ON_TOPIC <= on or at == len(order) - 1):
            dealt[waiting[off]], off = scores[order[on + off]], off + 1
    return dealt
