"""Inner-product search over a fixed set of vectors."""

import numpy as np

from thawline.domain.model import State
from thawline.plugin import ann
from thawline.plugin.arrays import Floats, Ints, Vectors
from thawline.plugin.top_k import top_k

EXACT_ITEMS = 30_000
"""Up to this many vectors, the search is exact."""

_SAMPLE = 100


class VectorIndex:
    """Finds the rows with the largest inner product. Workers share a large one by mapping it."""

    def __init__(self, state: State) -> None:
        """`state` is what `build` returned. It may hold other keys too."""
        self._vectors = np.asarray(state["index_vectors"])
        self._search = ann.open_index(state["index_faiss"]) if "index_faiss" in state else None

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
        return {"index_vectors": vectors[:0], "index_faiss": ann.build(vectors, sample)}

    def search(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        """The `count` best rows, in any order, and their inner products with `vector`."""
        vector = np.asarray(vector, np.float32)
        if self._search is None:
            exact = (self._vectors @ vector).astype(np.float64)
            if count >= len(exact):
                return np.arange(len(exact)), exact
            rows = top_k(exact, count)
            return rows, exact[rows]
        (scores,), (rows,) = self._search(vector, max(count, 1))
        found = np.flatnonzero(rows[:count] >= 0)
        return rows[found], scores[found].astype(np.float64)
