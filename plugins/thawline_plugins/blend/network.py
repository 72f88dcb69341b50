"""A linear model with one small hidden layer beside it, trained by a softmax over each list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import Ints, Vectors, compiled_in_place
from thawline_plugins.shared.adam import Adam

_HIDDEN = 16
_BATCH = 32
_EPOCHS = 12
_MIN_STEPS = 400
_WARM_UP_STEPS = 20
_RATE = 0.02
_MAX_SCALE = 3
_L2 = 5.0, 10.0, 0.0, 10.0
"""The L2 penalty towards the prior for each array of a `Network`, against the loss summed over all
requests. So a small log gets a nearly linear model, and a large one the whole network."""


class Network(NamedTuple):
    linear: Vectors
    inner: Vectors
    bias: Vectors
    outer: Vectors

    def hidden(self, features: Vectors) -> Vectors:
        hidden: Vectors = features.dot(self.inner)
        _relu(hidden, self.bias)
        return hidden

    def scores(self, features: Vectors) -> Vectors:
        scores: Vectors = features.dot(self.linear) + self.hidden(features).dot(self.outer)
        return scores


@compiled_in_place
def _relu(hidden: Vectors, bias: Vectors) -> None:
    for row in range(len(hidden)):
        for unit in range(len(bias)):
            hidden[row, unit] = max(hidden[row, unit] + bias[unit], np.float32(0))


def train(lists: Sequence[Vectors], chosen: Ints, prior: Vectors, seed: int) -> Network:
    """`chosen` is the row of each list that its user picked, and `prior` a linear first guess."""
    together = np.concatenate(lists)
    mean, std = together.mean(axis=0), together.std(axis=0)
    varies = std > 1e-4
    scale = varies / np.maximum(std, 1 / _MAX_SCALE)
    standard = [(each - mean) * scale for each in lists]
    start = (prior / np.where(varies, scale, 1)).astype(np.float32)
    network = _descend(standard, chosen, start, seed)
    # The standardising is folded into the weights, so that a request need not repeat it.
    inner = network.inner * scale[:, None]
    linear = np.where(varies, network.linear * scale, prior)
    return Network(linear, inner, network.bias - mean @ inner, network.outer)


def _descend(lists: Sequence[Vectors], chosen: Ints, prior: Vectors, seed: int) -> Network:
    """Adam, for a fixed number of steps: a few seconds at most, and the same result each time."""
    rng, steps = np.random.default_rng(seed), max(_EPOCHS * len(lists) // _BATCH, _MIN_STEPS)
    inner = rng.standard_normal((len(prior), _HIDDEN), np.float32) / np.float32(len(prior) ** 0.5)
    network = Network(prior.copy(), inner, *np.zeros((2, _HIDDEN), np.float32))
    anchors = prior, *map(np.zeros_like, network[1:])
    optimiser = Adam(network)
    for step in range(1, steps + 1):
        batch = rng.integers(len(lists), size=_BATCH)
        gradients = _gradients(network, [lists[at] for at in batch], chosen[batch])
        for gradient, weights, anchor, l2 in zip(gradients, network, anchors, _L2, strict=True):
            gradient += (weights - anchor) * (l2 / len(lists))
        optimiser.step(gradients, _RATE * min(step / _WARM_UP_STEPS, 1 - step / steps))
    return network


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
