"""Meta-learning's tasks: a moment early in a user's history, with what came before and after."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from thawline.plugin import Flags, Ints, TrainingData, Vectors
from thawline_plugins.maml.adaptation import TRAITS, traits
from thawline_plugins.neural.stream import Stream

_EARLY = 3  # times `shots`: how far into a history a task may lie
_AHEAD = 0.5 ** np.arange(3, dtype=np.float32)
_CROWD, _NEGATIVES = 128, 512


class Batch(NamedTuple):
    items: Ints
    """The distinct items in play. The other item fields are indices into these."""
    traits: Vectors
    chosen: Ints
    real: Flags
    targets: Ints
    weights: Vectors
    crowd: Ints
    negatives: Ints
    rarity: Vectors
    """By negative: the log of how many items it stands for."""


class Tasks:
    def __init__(self, stream: Stream, data: TrainingData, shots: int) -> None:
        self._stream, self._shots, self._rng = stream, shots, np.random.default_rng(data.seed)
        early = np.arange(len(stream)) - stream.starts < _EARLY * shots
        self._moments = np.flatnonzero(early & stream.novel)
        self._traits = _traits(data)
        self.crowd: Ints = self._rng.choice(stream.items[early], _CROWD)
        """What users typically choose, which adaptation contrasts a user's choices with."""
        self.batch_size = int(np.clip(len(self) // 100, 32, 512))

    def __len__(self) -> int:
        return len(self._moments)

    def draw(self) -> Batch:
        stream, rng = self._stream, self._rng
        moments = rng.choice(self._moments, (self.batch_size, 1))
        before, after = moments - 1 - np.arange(self._shots), moments + np.arange(len(_AHEAD))
        real, own = before >= stream.starts[moments], after < len(stream)
        before, after = np.where(real, before, moments), np.where(own, after, moments)
        weights = _AHEAD * (
            own & (stream.users[after] == stream.users[moments]) & stream.novel[after]
        )
        negatives, rarity = self._negatives()
        parts = stream.items[before], stream.items[after], self.crowd, negatives
        items = np.unique(np.concatenate(parts, axis=None))
        chosen, targets, crowd, negatives = (items.searchsorted(part) for part in parts)
        known = self._traits[stream.users[moments[:, 0]]].toarray()
        return Batch(items, known, chosen, real, targets, weights, crowd, negatives, rarity)

    def _negatives(self) -> tuple[Ints, Vectors]:
        """Half by popularity and half at random."""
        stream, half, size = self._stream, _NEGATIVES // 2, len(self._stream.counts)
        items = np.append(self._rng.choice(stream.items, half), self._rng.integers(size, size=half))
        expected = half * (stream.counts[items] / len(stream) + 1 / size)
        return items, -np.log(expected, dtype=np.float32)


def _traits(data: TrainingData) -> sparse.csr_array:
    rows = [traits(data.profiles.get(user_id, {})) for user_id in data.events.user_ids]
    columns = np.array([trait for row in rows for trait in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(rows), TRAITS)
    )
