"""Approximate nearest neighbours with faiss. No other module imports it."""

import math
import pickle
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from thawline.plugin.arrays import Ints, Vectors

ISOLATED = sys.platform == "darwin"
"""Run faiss in a process of its own. On macOS its wheel and torch's each bundle an OpenMP
runtime, and a process that loads both crashes."""

_RECALL = 0.965  # on the sample, to leave a margin for other queries
_MIN_SEARCHED = 1 / 32  # of the clusters: cheap, and requests stray from a trainer's sample
_SAMPLE_COUNT = 50

Search = Callable[[Vectors, int], tuple[Vectors, Ints]]


def build(vectors: Vectors, queries: Vectors) -> NDArray[np.uint8]:
    packed: NDArray[np.uint8] = (_Child(_builder) if ISOLATED else _build)(vectors, queries)
    return packed


def open_index(packed: NDArray[np.uint8]) -> Search:
    """A function from a vector and a count to scores and rows, padded with rows of -1."""
    return _Child(_searcher, np.asarray(packed)) if ISOLATED else _searcher(packed)


class _Child:
    """Calls what `make` returns, in a process that ends with this object or with its parent."""

    def __init__(self, make: Callable[..., Callable[..., Any]], *arguments: object) -> None:
        command = sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"
        self._process: Any = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        self._lock = threading.Lock()
        weakref.finalize(self, self._process.communicate)
        self(make, *arguments)

    def __call__(self, *arguments: object) -> Any:
        with self._lock:
            pickle.dump(arguments, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            return pickle.load(self._process.stdout)


def _serve() -> None:
    function = None
    while sys.stdin.buffer.peek():  # type: ignore[union-attr]
        arguments, result = pickle.load(sys.stdin.buffer), None
        if function is None:
            function = arguments[0](*arguments[1:])
        else:
            result = function(*arguments)
        pickle.dump(result, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
        sys.stdout.buffer.flush()


def _builder() -> Callable[[Vectors, Vectors], Any]:
    return _build


def _padded(vectors: Vectors) -> Vectors:
    missing = -vectors.shape[1] % 4
    return np.pad(vectors, ((0, 0), (0, missing))) if missing else vectors


def _searcher(packed: Any) -> Search:
    import faiss

    start = faiss.swig_ptr(np.asarray(packed))
    index: Any = faiss.read_index(faiss.ZeroCopyIOReader(start, len(packed)))  # type: ignore[attr-defined]
    index.referenced_objects = [packed]
    return lambda vector, count: index.search(_padded(vector[None]), count)


def _build(vectors: Vectors, queries: Vectors) -> Any:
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
    # Through a file: `serialize_index` would hold up to three more copies of the index in memory.
    with tempfile.TemporaryFile() as file:
        faiss.write_index(index, faiss.PyCallbackIOWriter(file.write))  # type: ignore[attr-defined]
        file.flush()
        return np.asarray(np.memmap(file, np.uint8, "r"))


def _tune(index: Any, vectors: Vectors, queries: Vectors) -> None:
    """Search ever more clusters, and order ever longer shortlists, until recall is enough."""
    import faiss

    coarse = faiss.extract_index_ivf(index)
    bar = faiss.knn(queries, vectors, _SAMPLE_COUNT, faiss.METRIC_INNER_PRODUCT)[0][:, -1:]
    for step in range(20):
        share = min(_MIN_SEARCHED * 1.25**step, 1)
        coarse.nprobe, index.k_factor = math.ceil(share * coarse.nlist), 4 + step // 2
        scores, _ = index.search(queries, _SAMPLE_COUNT)
        if (scores >= bar - 1e-4 * abs(bar)).mean() >= _RECALL:
            break
