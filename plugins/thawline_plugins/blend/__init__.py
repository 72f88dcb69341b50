"""Combines its sources, with weights learnt from replayed requests."""

from collections.abc import Sequence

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
    Vectors,
    compiled,
)
from thawline_plugins.blend.features import PER_SOURCE, RANK, Reader, width
from thawline_plugins.blend.network import Network, train
from thawline_plugins.content import match_strengths

_FEWEST_EXAMPLES = 30
_RANK_OFFSET = 10
_STATED_RANK_OFFSET = 3
_NEWCOMER_WEIGHT, _LEAST_WEIGHT = 20.0, 0.4
"""Of the matches of stated interests, against the learnt order. It falls with each interaction."""
_PRIOR_RANK_WEIGHT = 0.3


class BlendOptions(Options):
    interest_sources: tuple[str, ...] = Field(
        ("content",),
        description="Sources that answer stated interests. The log holds no requests to learn "
        "their worth from, so their matches get a fixed weight, which is highest for a new user.",
    )


class Blend(Strategy):
    """Combines its sources, with weights learnt from your log."""

    options: BlendOptions
    inline = True
    needs_sources = True
    cross_scores = True

    def setup(self) -> None:
        self._network: Network | None = None
        self._reader = Reader(np.empty(0), np.empty(0))

    def fit(self, data: TrainingData) -> State:
        examples = [each for each in data.examples if each.item in each.query.table.items]
        if len(examples) < _FEWEST_EXAMPLES:
            return data.previous or {}
        reader, lists = Reader.fit([example.query for example in examples], self.catalogue)
        chosen = np.array([each.query.table.items.searchsorted(each.item) for each in examples])
        prior = _by_rank(np.full(len(reader.units), _PRIOR_RANK_WEIGHT))
        # Each source alone is a contender too, so the blend cannot end up behind one of them.
        contenders = [
            train(lists, chosen, prior.linear, data.seed),
            *(_by_rank(1e-4 + only) for only in np.eye(len(reader.units))),
        ]
        best = max(contenders, key=lambda network: _ndcg(network, lists, chosen))
        return reader._asdict() | best._asdict()

    def load(self, state: State) -> None:
        if state:
            self._reader = Reader(*(np.array(state[name]) for name in Reader._fields))
            self._network = Network(*(np.array(state[name]) for name in Network._fields))
            self._reader.warm_up()
            _chances(self._network.scores(self._network.linear[None]))

    def recommend(self, query: Query) -> Ranking:
        table = query.table
        if self._network is None or not len(table.items):
            scores = (1 / (_RANK_OFFSET + table.ranks)).sum(axis=1)
        else:
            described = self._reader.describe(query, self.catalogue)
            scores = _chances(self._network.scores(described))
        if query.interests and len(table.items):
            return self._with_interests(query, scores)
        return table.credit(query.top(table.items, scores))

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
        weight = max(_NEWCOMER_WEIGHT / (1 + query.history.count) ** 2, _LEAST_WEIGHT)
        # Good matches gain by their learnt place too, which knows what is trending.
        fused = weight / (_STATED_RANK_OFFSET + stated)
        fused += (1 + weight * good) / (_STATED_RANK_OFFSET + learnt)
        credited = np.where(np.isfinite(stated), ranks.argmin(axis=1), table.finders)
        return table.credit(query.top(table.items, fused), credited)


def _by_rank(weights: Floats) -> Network:
    """A network that reads nothing but the sources' places."""
    linear = np.zeros(width(len(weights)), np.float32)
    linear[PER_SOURCE * np.arange(len(weights)) + RANK] = weights
    return Network(linear, np.zeros((len(linear), 0), np.float32), linear[:0], linear[:0])


def _ndcg(network: Network, lists: Sequence[Vectors], chosen: Ints) -> float:
    scored = zip(map(network.scores, lists), chosen, strict=True)
    places = np.array([(scores >= scores[row]).sum() for scores, row in scored])
    return float(np.mean((places <= 10) / np.log2(1 + places)))


@compiled
def _chances(logits: Vectors) -> Floats:
    chances, peak, total = np.empty(len(logits)), -np.inf, 0.0
    for logit in logits:
        peak = max(peak, logit)
    for row in range(len(logits)):
        chances[row] = np.exp(logits[row] - peak)
        total += chances[row]
    for row in range(len(logits)):
        chances[row] /= total
    return chances
