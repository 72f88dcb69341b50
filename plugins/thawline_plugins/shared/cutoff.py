"""An approximate top-k threshold. It sorts nothing, and so is quicker than `top_k`."""

import numpy as np

from thawline.plugin import Floats, compiled

_BUCKETS = 256
_EIGHTH_OCTAVE = 49


@compiled
def cutoff(scores: Floats, count: int) -> float:
    """A threshold that the best `count` of `scores` reach, and few others. None may be negative."""
    # The bits of such floats sort as the floats do, so a histogram of them needs no logarithm.
    bits, top = scores.view(np.int64), 0
    for row in range(len(bits)):
        top = max(top, bits[row])
    sizes = np.zeros(_BUCKETS, np.int64)
    for row in range(len(bits)):
        sizes[min((top - bits[row]) >> _EIGHTH_OCTAVE, _BUCKETS - 1)] += 1
    for bucket in range(_BUCKETS - 1):
        count -= sizes[bucket]
        if count <= 0:
            sizes[0] = max(top - ((bucket + 1) << _EIGHTH_OCTAVE), 0)
            return float(sizes.view(np.float64)[0])
    return 0.0
