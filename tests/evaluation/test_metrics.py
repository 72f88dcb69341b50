import ir_measures
import numpy as np
import pytest
from ir_measures import RR, P, R, SetF, Success, nDCG
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist
from scipy.stats import entropy, ttest_1samp

from thawline.evaluation import metrics


@pytest.mark.parametrize("most", [1, 20])
def test_accuracy_agrees_with_trec_eval(most):
    rng = np.random.default_rng(0)
    shown = np.array([rng.permutation(25)[:10] for _ in range(200)])
    chosen = np.array([rng.permutation(25) <= rng.integers(most) for _ in range(200)])
    relevant = {str(n): {str(i): 1 for i in np.flatnonzero(row)} for n, row in enumerate(chosen)}
    ranked = {
        str(n): {str(i): -float(at) for at, i in enumerate(row)} for n, row in enumerate(shown)
    }
    measures = {
        "precision": P @ 10,
        "recall": R @ 10,
        "f1": SetF,
        "hit_rate": Success @ 10,
        "ndcg": nDCG @ 10,
        "mrr": RR,
    }
    theirs = ir_measures.pytrec_eval.calc_aggregate(measures.values(), relevant, ranked)
    ours = metrics.accuracy(shown, csr_array(chosen))
    assert {name: ours[name].mean() for name in ours} == pytest.approx(
        {name: theirs[measure] for name, measure in measures.items()}
    )


def test_diversity_is_the_mean_cosine_distance_of_items_with_content():
    vectors = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors[5] = 0
    found = metrics.diversity(np.array([[1, 2, 3, 5, -1], [4, 5, -1, -1, -1]]), vectors.__getitem__)
    assert found[0] == pytest.approx(pdist(vectors[1:4], "cosine").mean(), abs=1e-6)
    assert np.isnan(found[1])


def test_novelty_is_self_information():
    found = metrics.novelty(np.array([[0, 0, 1, 2, -1]]), np.array([3, 1, 1]))
    assert found[0] == pytest.approx(entropy([4, 2, 2], base=2))


def test_coverage_counts_distinct_items():
    found = metrics.coverage(np.array([[0, 1], [1, 2], [2, -1]]), np.array([0, 1, 2]), 10)
    assert found["low"] < found["value"] == 0.3 < found["high"]


def test_an_interval_is_students_and_one_users_requests_do_not_narrow_it():
    values, users = np.random.default_rng(0).random(30), np.arange(30)
    interval = ttest_1samp(values, 0).confidence_interval()
    for copies in (1, 20):
        found = metrics.mean(values.repeat(copies), users.repeat(copies))
        assert (found["low"], found["high"]) == pytest.approx(tuple(interval))
    assert metrics.mean(values, users * 0)["high"] is None
