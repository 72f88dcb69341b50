"""EASE (Steck, 2019): a ridge regression of each item on all the others, in closed form.

The exact solution is cubic in the items, so only the most popular get it. For a rare item the
penalty outweighs the data, and a first-order approximation comes close.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack
from scipy.sparse import csr_array

from thawline.plugin import Floats, Ints, Vectors, compiled, compiled_in_place, read_only, top_k

EXACT = 4_096
"""Items in the exact solution, which then takes 64 MB and a second or two."""

_MIN_ROWS = 2
"""An item in fewer rows has no weights, so that one user cannot bring it into lists."""
_MAX_ROWS = 20_000
"""Of an item's rows, only so many are read, evenly spread. It bounds the time for a bestseller."""
_MAX_WEIGHTS = 32_000_000
_WIDTH_PER_ROW = 16


class Rows(NamedTuple):
    """The arrays of a `csr_array`, as kernels take them."""

    starts: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: Vectors

    @classmethod
    def of(cls, matrix: csr_array) -> "Rows":
        return cls(read_only(matrix.indptr), read_only(matrix.indices), read_only(matrix.data))


def solve(rows: csr_array, penalty: float, width: int = 256, exact: int = EXACT) -> csr_array:
    """Items × items, from rows (users or orders) × items: `row @ weights` scores every item.

    Each item keeps its `width` largest weights, or fewer if it is rare. The time grows with the
    square of a row's length, so cut rows to some hundreds of items.
    """
    rows = csr_array(rows, dtype=np.float32, copy=True)
    rows.sum_duplicates()
    if not (rows.data >= 0).all():
        raise ValueError("EASE takes no negative or missing values")
    size = rows.shape[1]
    counts = np.bincount(rows.indices[rows.data != 0], minlength=size)
    rows.data[counts[rows.indices] < _MIN_ROWS] = 0
    rows.eliminate_zeros()
    counts[counts < _MIN_ROWS] = 0

    head = np.sort(np.argsort(-counts, kind="stable")[: min(exact, np.count_nonzero(counts))])
    places = np.full(size, -1)
    places[head] = np.arange(len(head))
    widths = np.minimum(_WIDTH_PER_ROW * counts, width)
    if widths.sum() > _MAX_WEIGHTS:
        widths = np.where(places < 0, widths * _MAX_WEIGHTS // widths.sum(), widths)
    # A long row explains its own pairs away, by about this factor in the exact solution.
    discounts = penalty / (penalty + rows.power(2).sum(axis=1, dtype=np.float64))
    by_item, dense = Rows.of(rows.T.tocsr()), _exact(rows[:, head], penalty)
    starts, columns, values = _largest(
        by_item, Rows.of(rows), discounts, penalty, dense, head, places, widths
    )
    weights = csr_array((values, columns, starts), shape=(size, size))
    weights.sort_indices()
    return weights


def _exact(rows: csr_array, penalty: float) -> Vectors:
    gram = np.zeros((rows.shape[1], rows.shape[1]), np.float32)
    if not len(gram):
        return gram
    rows.sort_indices()
    _add_products(Rows.of(rows.T.tocsr()), Rows.of(rows), gram)
    # Single precision cannot factorise a matrix whose diagonal dwarfs the penalty.
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-4) + penalty)
    factor, _ = lapack.spotrf(gram.T, lower=True, overwrite_a=True)
    inverse, failed = lapack.spotri(factor, lower=True, overwrite_c=True)
    if failed:
        raise ArithmeticError("the items' Gram matrix cannot be inverted: raise the penalty")
    diagonal = inverse.diagonal().copy()
    weights: Vectors = inverse.T + inverse
    weights /= -diagonal
    np.fill_diagonal(weights, 0)
    return np.ascontiguousarray(weights)


@compiled_in_place
def _add_products(by_item: Rows, by_row: Rows, gram: Vectors) -> None:
    """The upper triangle only."""
    for item in range(len(gram)):
        sums = gram[item]
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            row, value = by_item.columns[entry], by_item.values[entry]
            at = by_row.starts[row + 1] - 1
            while at >= by_row.starts[row] and by_row.columns[at] >= item:
                sums[by_row.columns[at]] += value * by_row.values[at]
                at -= 1


@compiled
def _largest(
    by_item: Rows,
    by_row: Rows,
    discounts: Floats,
    penalty: float,
    dense: Vectors,
    head: Ints,
    places: Ints,
    widths: Ints,
) -> Rows:
    """Each item's largest weights: exact between two items of the head, and else approximate."""
    starts = np.zeros(len(places) + 1, np.int32)
    columns, values = np.empty(widths.sum(), np.int32), np.empty(widths.sum(), np.float32)
    sums, found = np.zeros(len(places)), np.empty(len(places) + 1, np.int64)
    for item in range(len(places)):
        size, own, is_exact = 0, 0.0, places[item] >= 0
        first, last = by_item.starts[item], by_item.starts[item + 1]
        step = (last - first) // _MAX_ROWS + 1
        for entry in range(first, last, step):
            row = by_item.columns[entry]
            amount = step * discounts[row] * by_item.values[entry]
            own += amount * by_item.values[entry]
            for at in range(by_row.starts[row], by_row.starts[row + 1]):
                other = by_row.columns[at]
                if other != item and not (is_exact and places[other] >= 0):
                    found[size] = other
                    size += sums[other] == 0
                    sums[other] += amount * by_row.values[at]
        targets, weights = found[:size], sums[found[:size]] / (own + penalty)
        sums[targets] = 0
        if is_exact:
            targets = np.concatenate((targets, head))
            weights = np.concatenate((weights, dense[places[item]].astype(np.float64)))
        end = starts[item]
        for at in top_k(np.abs(weights), widths[item]):
            columns[end], values[end] = targets[at], weights[at]
            end += weights[at] != 0
        starts[item + 1] = end
    return Rows(starts, columns[: starts[-1]], values[: starts[-1]])


@compiled_in_place
def add_scores(weights: Rows, items: Ints, amounts: Floats, scores: Floats) -> None:
    """Add the items' rows to `scores`. An item that the weights do not cover adds nothing."""
    for at, item in enumerate(items):
        if item < len(weights.starts) - 1:
            cells, amount = slice(weights.starts[item], weights.starts[item + 1]), amounts[at]
            columns, values = weights.columns[cells], weights.values[cells]
            for cell in range(len(columns)):
                scores[np.uint32(columns[cell])] += amount * values[cell]
