"""Recall and CPU time of vector and word search on generated catalogues, on one thread.

python benchmarks/search.py [ITEMS]
"""

import sys
import time

import faiss
import numpy as np
from threadpoolctl import threadpool_limits

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.plugin import VectorIndex
from thawline.state.content import ContentIndex

QUERIES, COUNT, WIDTH = 200, 50, 64


def timed(function, *arguments):
    started = time.thread_time()
    return function(*arguments), time.thread_time() - started


def factors(rng, size):
    """Like a trained model's: topics of unequal size, with as much spread within as between."""
    topics = rng.standard_normal((2_000, WIDTH), np.float32)
    shares = 1 / np.arange(10, 2_010)
    vectors = topics[rng.choice(2_000, size, p=shares / shares.sum())]
    vectors += rng.standard_normal((size, WIDTH), np.float32)
    return vectors * rng.lognormal(0, 0.2, (size, 1)).astype(np.float32)


def isotropic(rng, size):
    """The worst case: no structure at all."""
    return rng.standard_normal((size, WIDTH), np.float32)


def vectors(generate, size):
    table = generate(np.random.default_rng(0), size + QUERIES)
    table, queries = table[:size], table[size:]
    state, building = timed(VectorIndex.build, table)
    index = VectorIndex(state)
    found, seconds = zip(*(timed(index.search, query, COUNT) for query in queries), strict=True)
    _, exact = faiss.knn(queries, table, COUNT, faiss.METRIC_INNER_PRODUCT)
    recall = np.mean([np.isin(a, rows).mean() for a, (rows, _) in zip(exact, found, strict=True)])
    print(
        f"{generate.__name__} vectors: build {building:.0f} s, recall@{COUNT} {recall:.3f}, "
        f"median search {np.median(seconds) * 1e6:.0f} µs",
        flush=True,
    )


def words(size):
    rng, settings = np.random.default_rng(0), ContentSettings()
    vocabulary = ["".join(word) for word in rng.choice(list("abdeiklmnortu"), (100_000, 7))]
    titles = (rng.zipf(1.1, (size, 6)) % len(vocabulary)).tolist()
    items = [
        Item(n, str(n), " ".join(vocabulary[w] for w in title), categories=(vocabulary[n % 50],))
        for n, title in enumerate(titles)
    ]
    state, building = timed(ContentIndex.fit, settings, items)
    index, opening = timed(ContentIndex, settings, items, state)
    weights, histories = 0.7 ** np.arange(10), rng.integers(size, size=(QUERIES, 10))
    seconds = [timed(lambda h: index.likeness(h, weights).nearest(COUNT), h)[1] for h in histories]
    print(
        f"words: fit {building:.0f} s, open {opening:.1f} s, "
        f"median search {np.median(seconds) * 1e6:.0f} µs"
    )


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with threadpool_limits(1):
        vectors(factors, size)
        vectors(isotropic, size)
        words(size)
