"""From logits to each item's log-probability of being next. Items come sorted."""

import math

import numpy as np

from thawline.plugin import History, Ints, Vectors, compiled, compiled_in_place

_RECENCY = 0.95 ** np.arange(100)  # the odds of an event being repeated, latest first
_RECENCY_SUMS = np.append(0, _RECENCY.cumsum())


def offset_of(items: Ints, logits: Vectors, history: History, repeat_share: float) -> float:
    """Added to the logits of unseen items, it gives their log-probabilities."""
    peak = np.maximum.reduce(logits, initial=-1e4)
    total = _sum_of_unseen(items, np.exp(logits - peak), history.seen)
    return math.log1p(-repeat_share) - float(peak) - math.log(total or 1)


@compiled_in_place
def to_log_probabilities(
    items: Ints, scores: Vectors, offset: float, seen: Ints, own: Ints, repeat_share: float
) -> None:
    """In place. Models predict unseen items only, so seen ones go by frequency and recency."""
    for row in range(len(scores)):
        scores[row] += np.float32(offset)
    recent = min(len(own), len(_RECENCY))
    unit = repeat_share / (_RECENCY_SUMS[recent] or 1.0)
    floor = np.float32(np.log(1e-4 * unit))
    for item in seen:
        row = _row(items, item)
        if row >= 0:
            scores[row] = floor
    for age in range(recent):
        row = _row(items, own[-1 - age])
        if row >= 0:
            before = 1e-4 * unit if scores[row] == floor else np.exp(scores[row])
            scores[row] = np.log(before + _RECENCY[age] * unit)


@compiled
def _sum_of_unseen(items: Ints, odds: Vectors, seen: Ints) -> float:
    for item in seen:
        row = _row(items, item)
        if row >= 0:
            odds[row] = 0
    total = np.float32(0)
    for row in range(len(odds)):
        total += odds[row]
    return float(total)


@compiled_in_place
def _row(items: Ints, item: int) -> int:
    """An item's row, or -1. In a whole catalogue, that is its number."""
    if item < len(items) and items[item] == item:
        return item
    row = int(np.searchsorted(items, item))
    return row if row < len(items) and items[row] == item else -1
