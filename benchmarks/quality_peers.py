"""implicit on the same held-out events, with the same metric."""

import warnings
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from thawline.evaluation import metrics
from thawline.evaluation.splits import Split

COUNT = 10


def peer_ndcg(split: Split, rows: np.ndarray, refit: int) -> Iterator[tuple[str, np.ndarray]]:
    """Histories are always live. In a replay the model is refitted every `refit` microseconds."""
    relevant = split.relevant(rows, repeats=False)
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # implicit warns about its own conversions
        models = {"implicit BM25": lambda: BM25Recommender(K=100)}
        if not split.online:
            models["implicit ALS"] = lambda: AlternatingLeastSquares(64, random_state=0)
        for name, make in models.items():
            yield name, metrics.accuracy(_shown(make, split, rows, refit), relevant)["ndcg"]


def _shown(make, split: Split, rows: np.ndarray, refit: int) -> np.ndarray:
    past, future = split.past.events, split.future.events
    users, items = np.r_[past.users, future.users], np.r_[past.items, future.items]
    shape = len(past.user_ids), len(split.past.items)
    seen, applied, period = defaultdict(set), 0, None
    shown = np.full((len(rows), COUNT), -1)
    for number, row in enumerate(rows):
        end = len(past) + split.known[row]
        for user, item in zip(
            users[applied:end].tolist(), items[applied:end].tolist(), strict=True
        ):
            seen[user].add(item)
        applied = end
        if period != (period := future.times[row] // refit if split.online else 0):
            fitted = end if split.online else len(past)
            matrix = csr_matrix((np.ones(fitted), (users[:fitted], items[:fitted])), shape)
            matrix.data[:] = 1
            (model := make()).fit(matrix, show_progress=False)
        if history := sorted(seen[future.users[row]]):
            own = csr_matrix((np.ones(len(history)), history, [0, len(history)]), (1, shape[1]))
            best, _ = model.recommend(0, own, COUNT + len(history), recalculate_user=True)
            best = best[~np.isin(best, history)][:COUNT]
            shown[number, : len(best)] = best
    return shown
