import numpy as np
import pytest
from scipy.sparse import csr_array

from thawline_plugins.shared import ease

PENALTY = 20.0
ROWS = np.random.default_rng(0).random((300, 40)) < np.geomspace(0.5, 0.03, 40)


def closed_form(rows):
    inverse = np.linalg.inv(rows.T @ rows.astype(float) + PENALTY * np.eye(rows.shape[1]))
    return np.eye(len(inverse)) - inverse / inverse.diagonal()


def test_it_gives_the_closed_form():
    weights = ease.solve(csr_array(ROWS), PENALTY).toarray()
    np.testing.assert_allclose(weights, closed_form(ROWS), atol=1e-4)


def test_each_item_keeps_its_largest_weights():
    weights, whole = ease.solve(csr_array(ROWS), PENALTY, width=5).toarray(), closed_form(ROWS)
    assert ((weights != 0) == (abs(whole) >= np.sort(abs(whole))[:, [-5]])).all()


@pytest.mark.parametrize("exact", [0, 10])
def test_items_beyond_the_exact_solution_find_their_partners(exact):
    rows = np.hstack((ROWS, ROWS[:, -5:]))
    weights = ease.solve(csr_array(rows), PENALTY, exact=exact).toarray()
    assert weights[-5:].argmax(axis=1).tolist() == [35, 36, 37, 38, 39]


def test_an_item_in_one_row_has_no_weights():
    weights = ease.solve(csr_array([[1, 1, 1], [1, 1, 0]]), PENALTY).toarray()
    assert weights[0, 1] > 0 and not weights[2].any() and not weights[:, 2].any()


@pytest.mark.parametrize("shape", [(0, 0), (0, 3), (3, 3)])
def test_no_data_gives_no_weights(shape):
    assert ease.solve(csr_array(shape), PENALTY).nnz == 0


def test_scores_are_a_weighted_sum_of_rows_and_skip_new_items():
    weights, scores = ease.solve(csr_array(ROWS), PENALTY), np.zeros(40)
    ease.add_scores(ease.Rows.of(weights), np.array([3, 99, 7]), np.array([1, 1, 0.5]), scores)
    np.testing.assert_allclose(scores, np.array([1, 0.5]) @ weights[[3, 7]].toarray())
