"""Backups, moves, and databases that a server must not use."""

import shutil
import sqlite3
from contextlib import closing

import psycopg
import pytest

from support.servers import stock, thawline
from support.sites import Site, check_ids, meanwhile
from support.stores import click, open_store, record
from thawline.client import Event, Item
from thawline_migrations import VERSION_TABLE


def run(folder, url, *words):
    result = thawline(folder, *words, env={"THAWLINE_DATABASE_URL": url})
    assert result.returncode == 0, result.stderr


def stored(url):
    with open_store(url) as store:
        return {event.event_id: event.item_id for event in store.iter_events()}


@pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)], indirect=True
)
def test_a_backup_under_load_restores_beside_newer_models(request, tmp_path, database_url):
    acknowledged, backup = {}, tmp_path / "backup"
    on_sqlite = database_url.startswith("sqlite")
    first = None if on_sqlite else database_url
    with Site(tmp_path / "site", first) as site:

        def write(turn):
            site.client.record_events([Event(event_id=f"e{turn}", user_id="w", item_id=f"n{turn}")])
            acknowledged[f"e{turn}"] = f"n{turn}"

        stock(site.client)
        with meanwhile(write, lambda _: check_ids(site.client.recommend("u1")), pause=0.05):
            older, before = site.publish(), dict(acknowledged)
            run(site.folder, site.url, "backup", backup)
        site.client.upsert_items(Item(item_id=f"lost {n}") for n in range(500))
        site.await_model(site.publish())
        site.server.stop()

        if on_sqlite:
            for file in (site.folder / ".thawline").glob("*.db*"):
                shutil.rmtree(file) if file.is_dir() else file.unlink()
            shutil.copy(backup / "thawline.db", site.folder / ".thawline")
        else:
            site.url = request.getfixturevalue("second_database")
            run(site.folder, f"sqlite:///{backup}/thawline.db", "copy", site.url)
        assert before.items() <= stored(site.url).items()
        # Other items now take the numbers and positions that the newer model knows.
        with open_store(site.url) as store:
            record(store, *(click(f"again {n}", item=f"other {n}") for n in range(2_000)))
        site.start()
        site.await_model(older)
        check_ids(response := site.connect().recommend("u1"))
        assert response.items[0].source == "default"


@pytest.fixture
def second_database(postgresql):
    with postgresql.database() as url:
        yield url


@pytest.mark.slow
def test_sqlite_moves_to_postgresql_with_its_model(tmp_path, postgresql_url):
    with Site(tmp_path) as site:
        stock(site.client)
        site.await_model(version := site.publish())
        site.server.stop()
        run(tmp_path, site.url, "copy", postgresql_url)
        assert stored(postgresql_url) == stored(site.url)
        site.url = postgresql_url
        site.start()
        site.await_model(version)
        check_ids(site.connect().recommend("u1"))
        assert site.connect().get_user("u1").interaction_count == 12


def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path, database_url):
    file = database_url.removeprefix("sqlite:///")
    on_sqlite = file != database_url

    def execute(sql):
        with closing(sqlite3.connect(file) if on_sqlite else psycopg.connect(file)) as connection:
            rows = connection.execute(sql).fetchall()
            connection.commit()
            return rows

    def contents():
        tables = execute(f"SELECT * FROM {VERSION_TABLE}, log, events, items")
        return tables, on_sqlite and (tmp_path / "state/thawline.db").read_bytes()

    with open_store(database_url) as store:
        record(store, click("e"))
    execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999' RETURNING 1")
    before, env = contents(), {"THAWLINE_DATABASE_URL": database_url}
    result = thawline(tmp_path, "serve", "--port", 0, "--http-port", 0, env=env)
    assert result.returncode == 1
    assert "written by a newer release" in result.stderr.splitlines()[-1]
    assert contents() == before
