"""From logits to the log of each item's chance. Items come sorted, and scores change in place."""

import math

import numpy as np

from thawline.plugin import Floats, History, Ints, Vectors, compiled, compiled_in_place

_RECENCY = 0.95 ** np.arange(100)  # the odds of an event being repeated, latest first


def offset_of(items: Ints, logits: Floats, history: History, repeat_share: float) -> float:
    """What turns the logits of the unseen items into their scores."""
    shifted, peak = _below_peak(items, logits, history.seen)
    return math.log1p(-repeat_share) - peak - math.log(np.add.reduce(np.exp(shifted)) or 1)


@compiled
def settle(items: Ints, scores: Floats, offset: float, seen: Ints, own: Ints, share: float) -> None:
    """The models know only what is new. Seen items go by how often and how lately."""
    for row in range(len(scores)):
        scores[row] += offset
    odds, total = np.zeros(len(items)), 0.0
    for age in range(min(len(own), len(_RECENCY))):
        total += _RECENCY[age]
        row = _place(items, own[-1 - age])
        if row >= 0:
            odds[row] += _RECENCY[age]
    for item in seen:
        row = _place(items, item)
        if row >= 0:
            scores[row] = np.log((odds[row] + 1e-4) * share / (total or 1.0))


@compiled
def _below_peak(items: Ints, logits: Floats, seen: Ints) -> tuple[Vectors, float]:
    shifted = np.empty(len(logits), np.float32)
    for row in range(len(logits)):
        shifted[row] = logits[row]
    for item in seen:
        row = _place(items, item)
        if row >= 0:
            shifted[row] = -np.inf
    peak = np.float32(-1e4)
    for logit in shifted:
        peak = max(peak, logit)
    for row in range(len(shifted)):
        shifted[row] -= peak
    return shifted, float(peak)


@compiled_in_place
def _place(items: Ints, item: int) -> int:
    """An item's row, or -1. In a whole catalogue, that is its number."""
    if item < len(items) and items[item] == item:
        return item
    row = int(np.searchsorted(items, item))
    return row if row < len(items) and items[row] == item else -1
