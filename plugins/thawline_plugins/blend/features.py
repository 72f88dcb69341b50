"""A table of the sources' opinions, as numbers that a network can weigh."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thawline.plugin import HOUR, MINUTE, Catalogue, Floats, Ints, Query, Vectors, compiled

PER_SOURCE = 4
KNOWN, LEVEL, SHORTFALL, RANK = range(PER_SOURCE)
"""Whether a source has an opinion, its score, how far that is below its best, and the place."""

_OWN = 6
"""After the sources' columns come the item's age and its distance in time from the user's last
item, and then the user's history length (twice) and latest two pauses."""

_BY_RANK = np.log(100 / np.arange(1, 101))
_NO_PAUSE = 30 * 24 * 60.0


def width(sources: int) -> int:
    return PER_SOURCE * sources + _OWN


class Reader(NamedTuple):
    """Turns requests into features, in the way that was settled at the fit."""

    units: Floats
    """For each source, the score from which on ratios matter; 0 if it has negative scores.

    Counts and chances are compared by their logarithms, and signed scores as they are.
    """
    bounds: Floats
    """The least and the most that training saw of each time and length. Nothing was learnt about
    what lies beyond, such as the years between an old export and the first live event."""

    @classmethod
    def fit(cls, queries: Sequence[Query], catalogue: Catalogue) -> tuple["Reader", list[Vectors]]:
        """Also returns the features of these queries."""
        columns = np.concatenate([query.table.scores for query in queries]).T
        unbounded = np.array([[-np.inf], [np.inf]]).repeat(_OWN, axis=1)
        reader = cls(np.array([_unit(column) for column in columns]), unbounded)
        lists = [reader.describe(query, catalogue) for query in queries]
        own = np.concatenate([features[:, -_OWN:] for features in lists], dtype=np.float64)
        return reader._replace(bounds=np.array([own.min(axis=0), own.max(axis=0)])), lists

    def describe(self, query: Query, catalogue: Catalogue) -> Vectors:
        """Candidates × features."""
        table, history, published = query.table, query.history, catalogue.publish_times
        # The newest event stands for the present, so that an old export looks as it did then.
        present = min(query.now, query.clock)
        latest = published.item(history.items.item(-1)) if len(history.items) else present
        features = _of_sources(table.scores, table.ranks, self.units)
        dates = published[table.items]
        _of_times(features, self.bounds, dates, latest, history.times, history.count, present)
        return features

    def warm_up(self) -> None:
        """Have Numba load the kernels now, not during the first request."""
        table, times = np.zeros((1, len(self.units))), np.zeros(1, np.int64)
        _of_times(_of_sources(table, table, self.units), self.bounds, times, 0, times, 0, 0)


def _unit(scores: Floats) -> float:
    positive = scores[scores > 0]
    return 0.0 if not len(positive) or (scores < 0).any() else float(np.quantile(positive, 0.05))


@compiled
def _of_sources(scores: Floats, ranks: Floats, units: Floats) -> Vectors:
    rows, sources = scores.shape
    features = np.zeros((rows, PER_SOURCE * sources + _OWN), np.float32)
    for source in range(sources):
        first, unit, best, worst = PER_SOURCE * source, units[source], -np.inf, np.inf
        for row in range(rows):
            if not math.isnan(scores[row, source]):
                level = scores[row, source]
                if unit:
                    level = math.log(np.float32(1 + max(level, 0.0) / unit))
                features[row, first + KNOWN], features[row, first + LEVEL] = 1, level
                best, worst = max(best, level), min(worst, level)
        for row in range(rows if worst <= best else 0):
            # No opinion counts as the lowest, also for a source that always had one in training.
            if not (features[row, first + KNOWN] or unit):
                features[row, first + LEVEL] = worst
            features[row, first + SHORTFALL] = features[row, first + LEVEL] - best
            features[row, first + RANK] = _BY_RANK[int(min(ranks[row, source], len(_BY_RANK) - 1))]
    return features


@compiled
def _of_times(
    features: Vectors, bounds: Floats, dates: Ints, latest: int, times: Ints, count: int, now: int
) -> None:
    pause = max(now - times[-1], 0) / MINUTE if len(times) else _NO_PAUSE
    pause_before = (times[-1] - times[-2]) / MINUTE if len(times) > 1 else _NO_PAUSE
    user = math.log1p(count), 1 / (1 + count), math.log1p(pause), math.log1p(pause_before)
    for row in range(len(features)):
        age = math.log(np.float32(1 + abs(now - dates[row]) / HOUR))
        distance = math.log(np.float32(1 + abs(latest - dates[row]) / HOUR))
        own = np.float64(age), np.float64(distance), user[0], user[1], user[2], user[3]
        for at in range(_OWN):
            features[row, at - _OWN] = min(max(own[at], bounds[0, at]), bounds[1, at])
