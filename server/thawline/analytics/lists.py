"""What served lists add to the totals."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from thawline.config import Config
from thawline.domain.clock import DAY, MINUTE
from thawline.store import codec
from thawline.store.traffic.totals import Increments


def count_lists(config: Config, lists: Sequence[tuple[Any, ...]]) -> Increments:
    increments, thresholds = Increments(), _thresholds(config)
    # Packed values are only gathered here, since unpacking them list by list is slow.
    by_names: defaultdict[tuple[int, str, str, bytes], bytearray] = defaultdict(bytearray)
    by_day: defaultdict[int, bytearray] = defaultdict(bytearray)
    for _, time, placement, route, strategy, interactions, degraded, items, slots, sources in lists:
        minute, maturity = time - time % MINUTE, _maturity(interactions, thresholds.get(placement))
        sums = increments.routes[minute, placement, route, strategy, maturity]
        sums[0] += 1
        sums[1] += degraded
        indices, names = codec.split_sources(sources, slots, strategy)
        by_names[minute, placement, route, names] += indices
        by_day[time - time % DAY] += items
    for (minute, placement, route, names), gathered in by_names.items():
        named = codec.source_names(names)
        for index in set(gathered):
            increments.sources[minute, placement, route, named[index]][0] += gathered.count(index)
    for day, gathered in by_day.items():
        shown, counts = np.unique(codec.unpack(bytes(gathered)), return_counts=True)
        for item, count in zip(shown.tolist(), counts.tolist(), strict=True):
            increments.items[day, item][0] += count
    return increments


def _thresholds(config: Config) -> dict[str, int | None]:
    """For each placement that routes by maturity, where its last route starts."""
    placements = config.placements.items()
    return {name: each.routes[-2].below for name, each in placements if len(each.routes) > 1}


def _maturity(interactions: int, threshold: int | None) -> str:
    """Not by the route's name, which an experiment or an edit can change."""
    if threshold is None:
        return "other"
    return "cold" if interactions < threshold else "mature"
