"""Fits a network to targets, and measures it on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Flags, Floats, Ints, Vectors, compiled_in_place
from thawline_plugins.blend.features import PER_SOURCE, RANK, FeatureBuilder
from thawline_plugins.blend.network import Lists, Network, train
from thawline_plugins.blend.targets import Target

MIN_TARGETS = 30

_PRIOR_RANK_WEIGHT = 0.3
_FULL_EVIDENCE = 1_000
_DISCOUNTS = 1 / np.log2(np.arange(2, 12))


def lists_of(targets: Sequence[Target], builder: FeatureBuilder) -> Lists:
    features, offsets = builder.build([each.query for each in targets])
    weights = np.array([each.weight for each in targets])
    return Lists(features, np.concatenate([each.labels for each in targets]), offsets, weights)


def fit(lists: Lists, read: Flags, sources: int, seed: int) -> Network:
    """The network ignores the features that are not `read`."""
    return train(lists, _prior(sources, read).linear, read, seed)


def fit_or_follow(lists: Lists, read: Flags, sources: int, seed: int) -> Network:
    """Each source alone is a contender too, so the blend cannot end up behind one of them."""
    alone = [_by_rank(1e-4 + only, read) for only in np.eye(sources)]
    contenders = [fit(lists, read, sources, seed), *alone]
    return max(contenders, key=lambda each: ndcg(each, lists) @ lists.weights)


def trust(network: Network, lists: Lists, sources: int) -> float:
    """From 0 to 1. It takes many requests, or a fit that mends most of the prior's errors."""
    prior = _prior(sources, np.ones(len(network.linear), np.bool_))
    before, after = (ndcg(each, lists).mean() for each in (prior, network))
    mended = float(max(after - before, 0) / (1 - before or 1))
    return min(max(len(lists.weights) / _FULL_EVIDENCE, mended**2), 1)


def shrunk(network: Network, trust: float, sources: int) -> Network:
    """Towards the prior, which ranks like the untrained blend and beats a fit on few requests."""
    share, prior = np.float32(trust), _prior(sources, np.ones(len(network.linear), np.bool_))
    linear = share * network.linear + (1 - share) * prior.linear
    return network._replace(linear=linear, outer=share * network.outer)


def ndcg(network: Network, lists: Lists) -> Floats:
    gains = np.empty(len(lists.weights))
    _ndcg(network.scores(lists.features), lists.labels, lists.offsets, gains)
    return gains


@compiled_in_place
def _ndcg(logits: Vectors, labels: Vectors, offsets: Ints, gains: Floats) -> None:
    """A tie counts against the chosen item."""
    for request in range(len(gains)):
        own = logits[offsets[request] : offsets[request + 1]]
        gain, ideal, relevant = 0.0, 0.0, 0
        for row in range(len(own)):
            if labels[offsets[request] + row]:
                place = -1
                for other in range(len(own)):
                    place += own[other] >= own[row]
                gain += _DISCOUNTS[place] if 0 <= place < len(_DISCOUNTS) else 0.0
                ideal += _DISCOUNTS[relevant] if relevant < len(_DISCOUNTS) else 0.0
                relevant += 1
        gains[request] = gain / ideal if relevant else 0.0


class Estimate(NamedTuple):
    mean: float
    error: float

    @classmethod
    def of(cls, values: Floats, clusters: Sequence[str] | None = None) -> "Estimate":
        """Values of one cluster, such as a user, are not taken to be independent."""
        residuals = values - values.mean()
        if clusters is not None:
            residuals = np.bincount(np.unique(clusters, return_inverse=True)[1], residuals)
        return cls(float(values.mean()), float(np.linalg.norm(residuals)) / len(values))


def _prior(sources: int, read: Flags) -> Network:
    return _by_rank(np.full(sources, _PRIOR_RANK_WEIGHT), read)


def _by_rank(weights: Floats, read: Flags) -> Network:
    """A network that reads nothing but the sources' ranks."""
    linear = np.zeros(len(read), np.float32)
    linear[PER_SOURCE * np.arange(len(weights)) + RANK] = weights
    return Network(linear * read, np.zeros((len(linear), 0), np.float32), linear[:0], linear[:0])
