"""Ranking metrics. Each list is judged by its relevant items: the next one, or a set.

`shown` is requests × slots, with -1 in an empty slot.
"""

import math
from collections.abc import Callable
from typing import TypedDict

import numpy as np
from scipy.sparse import csr_array
from scipy.special import stdtrit

from thawline.plugin import Floats, Ints, Vectors

_CHUNK = 1_000
_UPPER_QUANTILE = 0.975
_Z_95 = 1.96


class Estimate(TypedDict):
    """A figure with its 95% confidence interval, whose ends are None if one user made it."""

    value: float
    low: float | None
    high: float | None


def accuracy(shown: Ints, relevant: csr_array) -> dict[str, Floats]:
    """`relevant` is requests × items, with at least one item in each row."""
    (requests, slots), sizes = shown.shape, np.diff(relevant.indptr)
    starts = np.arange(requests) * relevant.shape[1]
    matches = np.isin(starts[:, None] + shown, starts.repeat(sizes) + relevant.indices)
    matches &= shown >= 0
    hits, discounts = matches.sum(axis=1), 1 / np.log2(np.arange(slots) + 2)
    return {
        "precision": hits / slots,
        "recall": hits / sizes,
        "f1": 2 * hits / (slots + sizes),
        "hit_rate": np.minimum(hits, 1.0),
        "ndcg": matches @ discounts / discounts.cumsum()[np.minimum(sizes, slots) - 1],
        "mrr": (hits > 0) / (matches.argmax(axis=1) + 1),
    }


def novelty(shown: Ints, popularity: Ints) -> Floats:
    """The mean of -log2 of each item's share of all interactions, with one added to each count."""
    bits = -np.log2((popularity + 1) / (popularity + 1).sum())
    return _ratio((bits[shown] * (shown >= 0)).sum(axis=1), (shown >= 0).sum(axis=1))


def diversity(shown: Ints, vectors: Callable[[Ints], Vectors]) -> Floats:
    """One minus the mean cosine between a list's items. NaN unless two of them have content."""
    result = np.empty(len(shown))
    for first in range(0, len(shown), _CHUNK):
        lists = shown[first : first + _CHUNK]
        flat = vectors(np.maximum(lists, 0).ravel())
        each = flat.reshape(*lists.shape, flat.shape[1]) * (lists >= 0)[:, :, None]
        own = np.square(each).sum(axis=2, dtype=np.float64)
        cosines = np.square(each.sum(axis=1, dtype=np.float64)).sum(axis=1) - own.sum(axis=1)
        described = (own > 0).sum(axis=1)
        result[first : first + _CHUNK] = 1 - _ratio(cosines, described * (described - 1))
    return result


def coverage(shown: Ints, users: Ints, catalogue: int) -> Estimate:
    """The share of the catalogue that was shown to anybody."""
    pairs = np.unique((users[:, None] * catalogue + shown)[shown >= 0])
    _, viewers = np.unique(pairs % catalogue, return_counts=True)
    missed = np.exp(-viewers)  # the chance that a resample of the users loses the item
    value = len(viewers) / catalogue
    margin = _Z_95 * math.sqrt((missed * (1 - missed)).sum()) / catalogue
    return Estimate(value=value, low=max(value - margin, 0.0), high=min(value + margin, 1.0))


def mean(values: Floats, users: Ints, signed: bool = False) -> Estimate | None:
    """The mean over requests, with standard errors clustered by user."""
    present = ~np.isnan(values)
    if not present.any():
        return None
    values, (_, groups) = values[present], np.unique(users[present], return_inverse=True)
    value = float(values.mean())
    residuals = np.bincount(groups, values - value)
    if (size := len(residuals)) < 2:
        return Estimate(value=value, low=None, high=None)
    error = math.sqrt(np.square(residuals).sum() * size / (size - 1)) / len(values)
    margin = float(stdtrit(size - 1, _UPPER_QUANTILE)) * error
    floor = -math.inf if signed or values.min() < 0 else 0.0
    return Estimate(value=value, low=max(value - margin, floor), high=value + margin)


def _ratio(totals: Floats, counts: Ints) -> Floats:
    return totals / np.where(counts > 0, counts, np.nan)
