"""What release 0.1.0 stored opens whole. `make_fixture.py` wrote the archive with that release."""

import json
import shutil
from pathlib import Path

import psycopg
import pytest

from support.servers import eventually, ids, server_process, worker
from support.stores import click, open_store, record, write
from thawline import analytics, experiments, files
from thawline import config as configs
from thawline.domain.clock import DAY
from thawline.domain.writes import MergeUsers
from thawline.pipeline import registry
from thawline.store import ModelStore
from thawline.store.traffic import totals
from thawline.training import schedule

SQLITE = "sqlite:///.thawline/thawline.db"
PERSONAL = "content", "item_cf", "user_cf", "sequential", "matrix_factorization", "personal"


@pytest.fixture(autouse=True)
def expected(tmp_path, monkeypatch):
    """Unpacks the old site as the working folder, and gives what its release said of it."""
    shutil.unpack_archive(Path(__file__).with_name("0.1.0.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


@pytest.fixture
def config():
    return configs.load(Path("thawline.toml"))


@pytest.fixture(params=["sqlite", "postgresql", "backup"])
def store(request):
    url = SQLITE
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql_url")
        with psycopg.connect(url) as connection:
            connection.execute(Path("postgresql.sql").read_text())
    elif request.param == "backup":
        shutil.rmtree(".thawline")
        shutil.copytree("backup", ".thawline")
    with open_store(url) as store:
        yield store


def shaped_like(old, new):
    """`new` without the fields that later releases have added."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: shaped_like(value, new[key]) for key, value in old.items()}
    if isinstance(old, list) and isinstance(new, list):
        return [shaped_like(*pair) for pair in zip(old, new, strict=True)]
    return pytest.approx(new) if isinstance(new, float) else new


def check_records(store):
    for path in files.export(store, "again"):
        old, new = (
            [json.loads(line) for line in file.read_text().splitlines()]
            for file in (Path("exports/jsonl", path.name), path)
        )
        for row in old:
            if row.get("deleted"):
                row.update(title="", text="", attributes={}, image_uri="")
        assert old and old == shaped_like(old, new)


def test_a_database_keeps_its_records_erasures_and_experiment(store, config, expected):
    check_records(store)
    assert (store.database_id, store.head()) == (expected["database_id"], expected["head"])
    assert [item.item_id for item in store.items()] == expected["item_ids"]
    assert expected["served"] and list(map(list, store.served())) == expected["served"]
    exposures = [
        each._asdict() | {"items": each.items.tolist()}
        for each in store.exposures.recent(0, 0, "", 1_000)[1]
    ]
    assert exposures and shaped_like(expected["exposures"], exposures) == expected["exposures"]
    assert [store.spend("llm.tokens", "2025-01-01", n, 1_000) for n in (101, 100)] == [False, True]
    assert ModelStore(config.storage, store).current().number == 1

    experiments.register(config, store)
    report = experiments.report(config, store, "trial", expected["now"]).model_dump(mode="json")
    assert report["state"] == "running" and all(each["lists"] for each in report["variants"])
    assert shaped_like(expected["report"], report) == expected["report"]

    resent = click("erased late rating", "erased late", time=expected["now"])
    assert len(record(store, resent, click("old", "alias of the erased")).rejected) == 2
    assert write(store, MergeUsers("erased early", "u2")).rejected
    assert record(store, click("visitor rating"), click("new", "visitor")).duplicates == 1
    assert store.read(expected["head"], store.head(), 9).events[-1].user_id == "u1"


def test_a_deleted_items_title_leaves_the_sqlite_files():
    def holds_title():
        return any(
            b"A withdrawn title" in f.read_bytes()
            for f in Path(".thawline").glob("*.db*")
            if f.is_file()
        )

    assert holds_title()
    open_store(SQLITE).close()
    assert not holds_title()


@pytest.mark.parametrize("file_format", ["jsonl", "parquet", "csv"])
def test_an_export_is_restored(sqlite_url, file_format):
    with open_store(sqlite_url) as store:
        assert not files.import_export(store, Path("exports", file_format)).rejected
        check_records(store)


def test_the_stored_lists_and_their_clicks_are_in_the_consoles_totals(store, config, expected):
    analytics.catch_up(config, store, expected["now"])
    routes, sources = totals.read(store.exposures.database, DAY, 0, expected["now"] + DAY)
    assert sum(row[-2] for row in routes) == len(expected["exposures"])
    assert {row[3] for row in sources} - {""} == {row[3] for row in routes}  # their strategies
    assert totals.Funnel.sum(row[4:] for row in sources).clicks > 0


def test_the_config_and_every_option_are_still_accepted(config, expected):
    registry.check(config)
    for plugin, options in expected["options"].items():
        assert set(options) <= registry.options_type(registry.find(plugin)).model_fields.keys()


def test_a_running_experiment_keeps_its_variants_and_results_and_counts_no_more(expected):
    served = {each["user_id"]: each["variant"] for each in expected["exposures"]}
    text = Path("thawline.toml").read_text()
    with worker(SQLITE, text) as client:
        engine = client.service.engine
        engine.assigner.untrained["trial"].clear()  # as once the server has retrained
        assert {user_id: client.recommend(user_id).variant for user_id in served} == served
        assert client.recommend("a stranger").variant
        report = client.experiment_results("trial").report
    assert report["state"] == "ended" and "the upgrade changed" in report["note"]
    for old, new in zip(expected["report"]["variants"], report["variants"], strict=True):
        assert (new["users"], new["lists"]) == (old["users"], old["lists"])
        assert new["metrics"]["click_through"]["value"] == old["metrics"]["click_through"]["value"]


def check_lists(client, strategies):
    """Each fills a list with no help, and the personal ones know that `u1` likes `i1`, `i4`…"""
    for name in strategies:
        response = client.recommend("u1", placement=name, filter="price >= 0")
        assert len(response.items) == 10 and not response.degraded, name
        if name in PERSONAL:
            assert sum(int(item_id[1:]) % 3 == 1 for item_id in ids(response)) >= 7, name


def test_each_part_of_a_model_serves_at_once_or_is_due_for_training(config, expected, caplog):
    with worker(SQLITE, Path("thawline.toml").read_text()) as client:
        store, models = client.service.store, client.service.models
        version, digests = models.current(), schedule.digests(config)
        assert models.load_snapshot(version)
        outdated = {
            name for name, part in version.parts.items() if digests.get(name) != part.digest
        }
        outdated &= digests.keys()
        reason = schedule.due(config, store, models, expected["now"]) or ""
        assert all(name in reason for name in outdated) and bool(reason) == bool(outdated)

        assert (client.status().model_version, client.status().problems) == ("1", [])
        for user_id in "u1", "u4", "a stranger":
            assert len(client.recommend(user_id).items) == 10
        strategies = config.strategies.keys() & config.placements.keys()
        check_lists(client, [s for s in strategies if not outdated & {*config.with_sources([s])}])
    assert not [entry for entry in caplog.records if entry.levelname == "ERROR"]


@pytest.mark.slow
def test_a_server_retrains_the_old_model_by_itself(tmp_path, config):
    with server_process(tmp_path, config=Path("thawline.toml").read_text()) as server:
        assert len(server.client.recommend("u1").items) == 10
        eventually(lambda: server.client.status().model_version == "2", 900)
        check_lists(server.client, config.strategies.keys() & config.placements.keys())
