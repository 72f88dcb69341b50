"""A worker maps the catalogue that was stored with the model, and reads only what has changed."""

import pytest

from support.stores import click, open_store, record, write
from thawline import config as configs
from thawline.domain import clock
from thawline.domain.model import CATALOGUE_PART
from thawline.domain.records import ItemPatch
from thawline.domain.writes import DeleteItems, UpsertItems
from thawline.service import Service
from thawline.state import item_table
from thawline.store import ModelStore, PartInfo
from thawline.training import catalogue_snapshot
from thawline.training.reading import read_log

CONFIG = """
[placements.default]
routes = [{ name = "all", use = "newest" }]
fallback = []
"""


@pytest.fixture
def store(database_url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open_store(database_url) as store:
        write(store, UpsertItems([ItemPatch(name, f"About {name}") for name in "abcd"]))
        yield store


@pytest.fixture
def config(database_url):
    config = configs.parse(CONFIG)
    return config.model_copy(update={"storage": config.storage.at(database_url)})


def publish(config, store, **changes):
    models = ModelStore(config.storage, store)
    part = catalogue_snapshot.take(store, read_log(store, config.events))
    with models.staging() as staging:
        models.save_part(staging, CATALOGUE_PART, {**part.state, **changes})
        models.publish(staging, {CATALOGUE_PART: PartInfo(part.position, part.digest)})


async def test_every_later_change_is_read_and_nothing_else(config, store):
    publish(config, store)
    write(store, UpsertItems([ItemPatch("a", hidden=True), ItemPatch("e", "New")]))
    write(store, DeleteItems(["b"]))
    record(store, click("1", item="c", time=clock.now() - clock.HOUR))  # which dates it
    async with Service(config) as service:
        items = service.engine.catalogue.items
        assert list(items) == store.items()
        assert items.logged().tolist() == [0, 1, 2, 4]


async def test_a_snapshot_that_is_ahead_of_a_restored_log_is_passed_over(config, store):
    publish(config, store, fingerprint="of a log that was lost")
    async with Service(config) as service:
        assert service.engine.catalogue.items.logged().tolist() == [0, 1, 2, 3]


async def test_a_worker_drops_the_rows_that_edits_have_replaced(config, store, monkeypatch):
    monkeypatch.setattr(item_table, "_MIN_GARBAGE_BYTES", 10_000)
    async with Service(config) as service:
        first = service.engine
        for edit in "wxyz":
            await service.writer.upsert_items([ItemPatch("a", text=edit * 4_000)])
        await service.reloader.refresh()
        assert service.engine is not first and not service.engine.catalogue.items.is_bloated
        assert service.engine.catalogue[0].text == "z" * 4_000
