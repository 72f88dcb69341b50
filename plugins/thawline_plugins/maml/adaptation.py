"""The inner loop. Training runs it in torch and differentiates it; serving runs it in NumPy."""

import zlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

from thawline.plugin import Attribute

PROFILE_BUCKETS = 1024
"""Profile values are hashed to this many rows."""

Array = Any
"""A NumPy array or a torch tensor."""


class MetaLearner(NamedTuple):
    """The meta-learnt initialisation and step sizes. The field names are keys of stored state."""

    start: Array
    by_trait: Array
    """Added to `start` for each value in the profile."""
    rates: Array
    """By step and dimension."""
    recency: Array
    """The log of an event's weight, latest first."""

    def adapt(
        self, xp: ModuleType, user: Array, support: Array, mask: Array, background: Array
    ) -> Array:
        """Gradient descent on the cross-entropy of the `support` set against `background` items.

        `support` is item vectors, latest first, and `mask` is 0 where it is padding. Leading
        dimensions are a batch of users.
        """
        weights = xp.exp(self.recency[: mask.shape[-1]]) * mask
        # The extra 1 shrinks the steps while the support set is small.
        weights = weights / (weights.sum(-1)[..., None] + 1)
        observed, mass = (weights[..., None] * support).sum(-2), weights.sum(-1)[..., None]
        for rate in self.rates:
            logits = user @ background.T
            odds = xp.exp(logits - xp.amax(logits, -1)[..., None])
            expected = odds @ background / odds.sum(-1)[..., None]
            user = user + rate * (observed - mass * expected)
        return user


def profile_features(profile: Mapping[str, Attribute]) -> list[int]:
    pairs = (
        f"{key}={value}"
        for key, values in profile.items()
        for value in (values if isinstance(values, list) else [values])
    )
    return [zlib.crc32(pair.encode()) % PROFILE_BUCKETS for pair in pairs]
