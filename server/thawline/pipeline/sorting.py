"""Sorting as a request needs it: a few dozen values, out of any number."""

import numpy as np

from thawline.plugin.arrays import Floats, Ints, compiled

LOWEST = float(np.finfo(np.float64).min)
_COUNTED = 384
_BLOCK = 32


@compiled
def best_first(values: Floats) -> Ints:
    """The rows by falling value, with ties in their own order. There must be no NaN."""
    size = len(values)
    if size > _COUNTED:
        return np.argsort(-values, kind="mergesort")
    # Counting who is ahead is quadratic, but in whole blocks it is SIMD, with no branches.
    padded = np.full(-size // _BLOCK * -_BLOCK, -np.inf)
    for row in range(size):
        padded[row] = values[row]
    order, ties = np.empty(size, np.int64), np.zeros(size, np.int64)
    for row in range(size):
        ahead, value = 0, values[row]
        for other in range(len(padded)):
            ahead += padded[other] > value
        order[ahead + ties[ahead]] = row
        ties[ahead] += 1
    return order


@compiled
def next_best(scores: Floats, below: float, count: int) -> tuple[Ints, float]:
    """In order, the rows of at least `count` of the best scores under `below`, and their bar.

    The bar is `LOWEST` once no finite score is left out.
    """
    bar, lanes = LOWEST, 2 * count
    if len(scores) > lanes + count:
        # The best of each lane are distinct rows, so enough rows reach the middle one.
        peaks = np.full(lanes, LOWEST)
        for first in range(0, len(scores), lanes):
            stretch = scores[first : first + lanes]
            for lane in range(len(stretch)):
                score, peak = stretch[lane], peaks[lane]
                peaks[lane] = score if (peak < score) & (score < below) else peak
        bar = peaks[best_first(peaks)[count - 1]]
    rows, size = np.empty(len(scores), np.int64), 0
    for row in range(len(scores)):
        rows[np.uint64(size)] = row
        size += (bar <= scores[row]) & (scores[row] < below)
    values = np.empty(size)
    for at in range(size):
        values[at] = scores[rows[at]]
    order = best_first(values)
    for at in range(size):
        order[at] = rows[order[at]]
    return order, bar
