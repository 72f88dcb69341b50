import os
from multiprocessing import Pipe

import numpy as np
import pytest
from scipy.sparse import csr_array

from thawline.training import sharing


@pytest.fixture(autouse=True)
def small_arrays_too(monkeypatch):
    monkeypatch.setattr(sharing, "MIN_BYTES", 16)


def sent(value, unchanged):
    ours, theirs = Pipe()
    with ours, theirs:
        sharing.send(ours, value, unchanged)
        return sharing.receive(theirs)


def file_of(array):
    return os.fstat(array.base.descriptor).st_ino


def test_every_kind_of_array_arrives_whole():
    grid = np.arange(24.0).reshape(4, 6)
    arrays = [
        grid,
        grid.T,
        grid[:, ::2],
        grid[:0],
        grid > 3,
        np.array([{}] * 9),
        np.array(["é"] * 9),
    ]
    *copies, matrix = sent([*sharing.shared(arrays), csr_array(grid)], unchanged=True)
    for copy, array in zip([*copies, matrix.toarray()], [*arrays, grid], strict=True):
        np.testing.assert_array_equal(copy, array, strict=True)


def test_a_shared_array_and_its_slices_are_not_copied_and_neither_side_can_change_the_other():
    ours = sharing.shared(np.arange(100))
    whole, tail = sent((ours, ours[90:]), unchanged=True)
    assert file_of(whole) == file_of(tail) == file_of(ours) and tail[0] == 90
    whole[0] = -1
    assert ours[0] == 0 and sent(whole, unchanged=False)[0] == -1


def test_a_stored_model_is_shared_as_it_is_and_outlives_its_folder(tmp_path):
    np.save(path := tmp_path / "part.npy", np.arange(100))
    stored = np.asarray(np.load(path, mmap_mode="r"))
    tail = sent(stored[90:], unchanged=True)
    assert file_of(tail) == path.stat().st_ino
    path.unlink()
    sharing.release()
    assert tail.tolist() == sent(stored[90:], unchanged=True).tolist() == [*range(90, 100)]
