"""Logarithmic buckets of the time between two events."""

import numpy as np

from thawline.plugin import MINUTE, Ints

# A request comes a little before the click that follows it, so seconds would not carry over
# from training to serving.
_EDGES = MINUTE * 2 ** np.arange(21)

BUCKETS = len(_EDGES) + 1


def bucket(gaps: Ints) -> Ints:
    """0 for under a minute, and one more with each doubling."""
    return _EDGES.searchsorted(gaps, "right")


def nearest_trained(buckets: Ints) -> Ints:
    """For each bucket, the nearest one that is common enough in `buckets` to have been learnt."""
    counts = np.bincount(buckets, minlength=BUCKETS)
    learnt = np.flatnonzero(counts >= min(counts.max(), 20))
    nearest: Ints = learnt[abs(np.arange(BUCKETS)[:, None] - learnt).argmin(axis=1)]
    return nearest
