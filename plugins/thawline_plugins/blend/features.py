"""The sources' opinions of each candidate, as numbers that a network can weigh."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from thawline.plugin import (
    HOUR,
    MINUTE,
    Catalogue,
    Events,
    Flags,
    Floats,
    Ints,
    Query,
    State,
    Vectors,
    compiled_in_place,
    first_choices,
    read_only,
)
from thawline_plugins.blend import attributes
from thawline_plugins.blend.attributes import PER_ATTRIBUTE, Attributes

PER_SOURCE = 4
KNOWN, LEVEL, SHORTFALL, RANK = range(PER_SOURCE)
"""Whether a source has an opinion, its score, how far that is below its best, and the rank."""

_OWN = 7
"""After the sources' columns come the item's age, its distance in time from the user's last item,
the user's latest two pauses and history length (twice), the item's audience, and its attributes."""
_OF_TIME = 4

_BY_RANK = np.log(100 / np.arange(1, 101))
_NO_PAUSE = 30 * 24 * 60 * MINUTE


class FeatureBuilder(NamedTuple):
    """Turns queries into features, in the way that was settled at the fit."""

    catalogue: Catalogue
    attributes: Attributes
    audiences: Vectors
    units: Floats
    """For each source, the score from which on ratios matter; 0 if it has negative scores.

    Counts and probabilities are compared by their logarithms, and signed scores as they are.
    """
    bounds: Floats
    """The least and the most that training saw of each time and length. Nothing was learnt about
    what lies beyond, such as the years between an old export and the first live event."""

    @classmethod
    def fit(
        cls, queries: Sequence[Query], catalogue: Catalogue, audiences: Vectors
    ) -> "FeatureBuilder":
        columns = np.concatenate([query.table.scores for query in queries]).T
        units = np.array([_unit(column) for column in columns])
        items = np.unique(np.concatenate([query.table.items for query in queries]))
        described = Attributes(catalogue, attributes.choose(catalogue, items))
        unbounded = np.array([[-np.inf], [np.inf]]).repeat(_OWN, axis=1)
        builder = cls(catalogue, described, audiences, units, unbounded)
        own = builder.build(queries)[0][:, PER_SOURCE * len(units) :][:, :_OWN]
        return builder._replace(bounds=np.array([own.min(axis=0), own.max(axis=0)], np.float64))

    @classmethod
    def load(cls, state: State, catalogue: Catalogue) -> "FeatureBuilder":
        arrays = read_only(state["audiences"]), np.array(state["units"]), np.array(state["bounds"])
        return cls(catalogue, Attributes(catalogue, state["attributes"]), *arrays)

    def state(self) -> State:
        arrays = {"audiences": self.audiences, "units": self.units, "bounds": self.bounds}
        return {**arrays, "attributes": self.attributes.chosen}

    @property
    def sources(self) -> int:
        return len(self.units)

    @property
    def width(self) -> int:
        return PER_SOURCE * len(self.units) + _OWN + PER_ATTRIBUTE * len(self.attributes.chosen)

    @property
    def all_features(self) -> Flags:
        return np.ones(self.width, np.bool_)

    def timeless_features(self, trend_sources: Sequence[bool]) -> Flags:
        of_time = np.append(np.repeat(trend_sources, PER_SOURCE), [True] * _OF_TIME)
        return ~np.pad(of_time, (0, self.width - len(of_time)))

    def build(self, queries: Sequence[Query]) -> tuple[Vectors, Ints]:
        """All queries' candidates × features, and the offsets at which each query's begin."""
        tables, published = [query.table for query in queries], self.catalogue.publish_times
        offsets = np.array([0, *accumulate([len(table.items) for table in tables])])
        items = np.concatenate([table.items for table in tables])
        features = np.zeros((len(items), self.width), np.float32)
        _describe(
            features,
            offsets,
            np.concatenate([table.scores for table in tables]),
            np.concatenate([table.ranks for table in tables]),
            items,
            published[items],
            self.audiences,
            np.array([_user(query, published) for query in queries]),
            self.units,
            self.bounds,
        )
        if self.attributes.chosen:
            self.attributes.describe(features, queries, items, offsets)
        return features, offsets


def audiences(events: Events) -> Vectors:
    """By item: the logarithm of its users' interest over the whole log."""
    liked = events.liked
    first = first_choices(liked)
    sums = np.bincount(liked.items[first], liked.weights[first])
    return read_only(np.log1p(sums).astype(np.float32))


def _user(query: Query, published: Ints) -> tuple[int, int, int, int, int]:
    """The present, the last item's publish time, the history's length, and the last two pauses."""
    history, times = query.history, query.history.times[-2:].tolist()
    # The newest event stands for the present, so that an old export looks as it did then.
    present = min(query.now, query.clock)
    if not times:
        return present, present, history.count, _NO_PAUSE, _NO_PAUSE
    pauses = max(present - times[-1], 0), times[1] - times[0] if len(times) > 1 else _NO_PAUSE
    return present, published.item(history.items.item(-1)), history.count, *pauses


def _unit(scores: Floats) -> float:
    positive = scores[scores > 0]
    return 0.0 if not len(positive) or (scores < 0).any() else float(np.quantile(positive, 0.05))


@compiled_in_place
def _describe(
    features: Vectors,
    offsets: Ints,
    scores: Floats,
    ranks: Floats,
    items: Ints,
    dates: Ints,
    audiences: Vectors,
    users: Ints,
    units: Floats,
    bounds: Floats,
) -> None:
    for query in range(len(users)):
        rows = slice(offsets[query], offsets[query + 1])
        for source in range(len(units)):
            _of_source(features[rows], scores[rows], ranks[rows], source, units[source])
        own = features[rows, PER_SOURCE * len(units) :]
        _of_own(own, bounds, items[rows], dates[rows], audiences, users[query])


@compiled_in_place
def _of_source(features: Vectors, scores: Floats, ranks: Floats, source: int, unit: float) -> None:
    first, best, worst = PER_SOURCE * source, -np.inf, np.inf
    for row in range(len(features)):
        if not math.isnan(scores[row, source]):
            level = scores[row, source]
            if unit:
                level = math.log(np.float32(1 + max(level, 0.0) / unit))
            features[row, first + KNOWN], features[row, first + LEVEL] = 1, level
            best, worst = max(best, level), min(worst, level)
    for row in range(len(features) if worst <= best else 0):
        # No opinion counts as the lowest, also for a source that always had one in training.
        if not (features[row, first + KNOWN] or unit):
            features[row, first + LEVEL] = worst
        features[row, first + SHORTFALL] = features[row, first + LEVEL] - best
        features[row, first + RANK] = _BY_RANK[int(min(ranks[row, source], len(_BY_RANK) - 1))]


@compiled_in_place
def _of_own(
    features: Vectors, bounds: Floats, items: Ints, dates: Ints, audiences: Vectors, user: Ints
) -> None:
    now, latest, count = user[0], user[1], user[2]
    pause, pause_before = math.log1p(user[3] / MINUTE), math.log1p(user[4] / MINUTE)
    length = math.log1p(count)
    for row in range(len(features)):
        age = np.float64(math.log(np.float32(1 + abs(now - dates[row]) * (1 / HOUR))))
        distance = np.float64(math.log(np.float32(1 + abs(latest - dates[row]) * (1 / HOUR))))
        audience = np.float64(audiences[items[row]] if items[row] < len(audiences) else 0)
        own = age, distance, pause, pause_before, length, 1 / (1 + count), audience
        for at in range(_OWN):
            features[row, at] = min(max(own[at], bounds[0, at]), bounds[1, at])
