import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from support.s3 import s3_bucket
from support.stores import click, open_store, record
from thawline.config.storage import StorageSettings
from thawline.domain.errors import NotFound, ThawlineError, Unavailable
from thawline.store import ModelStore, Part, PartInfo, UnusableModel, load_part, save_part


@pytest.fixture
def store(sqlite_url):
    with open_store(sqlite_url) as store:
        record(store, *(click(f"e{n}") for n in range(20)))
        yield store


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with s3_bucket(tmp_path_factory.mktemp("s3")) as url:
        yield url


@pytest.fixture(params=["folder", "memory", pytest.param("s3", marks=pytest.mark.slow)])
def models(request, store):
    root = request.getfixturevalue("bucket") if request.param == "s3" else "memory://models"
    location = None if request.param == "folder" else f"{root}/{store.database_id}"
    return ModelStore(StorageSettings(models=location), store)


@pytest.fixture
def local(store):
    return ModelStore(StorageSettings(), store)


def publish(models, position=10, live=True):
    with models.staging() as staging:
        save_part(staging, "cf", {"weights": np.arange(1000.0) + position})
        return models.publish(
            staging, {"cf": PartInfo(position, "d")}, {"ndcg": np.float32(0.5)}, live
        )


def test_a_state_comes_back_as_saved(tmp_path):
    arrays = {
        "../matrix": np.arange(12, dtype=np.float32).reshape(3, 4).T,
        "none": np.empty((0, 4)),
        "scalar": np.array(3),
        "texts": np.array(["é", "b"]),
    }
    others = {"graph": b"\0\1", "options": {"k": [1, None, "é"]}, "count": np.int64(3)}
    save_part(tmp_path, "../a/b", {"stale": 1})
    save_part(tmp_path, "../a/b", arrays | others)
    state = load_part(tmp_path, "../a/b")
    assert {key: state[key] for key in state.keys() - arrays} == others
    for key, array in arrays.items():
        np.testing.assert_array_equal(state[key], array, strict=True)
        assert type(state[key]) is np.ndarray
        assert not state[key].flags.writeable
    assert isinstance(state["../matrix"].base, np.memmap)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix, sparse.csc_array])
@pytest.mark.parametrize("dense", [np.eye(3, 4, 1, np.float32), np.zeros((2, 5))])
def test_a_sparse_matrix_comes_back_by_rows_and_mapped(tmp_path, kind, dense):
    save_part(tmp_path, "a", {"weights": kind(dense)})
    matrix = load_part(tmp_path, "a")["weights"]
    assert type(matrix) is sparse.csr_array
    np.testing.assert_array_equal(matrix.toarray(), dense, strict=True)
    assert not (matrix.data.flags.writeable or matrix.indptr.flags.writeable)


@pytest.mark.parametrize("value", [np.array([{}]), {"nested": np.zeros(2)}, object()])
def test_what_would_need_pickling_is_refused(tmp_path, value):
    with pytest.raises(TypeError):
        save_part(tmp_path, "a", {"x": value})
    assert not list(tmp_path.iterdir())


def test_the_newest_live_version_is_current_unless_one_is_pinned(models):
    assert models.current() is None
    first, second, held = publish(models, 5), publish(models, 6), publish(models, 7, live=False)
    assert models.versions() == [first, second, held]
    assert models.current() == second
    assert second.report == {"ndcg": 0.5}
    part = models.load(2)["cf"]
    assert (part.state["weights"][0], part.position, part.digest) == (6, 6, "d")
    assert models.rollback() == first == models.current()
    with pytest.raises(NotFound):
        models.rollback()
    with pytest.raises(NotFound):
        models.pin(9)
    models.pin(3)
    assert models.current() == held
    models.unpin()
    assert models.current() == second


def test_pruning_spares_the_pinned_and_live_versions_and_mapped_arrays(models):
    for live in (True, True, True, False):
        publish(models, live=live)
    models.pin(1)
    mapped = models.load(2)["cf"].state["weights"]
    assert models.prune(keep=1) == [2]
    assert mapped[-1] == 1009


def test_retiring_leaves_nothing_from_before_an_erasure(models):
    old, new = publish(models, 5), publish(models, 15)
    for version in (None, old, new):
        models.save_snapshot(version, {"cf": Part({"n": 1}, 16, "d")})
    models.pin(old)
    assert models.retire_before(10) == [1]
    assert (models.current(), models.pinned()) == (new, None)
    assert [bool(models.load_snapshot(each)) for each in (None, old, new)] == [False, False, True]
    with pytest.raises(NotFound):
        models.rollback()
    with pytest.raises(UnusableModel):
        models.load(old)
    models.retire_before(20)
    assert publish(models, 20).number == 3


def test_a_part_that_has_learnt_nothing_does_not_retire_its_version(local):
    with local.staging() as staging:
        for name in ("online", "fitted"):
            save_part(staging, name, {})
        local.publish(staging, {"online": PartInfo(0, "d"), "fitted": PartInfo(10, "d")})
    assert (local.retire_before(10), local.retire_before(11)) == ([], [1])


def test_another_host_loads_what_this_one_published(models, store, tmp_path):
    version = publish(models)
    store.back_up(tmp_path / "host" / "thawline.db")
    with open_store(f"sqlite:///{tmp_path}/host/thawline.db") as theirs:
        other = ModelStore(StorageSettings(models=models.location), theirs)
        assert other.current() == version
        assert other.load(version)["cf"].state["weights"][-1] == 1009
        models.retire_before(99)
        assert other.current() is None
        assert not list((tmp_path / "host").rglob("*.npy"))


def test_a_full_disk_is_named_and_leaves_no_half_part(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "open", lambda path, mode: open("/dev/full", mode))  # noqa: PTH123, SIM115
    with pytest.raises(Unavailable, match=r"disk .* is full"):
        save_part(tmp_path, "cf", {"weights": np.zeros(100_000)})
    assert not list(tmp_path.iterdir())


def test_only_the_newest_snapshot_is_kept(models):
    assert models.load_snapshot(None) == {}
    for position in (3, 8):
        models.save_snapshot(None, {"pop": Part({"at": position}, position, "d")})
    assert models.load_snapshot(None) == {"pop": Part({"at": 8}, 8, "d")}
    assert models.load_snapshot(publish(models)) == {}


@pytest.mark.parametrize("file", ["*/0.npy", "*/index.json", "manifest.json"])
@pytest.mark.parametrize("damage", ["cut", "changed", "missing"])
def test_a_damaged_version_is_refused_and_the_last_good_one_serves(local, tmp_path, file, damage):
    good, _ = publish(local), publish(local)
    (path,) = (tmp_path / "state/models/versions/000002").glob(file)
    content = path.read_bytes()
    path.unlink()
    if damage != "missing":
        path.write_bytes(content[:-9] + (b"!" + content[-8:] if damage == "changed" else b""))
    with pytest.raises((UnusableModel, NotFound), match=r"model (file|version)"):
        local.load(2)
    assert local.current() == good
    publish(local)
    local.prune(keep=5)
    assert not (tmp_path / "state/models/versions/000002").exists()


def test_another_databases_model_is_refused_and_left_alone(local, tmp_path):
    version = publish(local)
    with open_store(f"sqlite:///{tmp_path}/state/other.db") as other:
        models = ModelStore(StorageSettings(), other)
        assert models.current() is None
        with pytest.raises(UnusableModel, match="another database"):
            models.load(version)
        assert models.prune(keep=0) == models.retire_before(99) == []


def test_a_model_newer_than_the_backup_is_refused_after_the_log_regrows(store, local, tmp_path):
    older = publish(local)
    store.back_up(tmp_path / "backup" / "thawline.db")
    record(store, click("lost", item="lost"))
    newer = publish(local, store.head())
    local.save_snapshot(older, {"cf": Part({}, store.head(), "d")})
    shutil.copytree(tmp_path / "state/models", tmp_path / "backup/models")
    with open_store(f"sqlite:///{tmp_path}/backup/thawline.db") as restored:
        record(restored, click("other", item="other"), click("more"))
        assert restored.fingerprint(newer.position) not in ("", newer.fingerprint)
        models = ModelStore(StorageSettings(), restored)
        assert models.current() == older
        assert models.load_snapshot(older) == {}
        with pytest.raises(UnusableModel, match="newer than the backup"):
            models.load(newer)


@pytest.mark.parametrize(
    ("url", "package", "advice"),
    [("gs://b", "gcsfs", "install gcsfs"), ("s3a://b", "s3fs", r"\[s3\]")],
)
def test_a_url_whose_package_is_missing_names_it(sqlite_url, monkeypatch, url, package, advice):
    monkeypatch.setitem(sys.modules, package, None)
    with open_store(sqlite_url) as store, pytest.raises(ThawlineError, match=advice):
        ModelStore(StorageSettings(models=url), store)
