"""Meta-learning tasks: an early point in a history splits it into support and query sets."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from thawline.plugin import Flags, Ints, TrainingData, Vectors
from thawline_plugins.maml.adaptation import PROFILE_BUCKETS, profile_features
from thawline_plugins.neural.stream import Stream

_EARLY = 3  # times `shots`: how far into a history a task may lie
_TARGET_WEIGHTS = 0.5 ** np.arange(3, dtype=np.float32)
_BACKGROUND, _NEGATIVES = 128, 512


class TaskBatch(NamedTuple):
    items: Ints
    """The distinct items of the batch. The other item fields are indices into these."""
    profile_features: Vectors
    support: Ints
    mask: Flags
    targets: Ints
    weights: Vectors
    background: Ints
    negatives: Ints
    log_q_correction: Vectors
    """By negative: the log of how many items it stands for."""


class Tasks:
    def __init__(self, stream: Stream, data: TrainingData, shots: int) -> None:
        self._stream, self._shots, self._rng = stream, shots, np.random.default_rng(data.seed)
        early = np.arange(len(stream)) - stream.starts < _EARLY * shots
        self._split_points = np.flatnonzero(early & stream.novel)
        self._profile_features = _profile_features(data)
        self.background: Ints = self._rng.choice(stream.items[early], _BACKGROUND)
        """A sample of typical choices: the inner loop's negatives."""
        self.batch_size = int(np.clip(len(self) // 100, 32, 512))

    def __len__(self) -> int:
        return len(self._split_points)

    def sample(self) -> TaskBatch:
        stream, rng = self._stream, self._rng
        split_points = rng.choice(self._split_points, (self.batch_size, 1))
        before, after = (
            split_points - 1 - np.arange(self._shots),
            split_points + np.arange(len(_TARGET_WEIGHTS)),
        )
        mask, own = before >= stream.starts[split_points], after < len(stream)
        before, after = np.where(mask, before, split_points), np.where(own, after, split_points)
        weights = _TARGET_WEIGHTS * (
            own & (stream.users[after] == stream.users[split_points]) & stream.novel[after]
        )
        negatives, log_q_correction = self._negatives()
        parts = stream.items[before], stream.items[after], self.background, negatives
        items = np.unique(np.concatenate(parts, axis=None))
        support, targets, background, negatives = (items.searchsorted(part) for part in parts)
        known = self._profile_features[stream.users[split_points[:, 0]]].toarray()
        return TaskBatch(
            items, known, support, mask, targets, weights, background, negatives, log_q_correction
        )

    def _negatives(self) -> tuple[Ints, Vectors]:
        """Half by popularity and half at random."""
        stream, half, size = self._stream, _NEGATIVES // 2, len(self._stream.counts)
        items = np.append(self._rng.choice(stream.items, half), self._rng.integers(size, size=half))
        expected = half * (stream.counts[items] / len(stream) + 1 / size)
        return items, -np.log(expected, dtype=np.float32)


def _profile_features(data: TrainingData) -> sparse.csr_array:
    rows = [profile_features(data.profiles.get(user_id, {})) for user_id in data.events.user_ids]
    columns = np.array([trait for row in rows for trait in row], np.int64)
    starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array(
        (np.ones(len(columns), np.float32), columns, starts), (len(rows), PROFILE_BUCKETS)
    )
