import threading

import pytest

from support.stores import click, exposure, open_store, record, write
from thawline.cli.storage import backup, copy
from thawline.config.storage import StorageSettings
from thawline.domain import clock
from thawline.domain import writes as ops
from thawline.domain.errors import InvalidInput
from thawline.domain.log import Served
from thawline.domain.records import ItemPatch, UserPatch
from thawline.store import ModelStore, PartInfo, save_part


@pytest.fixture
def filled(store, database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("THAWLINE_DATABASE_URL", database_url)
    store.write(
        [
            ops.RecordEvents([click("1", "anon", value=0.1), click("2", "gone", "b"), click("3")]),
            ops.UpsertItems([ItemPatch("c", "Title\t\\", hidden=True, embedding=[1.5, 0])]),
            ops.UpsertUsers([UserPatch("ann", {"age": 3.0})]),
            ops.MergeUsers("anon", "ann"),
            ops.DeleteUser("gone"),
            ops.DeleteItems(["b"]),
            ops.CountServed([Served("s", clock.now(), [0], [1.0])]),
        ]
    )
    store.exposures.append([exposure(experiment="x", variant="v")], "w")
    models = ModelStore(StorageSettings(), store)
    with models.staging() as staging:
        save_part(staging, "cf", {"k": b"weights"})
        models.publish(staging, {"cf": PartInfo(store.head(), "d")})
    return store


def contents(store):
    models = ModelStore(StorageSettings(), store)
    return (
        store.database_id,
        store.read(0, 0, 1_000),
        list(store.iter_events()),
        store.users(["anon"], store.head()),
        store.exposures.recent(0, 0, "", 10),
        models.load(models.current()),
    )


def test_a_backup_restores_into_postgresql_with_everything(
    filled, postgresql, tmp_path, monkeypatch
):
    expected = contents(filled)
    backup(tmp_path / "a backup?")
    (tmp_path / "a backup?").rename(tmp_path / "moved")
    with open_store("sqlite:///moved/thawline.db") as restored:
        assert contents(restored) == expected
    monkeypatch.setenv("THAWLINE_DATABASE_URL", "sqlite:///moved/thawline.db")
    with postgresql.database() as url:
        copy(url)
        with pytest.raises(InvalidInput, match="not empty"):
            copy(url)
        with open_store(url) as moved:
            assert contents(moved) == expected
            assert record(moved, click("2", "gone", time=clock.now())).rejected
            assert write(moved, ops.UpsertItems([ItemPatch("d")])).position == filled.head() + 1
            assert moved.item("d").number == 3
            moved.exposures.append([exposure()], "w")


def test_a_backup_under_load_holds_a_whole_prefix_of_the_log(filled, tmp_path):
    done = threading.Event()

    def load():
        for n in range(5_000):
            if not done.is_set():
                record(filled, click(f"load-{n}", item=f"item-{n}"))

    writer = threading.Thread(target=load)
    writer.start()
    try:
        backup(tmp_path / "backup")
    finally:
        done.set()
        writer.join()
    with open_store("sqlite:///backup/thawline.db") as restored:
        head = restored.head()
        assert restored.read(0, 0, 10**6).events == filled.read(0, 0, head).events
        assert restored.items() == [item for item in filled.items() if item.position <= head]


def test_a_backup_never_overwrites_and_never_comes_out_empty(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInput, match="nothing to copy"):
        backup(tmp_path / "backup")
    with pytest.raises(InvalidInput, match="exists already"):
        backup(tmp_path)
