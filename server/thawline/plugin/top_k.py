"""Top-k selection, tuned for what a request needs: a few dozen values out of any number."""

import numpy as np

from thawline.plugin.arrays import Floats, Ints, compiled

LOWEST = float(np.finfo(np.float64).min)
_SMALL = 384
_BLOCK = 32


@compiled
def top_k(scores: Floats, k: int) -> Ints:
    """The indices of the `k` highest finite scores, best first. Ties keep their order.

    Compiled code can call it too.
    """
    return top_below(scores, np.inf, max(k, 1))[0][: max(k, 0)]


@compiled
def top_below(scores: Floats, ceiling: float, k: int) -> tuple[Ints, float]:
    """The indices of at least the `k` best scores under `ceiling`, in order, and their threshold.

    The threshold is the next call's ceiling, or `LOWEST` once no finite score is left.
    """
    threshold, lanes = LOWEST, 2 * k
    if len(scores) > lanes + k:
        # Each lane's maximum is another element, so at least k reach the k-th best of them.
        peaks = np.full(lanes, LOWEST)
        for first in range(0, len(scores), lanes):
            block = scores[first : first + lanes]
            for lane in range(len(block)):
                score, peak = block[lane], peaks[lane]
                peaks[lane] = score if (peak < score) & (score < ceiling) else peak
        threshold = peaks[_argsort_descending(peaks)[k - 1]]
    rows, size = np.empty(len(scores), np.int64), 0
    for row in range(len(scores)):
        rows[np.uint64(size)] = row
        size += (threshold <= scores[row]) & (scores[row] < ceiling)
    values = np.empty(size)
    for at in range(size):
        values[at] = scores[rows[at]]
    order = _argsort_descending(values)
    for at in range(size):
        order[at] = rows[order[at]]
    return order, threshold


@compiled
def _argsort_descending(values: Floats) -> Ints:
    """Stable. There must be no NaN."""
    size = len(values)
    if size > _SMALL:
        return np.argsort(-values, kind="mergesort")
    # A rank sort is quadratic, but on whole blocks it is SIMD, with no branches.
    padded = np.full(-size // _BLOCK * -_BLOCK, -np.inf)
    for row in range(size):
        padded[row] = values[row]
    order, ties = np.empty(size, np.int64), np.zeros(size, np.int64)
    for row in range(size):
        rank, value = 0, values[row]
        for other in range(len(padded)):
            rank += padded[other] > value
        order[rank + ties[rank]] = row
        ties[rank] += 1
    return order
