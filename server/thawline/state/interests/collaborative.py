"""Collaborative item embeddings, which tell tastes apart within a topic."""

import numpy as np

from thawline.plugin import Floats, Ints, Vectors, compiled

WIDTH = 16
_OVERSAMPLING = 8
_POWER_ITERATIONS = 6
_MAX_EVENTS = 2_000_000


def fit(users: Ints, items: Ints, size: int) -> Vectors:
    """A randomised SVD of items × users, with rows of unit length or, without events, of zeros."""
    from scipy.sparse import csr_array

    vectors = np.zeros((size, WIDTH), np.float32)
    known, rows, item_counts = np.unique(
        items[-_MAX_EVENTS:], return_inverse=True, return_counts=True
    )
    _, columns, user_counts = np.unique(
        users[-_MAX_EVENTS:], return_inverse=True, return_counts=True
    )
    if min(len(known), len(user_counts)) < 2 * WIDTH:
        return vectors
    cells = (user_counts[columns] ** -0.5 * item_counts[rows] ** -0.3).astype(np.float32)
    matrix = csr_array((cells, (rows, columns)))
    basis = np.random.default_rng(0).standard_normal(
        (len(user_counts), WIDTH + _OVERSAMPLING), np.float32
    )
    for _ in range(_POWER_ITERATIONS):
        basis = np.linalg.qr(matrix.T @ (matrix @ basis))[0]
    projected = matrix @ basis
    eigenvalues, eigenvectors = np.linalg.eigh(projected.T @ projected)
    found = _unit(
        projected @ eigenvectors[:, -WIDTH:] / np.maximum(eigenvalues[-WIDTH:], 1e-6) ** 0.25
    )
    # Centring removes the popularity component, which all users share.
    vectors[known] = _unit(found - np.average(found, axis=0, weights=item_counts))
    return vectors


def audience_sizes(users: Ints, items: Ints, size: int) -> Ints:
    """Each item's distinct users, among the latest events."""
    pairs = np.unique(users[-_MAX_EVENTS:] * size + items[-_MAX_EVENTS:])
    return np.bincount(pairs % size, minlength=size)


def _unit(rows: Vectors | Floats) -> Vectors:
    lengths = np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-9)
    return np.asarray(rows / lengths, np.float32)


@compiled
def gather(vectors: Vectors, items: Ints) -> Vectors:
    rows = np.zeros((len(items), vectors.shape[1]), np.float32)
    for row, item in enumerate(items):
        if item < len(vectors):
            for column in range(vectors.shape[1]):
                rows[row, column] = vectors[item, column]
    return rows
