"""Alternating least squares (Hu, Koren and Volinsky, 2008), by the `implicit` library."""

import threading
import time

import numpy as np

from thawline.plugin import MissingExtra, State, TrainingData, VectorIndex, Vectors
from thawline_plugins.matrix_factorization.options import MatrixFactorizationOptions

_QUERIES = 1_000
_MAX_WEIGHT = 3


def fit(data: TrainingData, items: int, options: MatrixFactorizationOptions) -> State:
    """Factors come in a basis where the items' regularised Gram matrix is the identity.

    A user is then solved for from their own items alone, and no user's factors are kept.
    """
    users, factors = _alternate(data, max(items, 1), options)
    ridge = options.regularization * np.eye(options.factors)
    root = np.linalg.cholesky(factors.T @ factors + ridge)
    factors = factors @ np.linalg.inv(root).T.astype(np.float32)
    spread = np.linalg.solve(users.T @ users + ridge, np.linalg.inv(root).T)
    queries = users[:_QUERIES] @ root.astype(np.float32)
    return {
        "factors": factors,
        "inverse": np.linalg.solve(root, spread),
        **VectorIndex.build(factors, queries),
    }


def _alternate(
    data: TrainingData, items: int, options: MatrixFactorizationOptions
) -> tuple[Vectors, Vectors]:
    try:
        from implicit.cpu.als import AlternatingLeastSquares, tqdm
    except ImportError:
        raise MissingExtra("matrix_factorization", "als") from None
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    # Even a hidden progress bar would take a semaphore, which the trainer's process then leaks.
    tqdm.set_lock(threading.RLock())
    deadline, liked = time.monotonic() + 0.7 * data.seconds, data.events.liked
    if not len(liked):
        nothing = np.zeros((items, options.factors), np.float32)
        return nothing, nothing
    shape = len(liked.user_ids), items
    matrix = csr_matrix((liked.weights.astype(np.float32), (liked.users, liked.items)), shape)
    # Repeats add confidence only so far, or one user could outweigh all others on an item.
    matrix.data = 1 + options.confidence * np.log2(1 + np.minimum(matrix.data, _MAX_WEIGHT))
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(
            options.factors, options.regularization, iterations=1, random_state=data.seed
        )
        for _ in range(options.iterations):
            model.fit(matrix, show_progress=False)
            if time.monotonic() > deadline:
                break
    return model.user_factors, model.item_factors
