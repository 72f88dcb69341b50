"""The inner loop. Training runs it in torch and differentiates it; serving runs it in NumPy."""

import zlib
from collections.abc import Mapping
from types import ModuleType
from typing import Any, NamedTuple

from thawline.plugin import Attribute

TRAITS = 1024
"""Profile values are hashed to this many rows."""

Array = Any
"""A NumPy array or a torch tensor."""


class Learner(NamedTuple):
    """What meta-learning finds: where a user starts, and how to learn from the user's events."""

    start: Array
    by_trait: Array
    """Added to `start` for each value in the profile."""
    rates: Array
    """By step and dimension."""
    recency: Array
    """The log of an event's weight, latest first."""

    def adapt(self, xp: ModuleType, user: Array, chosen: Array, real: Array, crowd: Array) -> Array:
        """Descend the cross-entropy of a user choosing `chosen` and not what the `crowd` does.

        `chosen` is item vectors, latest first, and `real` is 0 where it is padding. Leading
        dimensions are a batch of users.
        """
        weights = xp.exp(self.recency[: real.shape[-1]]) * real
        # One more in the divisor makes the steps shorter while there is little to go by.
        weights = weights / (weights.sum(-1)[..., None] + 1)
        wanted, mass = (weights[..., None] * chosen).sum(-2), weights.sum(-1)[..., None]
        for rate in self.rates:
            logits = user @ crowd.T
            odds = xp.exp(logits - xp.amax(logits, -1)[..., None])
            expected = odds @ crowd / odds.sum(-1)[..., None]
            user = user + rate * (wanted - mass * expected)
        return user


def traits(profile: Mapping[str, Attribute]) -> list[int]:
    pairs = (
        f"{key}={value}"
        for key, values in profile.items()
        for value in (values if isinstance(values, list) else [values])
    )
    return [zlib.crc32(pair.encode()) % TRAITS for pair in pairs]
