import subprocess
import sys

import faiss
import numpy as np
import pytest

from thawline.plugin import VectorIndex, vectors


def best(table, query, count):
    return set(np.argsort(-table @ query)[:count].tolist())


@pytest.mark.parametrize("count", [0, 1, 7, 50, 99])
def test_a_small_index_is_exact_to_four_digits(count):
    table = np.random.default_rng(0).normal(size=(50, 8)).astype(np.float32)
    rows, scores = VectorIndex(VectorIndex.build(table)).search(table[3], count)
    assert set(rows.tolist()) == best(table, table[3], count)
    assert scores == pytest.approx(table[rows] @ table[3], abs=1e-3)


def test_a_cell_that_is_not_finite_leaves_other_rows_alone():
    table = np.array([[1, 2], [np.nan, np.inf], [3, -1]], np.float32)
    _, scores = VectorIndex(VectorIndex.build(table)).search(np.ones(2), 3)
    assert scores[[0, 2]] == pytest.approx([3, 2], abs=1e-3)


def test_an_empty_index():
    index = VectorIndex(VectorIndex.build(np.zeros((0, 8), np.float32)))
    assert len(index.search(np.ones(8, np.float32), 5)[0]) == 0


def test_a_large_index_is_mapped_and_recalls_enough(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_ITEMS", 1_000)
    rng = np.random.default_rng(0)
    table = (rng.normal(size=(5_000, 18)) * rng.lognormal(0, 0.3, (5_000, 1))).astype(np.float32)
    state = VectorIndex.build(table)
    assert "index_faiss" in state
    for key, array in state.items():
        np.save(tmp_path / key, array)
    index = VectorIndex({key: np.load(tmp_path / f"{key}.npy", mmap_mode="r") for key in state})
    found = 0
    for query in rng.normal(size=(50, 18)).astype(np.float32):
        rows, scores = index.search(query, 50)
        assert scores == pytest.approx(table[rows] @ query, abs=0.02)
        found += len(best(table, query, 50).intersection(rows.tolist()))
    assert found >= 0.95 * 50 * 50


def test_a_long_tail_of_popularity_is_searched_well_and_only_in_part():
    rng, size = np.random.default_rng(0), vectors.EXACT_ITEMS + 1
    table = rng.normal(0, 0.13, (size, 33)).astype(np.float32)
    table[:, -1] = 0.5 * np.log1p(1e7 / rng.permutation(np.arange(1, size + 1)) ** 1.5)
    table[:, :-1] *= 1 + table[:, -1:] / 3
    users = rng.normal(0, 0.8, (200, 33)).astype(np.float32)
    users[:, -1] = 1
    index = VectorIndex(state := VectorIndex.build(table, users[:100]))
    found = [len(best(table, user, 50) & set(index.search(user, 50)[0])) for user in users[100:]]
    assert np.mean(found) >= 0.95 * 50
    opened = faiss.deserialize_index(state["index_faiss"])
    clusters = faiss.extract_index_ivf(opened)
    assert clusters.nprobe < clusters.nlist / 4


def test_isolated_as_on_macos_the_process_never_loads_faiss():
    code = """if True:
        import sys, numpy as np, psutil
        from thawline.plugin import VectorIndex, ann, vectors
        ann.ISOLATED, vectors.EXACT_ITEMS = True, 100
        table = np.random.default_rng(0).normal(size=(2_000, 16)).astype(np.float32)
        table[7] *= 5
        index = VectorIndex(VectorIndex.build(table))
        assert index.search(table[7], 1)[0].tolist() == [7] and "faiss" not in sys.modules
        assert len(psutil.Process().children()) == 1
        del index
        assert not psutil.Process().children()
    """
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
