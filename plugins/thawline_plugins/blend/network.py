"""A linear model with one small hidden layer beside it, trained by a softmax over each list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Ints, Vectors

HIDDEN = 16
_BATCH = 32
_EPOCHS = 12
_FEWEST_STEPS = 400
_RATE = 0.02
_PULL = 10.0
"""How strongly weights are drawn to their prior, against the loss summed over all requests."""
_LINEAR_PULL = 5.0


class Network(NamedTuple):
    linear: Vectors
    inner: Vectors
    bias: Vectors
    outer: Vectors

    def hidden(self, features: Vectors) -> Vectors:
        hidden: Vectors = features @ self.inner
        hidden += self.bias
        np.maximum(hidden, 0, out=hidden)
        return hidden

    def scores(self, features: Vectors) -> Vectors:
        return features @ self.linear + self.hidden(features) @ self.outer


def train(lists: Sequence[Vectors], chosen: Ints, prior: Vectors, seed: int) -> Network:
    """`chosen` is the row of each list that its user picked, and `prior` a linear first guess."""
    rng, together = np.random.default_rng(seed), np.concatenate(lists)
    centre, spread = together.mean(axis=0), together.std(axis=0)
    scale = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 1e-4)
    scale = np.minimum(scale, 3)
    lists = [(each - centre) * scale for each in lists]
    start = prior * np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    inner = rng.standard_normal((len(prior), HIDDEN), np.float32) / np.float32(len(prior) ** 0.5)
    network = Network(start.copy(), inner, *np.zeros((2, HIDDEN), np.float32))
    steps = max(_EPOCHS * len(lists) // _BATCH, _FEWEST_STEPS)
    means, squares = ([np.zeros_like(each) for each in network] for _ in range(2))
    for step in range(1, steps + 1):
        batch = rng.integers(len(lists), size=_BATCH)
        gradients = _gradients(network, [lists[at] for at in batch], chosen[batch])
        pulls = (
            (network.linear - start) * _LINEAR_PULL,
            network.inner * _PULL,
            0,
            network.outer * _PULL,
        )
        rate = _RATE * min(step / 20, 1 - step / steps)
        for weights, gradient, pull, mean, square in zip(
            network, gradients, pulls, means, squares, strict=True
        ):
            gradient += pull / len(lists)
            mean += 0.1 * (gradient - mean)
            square += max(0.01, 1 / step) * (gradient**2 - square)
            weights -= rate * mean / (np.sqrt(square) + 1e-6)
    inner = network.inner * scale[:, None]
    linear = np.where(scale > 0, network.linear * scale, prior)
    return Network(linear, inner, network.bias - centre @ inner, network.outer)


def _gradients(network: Network, lists: Sequence[Vectors], chosen: Ints) -> Network:
    features, sizes = np.concatenate(lists), np.array([len(each) for each in lists])
    starts, hidden = sizes.cumsum() - sizes, network.hidden(features)
    scores = features @ network.linear + hidden @ network.outer
    errors = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
    errors /= np.add.reduceat(errors, starts).repeat(sizes)
    errors[starts + chosen] -= 1
    errors /= len(lists)
    back = (hidden > 0) * errors[:, None]
    return Network(
        errors @ features,
        features.T @ back * network.outer,
        back.sum(axis=0) * network.outer,
        errors @ hidden,
    )
