"""`top` and `clean` beside the plainest way to do the same."""

import numpy as np
import pytest

from thawline.pipeline import eligibility_kernels as kernels

SIZE = 3_000
SCORES = {
    "spread": lambda rng, size: rng.normal(size=size),
    "ties": lambda rng, size: rng.integers(3, size=size).astype(float),
    "rising": lambda rng, size: np.arange(size, dtype=float),
    "extreme": lambda rng, size: rng.choice(
        [np.nan, np.inf, -np.inf, np.finfo(float).min, np.finfo(float).max, 0.0, -0.0], size
    ),
}


def plainly(rows, items, scores, limit, groups, shown, blocked):
    def keys(item):
        return {item, *((column, key) for column, key in enumerate(groups[item].tolist()) if key)}

    taken, kept = set().union(*map(keys, shown.tolist())), []
    for item, score in zip(items[rows].tolist(), scores[rows].tolist(), strict=True):
        known = 0 <= item < SIZE and item not in blocked
        if known and np.isfinite(score) and taken.isdisjoint(keys(item)):
            taken |= keys(item)
            kept.append((item, score))
    return kept[:limit]


@pytest.mark.parametrize("kind", SCORES)
@pytest.mark.parametrize("size", [0, 1, 33, 186, 187, 385, 5_000])
def test_kernels_keep_what_a_plain_loop_keeps(kind, size):
    rng, windows = np.random.default_rng(size), np.tile([0, 9, 0, 0], (SIZE, 1))
    for limit, seen, fields in (1, 0, 0), (50, 200, 1), (50, 2_900, 2), (540, 300, 2):
        items, scores = rng.integers(-2, SIZE + 2, size), SCORES[kind](rng, size)
        values = np.array([0, *map(hash, np.arange(2_000).astype(str))])
        groups = rng.choice(values, (SIZE, fields)) * (rng.random((SIZE, fields)) < 0.7)
        shown, blocked = rng.choice(SIZE, 20), np.sort(rng.choice(SIZE, seen, replace=False))
        rules = windows, np.empty(0, bool), shown[:0], False, blocked, 5, -1, True
        orders = {kernels.top: np.argsort(-scores, kind="stable"), kernels.clean: np.arange(size)}
        for kernel, rows in orders.items():
            kept, theirs = np.empty(limit, np.int64), np.empty(limit)
            found = kernel(items, scores, kept, theirs, groups, shown, *rules)
            expected = plainly(rows, items, scores, limit, groups, shown, set(blocked.tolist()))
            assert list(zip(kept[:found], theirs[:found], strict=True)) == expected
