"""Where one route should hand over to the next."""

from typing import NamedTuple

import numpy as np

from thawline.evaluation import metrics
from thawline.evaluation.lists import ReplayedLists
from thawline.evaluation.metrics import Estimate

CANDIDATES = 1, 2, 3, 5, 7, 10, 15, 20, 30, 50


class Threshold(NamedTuple):
    route: str
    current: int
    best: int
    gain: Estimate | None
    """In NDCG over all requests, from moving to `best`."""
    ndcg: dict[int, float]

    @property
    def advised(self) -> int:
        return self.best if is_significant(self.gain) else self.current


def is_significant(gain: Estimate | None) -> bool:
    return gain is not None and gain["low"] is not None and gain["low"] > 0


def compare(
    lists: ReplayedLists, route: str, below: str, above: str, bounds: tuple[int, int, float]
) -> Threshold:
    """`bounds` are the threshold before this one, this one, and the one after it."""
    least, current, most = bounds
    values = sorted({current, *(value for value in CANDIDATES if least < value < most)})
    scores = {v: np.where(lists.lengths < v, lists.ndcg(below), lists.ndcg(above)) for v in values}
    ndcg = {value: float(each.mean()) for value, each in scores.items()}
    best = max(values, key=lambda value: (ndcg[value], -abs(value - current)))
    gain = metrics.mean(scores[best] - scores[current], lists.users)
    return Threshold(route, current, best, gain, ndcg)
