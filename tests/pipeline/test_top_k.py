import numpy as np
import pytest

from thawline.plugin import top_k


@pytest.mark.parametrize("size", [0, 1, 31, 151, 400, 5_000])
@pytest.mark.parametrize("k", [0, 1, 50, 10_000])
def test_it_agrees_with_a_stable_sort(size, k):
    rng = np.random.default_rng(size)
    for scores in rng.normal(size=size), rng.choice([np.nan, np.inf, -np.inf, 0, 1, 2], size):
        order = np.argsort(-scores, kind="stable")
        assert top_k(scores, k).tolist() == order[np.isfinite(scores[order])][:k].tolist()
