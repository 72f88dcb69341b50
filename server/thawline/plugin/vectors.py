"""Inner-product search over a fixed set of vectors."""

import math
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from thawline.plugin.arrays import Floats, Ints, State, Vectors, compiled

EXACT_ITEMS = 30_000
"""Up to this many vectors, the search is exact, to four digits."""

_RECALL = 0.965  # on the sample, to leave a margin for other queries
_LEAST_SEARCHED = 1 / 32  # of the clusters: cheap, and requests stray from a trainer's sample
_SAMPLE, _SAMPLE_COUNT = 100, 50


class Likeness(Protocol):
    """How much items resemble some examples. 1 is the same content, and 0 nothing in common."""

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        """Up to `count` of the closest items, in any order. They may be ineligible."""

    def of(self, items: Ints) -> Floats:
        """NaN for an item without content, and for all if the examples have none."""

    def closest(self, item: int) -> int:
        """Which example does most for `item`, as an index into the weights."""


class VectorIndex:
    """Finds the rows with the largest inner product. Workers share a large one by mapping it."""

    def __init__(self, state: State) -> None:
        """`state` is what `build` returned. It may hold other keys too."""
        self._columns, self._units = _halved(np.asarray(state["index_vectors"]))
        _products(self._columns, self._units)  # has Numba compile now, and not during a request
        self._index = _open(state["index_faiss"]) if "index_faiss" in state else None

    @staticmethod
    def build(vectors: Vectors, queries: Vectors | None = None) -> State:
        """Index `vectors`, in the trainer. Every key of the state starts with `index_`.

        A large index is tuned to find 95% of the exact answer for `queries`, a sample of what
        will be searched for. Without one, it is tuned on sums of two vectors.
        """
        vectors = np.ascontiguousarray(vectors, np.float32)
        if len(vectors) <= EXACT_ITEMS:
            return {"index_vectors": vectors}
        rng = np.random.default_rng(0)
        if queries is None:
            queries = vectors[rng.integers(len(vectors), size=(2, _SAMPLE))].sum(axis=0)
        sample = queries[rng.permutation(len(queries))[:_SAMPLE]]
        return {"index_vectors": vectors[:0], "index_faiss": _approximate(vectors, sample)}

    def search(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        """The `count` best rows, in any order, and their inner products with `vector`."""
        vector = np.asarray(vector, np.float32)
        if self._index is None:
            scores = _products(self._columns, vector.reshape(len(self._units)) * self._units)
            if count >= len(scores):
                return np.arange(len(scores)), scores.astype(np.float64)
            rows = (-scores).argpartition(count)[:count]
            return rows, scores[rows].astype(np.float64)
        (scores,), (rows,) = self._index.search(_padded(vector[None]), max(count, 1))
        found = np.flatnonzero(rows[:count] >= 0)
        return rows[found], scores[found].astype(np.float64)


def _halved(vectors: Vectors) -> tuple[NDArray[np.int16], Vectors]:
    """Columns of 16 bits and their units, so that a small catalogue stays in the CPU's cache."""
    vectors = np.nan_to_num(vectors, posinf=0, neginf=0)
    units = np.abs(vectors).max(axis=0, initial=1e-30) / np.float32(2**15 - 1)
    return np.rint(vectors / units).astype(np.int16).T.copy(), units


@compiled
def _products(columns: NDArray[np.int16], vector: Vectors) -> Vectors:
    products = np.zeros(columns.shape[1], np.float32)
    for column, factor in enumerate(vector):
        for row in range(len(products)):
            products[row] += factor * np.float32(columns[column, row])
    return products


def _padded(vectors: Vectors) -> Vectors:
    missing = -vectors.shape[1] % 4
    return np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors


def _open(packed: Any) -> Any:
    import faiss

    start = faiss.swig_ptr(np.asarray(packed))
    index: Any = faiss.read_index(faiss.ZeroCopyIOReader(start, len(packed)))  # type: ignore[attr-defined]
    index.referenced_objects = [packed]
    return index


def _approximate(vectors: Vectors, queries: Vectors) -> Any:
    """Clusters of 4-bit codes find a shortlist, which half-precision copies then put in order."""
    import faiss

    rng = np.random.default_rng(0)
    vectors, size = _padded(vectors), len(vectors)
    clusters, width = int(2 * size**0.5), vectors.shape[1]
    codes = width if width <= 128 else width // 2
    recipe = f"IVF{clusters},PQ{codes}x4fsr,Refine(SQfp16)"
    index = faiss.index_factory(width, recipe, faiss.METRIC_INNER_PRODUCT)
    coarse = faiss.extract_index_ivf(index)
    coarse.cp.niter, coarse.cp.spherical = 8, False
    # Clusters go by distance, so that the long vectors of popular items get their own. They are
    # then searched by inner product.
    coarse.quantizer.metric_type = faiss.METRIC_L2
    index.train(vectors[rng.choice(size, min(size, 50 * clusters), replace=False)])
    index.add(vectors)
    coarse.quantizer.metric_type = faiss.METRIC_INNER_PRODUCT
    _tune(index, vectors, _padded(np.asarray(queries, np.float32)))
    return faiss.serialize_index(index)


def _tune(index: Any, vectors: Vectors, queries: Vectors) -> None:
    """Search ever more clusters, and order ever longer shortlists, until recall is enough."""
    import faiss

    coarse = faiss.extract_index_ivf(index)
    bar = faiss.knn(queries, vectors, _SAMPLE_COUNT, faiss.METRIC_INNER_PRODUCT)[0][:, -1:]
    for step in range(20):
        share = min(_LEAST_SEARCHED * 1.25**step, 1)
        coarse.nprobe, index.k_factor = math.ceil(share * coarse.nlist), 4 + step // 2
        scores, _ = index.search(queries, _SAMPLE_COUNT)
        if (scores >= bar - 1e-4 * abs(bar)).mean() >= _RECALL:
            break
