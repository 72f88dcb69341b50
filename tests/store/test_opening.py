import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from support.databases import free_port
from support.stores import click, open_store, record
from thawline.config.storage import StorageSettings
from thawline.domain.errors import ThawlineError
from thawline.store import schema
from thawline_migrations import VERSION_TABLE


def test_the_migrations_build_the_declared_schema(store):
    with store.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []
        inspector = sa.inspect(connection)
        for name, table in schema.metadata.tables.items():  # Alembic compares neither of these
            assert [column["name"] for column in inspector.get_columns(name)] == table.c.keys()
            key = inspector.get_pk_constraint(name)["constrained_columns"]
            assert key == table.primary_key.columns.keys()


def test_many_can_open_a_new_database_at_once(database_url):
    def database_id(_):
        with open_store(database_url) as store:
            return store.database_id

    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(database_id, range(6)))) == 1


def test_a_current_database_opens_without_alembic(sqlite_url):
    open_store(sqlite_url).close()
    script = """if True:
        import sys
        from thawline.config.storage import StorageSettings
        from thawline.store import Store
        Store.open(StorageSettings(url=sys.argv[1]))
        assert not {"alembic", "psycopg"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, sqlite_url], check=True)


def test_a_database_from_a_newer_release_is_refused_untouched(database_url, tmp_path):
    with open_store(database_url) as store:
        record(store, click("1"))
        with store.database.writing() as session:
            session.run(sa.text(f"UPDATE {VERSION_TABLE} SET version_num = '9999'"))
    files = {file: file.read_bytes() for file in tmp_path.rglob("*.db")}
    for _ in range(2):
        with pytest.raises(ThawlineError, match="newer release"):
            open_store(database_url)
    assert files == {file: file.read_bytes() for file in tmp_path.rglob("*.db")}


def test_a_file_that_is_no_database_is_refused_untouched(tmp_path):
    file = tmp_path / "events.csv"
    file.write_text("user,item\n" * 100)
    with pytest.raises(ThawlineError, match="not a database"):
        open_store(f"sqlite:///{file}")
    assert file.read_text() == "user,item\n" * 100


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/x",
        "postgres://me@127.0.0.1:{port}/x?password=hunter2",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/x",
        "postgresql://me:hunter2@127.0.0.1:{port},127.0.0.1:{port}/x",
        "postgresql://me:hunter2",
        "postgresql://me:hunter2,more",
        "mysql://me:hunter2@127.0.0.1:{port}/x",
        "password=hunter2",
    ],
)
def test_a_password_never_shows(url):
    url = url.format(port=free_port())
    with pytest.raises(ThawlineError) as raised:
        open_store(url)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))
    assert "hunter2" not in repr(StorageSettings(url=url))


def test_the_environment_overrides_the_url_unless_it_is_fixed(monkeypatch):
    monkeypatch.setenv("THAWLINE_DATABASE_URL", "sqlite:///environment.db")
    settings = StorageSettings(url="sqlite:///config.db")
    assert settings.database_url == "sqlite:///environment.db"
    assert settings.at("sqlite:///copy.db").database_url == "sqlite:///copy.db"
