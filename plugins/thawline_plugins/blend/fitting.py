"""Fits the network, and finds the sources that it can do without (backward elimination)."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Catalogue, Example, Floats, Ints, Vectors
from thawline_plugins.blend.features import PER_SOURCE, RANK, FeatureBuilder, width
from thawline_plugins.blend.network import Network, train

_PRIOR_RANK_WEIGHT = 0.3

_MIN_FOR_ELIMINATION = 1_000
_MAX_FOR_ELIMINATION = 4_000
_MIN_HISTORY = 10
_KEPT = 2
"""Sources that are always asked, so that one of them can know what the other has not seen."""
_MAX_LOST_FINDS = 0.005
"""The share of NDCG that may come from items which only spare sources propose."""
_MAX_LOST_NATS = 0.015
"""Of each request's log-likelihood. NDCG itself is too noisy to show so small a loss."""


class Model(NamedTuple):
    builder: FeatureBuilder
    network: Network


def fit(examples: Sequence[Example], catalogue: Catalogue, seed: int) -> Model:
    """Each source alone is a contender too, so the blend cannot end up behind one of them."""
    builder, network = _train(examples, catalogue, seed)
    lists, chosen = _features(builder, usable(examples), catalogue)
    contenders = [network, *(_by_rank(1e-4 + only) for only in np.eye(len(builder.units)))]
    best = max(contenders, key=lambda each: _ndcg(list(map(each.scores, lists)), chosen).mean())
    return Model(builder, best)


def usable(examples: Sequence[Example]) -> list[Example]:
    return [each for each in examples if each.item in each.query.table.items]


def without(examples: Sequence[Example], spare: Collection[str]) -> list[Example]:
    """The examples as the host would ask them, with these spare sources."""

    def served(example: Example) -> Example:
        query, table = example.query, example.query.table
        usual = [
            r for name, r in zip(table.names, table.rankings, strict=True) if name not in spare
        ]
        if spare and query.is_covered_by(usual):
            return Example(query.with_table(table.without(spare)), example.item)
        return example

    return list(map(served, examples))


def spare_sources(examples: Sequence[Example], catalogue: Catalogue, seed: int) -> list[str]:
    """Weakest first, each source becomes spare if the blend does as well without it."""
    examples = usable(examples)
    if len(examples) < _MIN_FOR_ELIMINATION or len(examples[0].query.table.names) <= _KEPT:
        return []
    # What helps a newcomer changes with each click, which a mean over them all would hide.
    if np.median([each.query.history.count for each in examples]) < _MIN_HISTORY:
        return []
    examples = examples[:: math.ceil(len(examples) / _MAX_FOR_ELIMINATION)]
    names, training, held_out = examples[0].query.table.names, examples[::2], examples[1::2]
    full, chosen = _logits(_train(training, catalogue, seed), held_out, catalogue)
    gains = _ndcg(full, chosen)

    def does_as_well(spare: list[str]) -> bool:
        fewer = without(held_out, spare)
        rows = [row for row, each in enumerate(fewer) if each.item in each.query.table.items]
        if gains[rows].sum() <= (1 - _MAX_LOST_FINDS) * gains.sum():
            return False
        model = _train(without(training, spare), catalogue, seed)
        logits, picks = _logits(model, [fewer[row] for row in rows], catalogue)
        losses = []
        for row, own, pick in zip(rows, logits, picks, strict=True):  # on the same candidates
            same = held_out[row].query.table.items.searchsorted(fewer[row].query.table.items)
            losses.append(_log_loss(own, pick) - _log_loss(full[row][same], pick))
        nats, ndcg = _estimate(np.array(losses)), _estimate(gains[rows] - _ndcg(logits, picks))
        return nats.mean + nats.error < _MAX_LOST_NATS and ndcg.mean <= 2 * ndcg.error

    ranks = np.array([each.query.table.ranks[_row(each)] for each in examples])
    spare: list[str] = []
    for column in (1 / (1 + ranks)).mean(axis=0).argsort()[:-_KEPT].tolist():
        if does_as_well([*spare, names[column]]):
            spare.append(names[column])
    return spare


class _Estimate(NamedTuple):
    mean: float
    error: float


def _estimate(values: Floats) -> _Estimate:
    return _Estimate(float(values.mean()), float(values.std()) / len(values) ** 0.5)


def _train(examples: Sequence[Example], catalogue: Catalogue, seed: int) -> Model:
    examples = usable(examples)
    builder = FeatureBuilder.fit([example.query for example in examples], catalogue)
    prior = _by_rank(np.full(len(builder.units), _PRIOR_RANK_WEIGHT))
    return Model(builder, train(*_features(builder, examples, catalogue), prior.linear, seed))


def _row(example: Example) -> int:
    return int(example.query.table.items.searchsorted(example.item))


def _features(
    builder: FeatureBuilder, examples: Sequence[Example], catalogue: Catalogue
) -> tuple[list[Vectors], Ints]:
    """Each example's candidates × features, and the row that its user chose."""
    features, offsets = builder.build([example.query for example in examples], catalogue)
    return np.split(features, offsets[1:-1]), np.array(list(map(_row, examples)))


def _logits(
    model: Model, examples: Sequence[Example], catalogue: Catalogue
) -> tuple[list[Vectors], Ints]:
    lists, chosen = _features(model.builder, examples, catalogue)
    return list(map(model.network.scores, lists)), chosen


def _by_rank(weights: Floats) -> Network:
    """A network that reads nothing but the sources' ranks."""
    linear = np.zeros(width(len(weights)), np.float32)
    linear[PER_SOURCE * np.arange(len(weights)) + RANK] = weights
    return Network(linear, np.zeros((len(linear), 0), np.float32), linear[:0], linear[:0])


def _ndcg(logits: Sequence[Vectors], chosen: Ints) -> Floats:
    places = np.array([(each >= each[row]).sum() for each, row in zip(logits, chosen, strict=True)])
    gains: Floats = (places <= 10) / np.log2(1 + places)
    return gains


def _log_loss(logits: Vectors, chosen: int) -> float:
    return float(np.logaddexp.reduce(logits) - logits[chosen])
