"""A linear model with one small hidden layer beside it, trained by a softmax over each list."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thawline.plugin import Flags, Floats, Ints, Vectors, compiled_in_place
from thawline_plugins.shared.adam import Adam

_HIDDEN = 16
_BATCH = 32
_EPOCHS = 12
_MIN_STEPS = 400
_WARM_UP_STEPS = 20
_RATE = 0.02
_MAX_SCALE = 3
_MOMENT_ROWS = 50_000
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


class Lists(NamedTuple):
    """What a network learns from: the candidates of all requests, end to end."""

    features: Vectors
    labels: Vectors
    """Each candidate's share of what the user chose. Those of a request sum to 1."""
    offsets: Ints
    """Where each request's candidates begin, and the last one's end."""
    weights: Floats
    """By request. Their sum is the evidence that stands against the L2 penalty."""

    def split(self, rows: Vectors) -> list[Vectors]:
        """By request."""
        return [rows[start:end] for start, end in pairwise(self.offsets.tolist())]


def train(lists: Lists, prior: Vectors, read: Flags, seed: int) -> Network:
    """`prior` is a linear first guess, and stands for the features that are not `read`."""
    mean, std = _moments(lists.features)
    varies = read & (std > 1e-4)
    scale = (varies / np.maximum(std, 1 / _MAX_SCALE)).astype(np.float32)
    standard = lists.features - mean
    standard *= scale
    start = (prior / np.where(varies, scale, 1)).astype(np.float32)
    network = _descend(lists._replace(features=standard), start, seed)
    # The standardising is folded into the weights, so that a request need not repeat it.
    inner = network.inner * scale[:, None]
    linear = np.where(varies, network.linear * scale, prior)
    return Network(linear, inner, network.bias - mean @ inner, network.outer)


def _moments(features: Vectors) -> tuple[Vectors, Vectors]:
    """Each column's mean and standard deviation, from rows spread evenly over the table."""
    rows = features[:: len(features) // _MOMENT_ROWS + 1].astype(np.float64)
    return rows.mean(axis=0).astype(np.float32), rows.std(axis=0).astype(np.float32)


def _descend(lists: Lists, prior: Vectors, seed: int) -> Network:
    """Adam, for a fixed number of steps: a few seconds at most, and the same result each time."""
    rng, evidence = np.random.default_rng(seed), float(lists.weights.sum())
    steps = max(round(_EPOCHS * evidence / _BATCH), _MIN_STEPS)
    inner = rng.standard_normal((len(prior), _HIDDEN), np.float32) / np.float32(len(prior) ** 0.5)
    network = Network(prior.copy(), inner, *np.zeros((2, _HIDDEN), np.float32))
    anchors = prior, *map(np.zeros_like, network[1:])
    optimiser = Adam(network)
    batches = rng.choice(len(lists.weights), (steps, _BATCH), p=lists.weights / evidence)
    by_request = lists.split(lists.features), lists.split(lists.labels)
    for step, batch in enumerate(batches.tolist(), 1):
        features, labels = ([each[at] for at in batch] for each in by_request)
        gradients = _gradients(network, features, np.concatenate(labels))
        for gradient, weights, anchor, l2 in zip(gradients, network, anchors, _L2, strict=True):
            gradient += (weights - anchor) * (l2 / evidence)
        optimiser.step(gradients, _RATE * min(step / _WARM_UP_STEPS, 1 - step / steps))
    return network


def _gradients(network: Network, lists: Sequence[Vectors], labels: Vectors) -> Network:
    features, sizes = np.concatenate(lists), np.array([len(each) for each in lists])
    starts, hidden = sizes.cumsum() - sizes, network.hidden(features)
    scores = features @ network.linear + hidden @ network.outer
    errors = np.exp(scores - np.maximum.reduceat(scores, starts).repeat(sizes))
    errors /= np.add.reduceat(errors, starts).repeat(sizes)
    errors -= labels
    errors /= len(lists)
    by_outer, by_bias = errors @ hidden, np.zeros_like(network.bias)
    _back_through_relu(hidden, errors, by_bias)
    by_inner = features.T @ hidden * network.outer
    return Network(errors @ features, by_inner, by_bias * network.outer, by_outer)


@compiled_in_place
def _back_through_relu(hidden: Vectors, errors: Vectors, sums: Vectors) -> None:
    """Replace each active unit by its row's error, and add those up by unit."""
    for row in range(len(hidden)):
        error = errors[row]
        for unit in range(_HIDDEN):
            hidden[row, unit] = error if hidden[row, unit] > 0 else np.float32(0)
            sums[unit] += hidden[row, unit]
