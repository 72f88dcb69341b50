"""From a URL to a database with today's tables."""

import re
import threading
from importlib import resources
from pathlib import Path

import sqlalchemy as sa

from thawline.domain.errors import InvalidInput, ThawlineError
from thawline.store.database import Database, Session
from thawline.store.sqlite import Sqlite
from thawline_migrations import VERSION_TABLE

_MIGRATIONS = Path(str(resources.files("thawline_migrations")))
_REVISION = sa.select(sa.table(VERSION_TABLE, sa.column("version_num")))
_ALEMBIC = threading.Lock()  # it keeps its state in module globals
_HOST = r"(?:\[[^\]@]+\]|[^@/?:,]+)(?::\d+)?"
_SEVERAL_HOSTS = re.compile(rf"(postgres[\w+]*://(?:[^@]*@)?)({_HOST}(?:,{_HOST})+)([/?][^@]*|)")


def connect(address: str, timeout: float) -> Database:
    hosts = ""
    if several := _SEVERAL_HOSTS.fullmatch(address):
        address, hosts = several[1] + several[3], several[2]
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = sa.URL.create("")
    backend = url.get_backend_name()
    if backend == "sqlite" and url.database and url.database != ":memory:" and not url.host:
        return Sqlite(Path(url.database).expanduser().resolve(), timeout)
    if backend in ("postgresql", "postgres"):
        if "@" in f"{url.host}{url.database}":  # the rest of a password, so not to be shown
            raise InvalidInput("storage.url: write an @ in the password as %40")
        from thawline.store.postgresql import Postgresql  # psycopg is slow to import

        return Postgresql(url, hosts, timeout)
    raise InvalidInput("storage.url must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME")


def migrate(database: Database) -> None:
    with database.reading() as session:
        current = _is_current(session, database.name)
    database.prepare()
    if not current:
        with database.writing(no_timeout=True) as session:
            if not _is_current(session, database.name):
                _upgrade(session)


def revisions() -> list[str]:
    """Read off the file names, since importing Alembic would slow every start."""
    return sorted(file.name.partition("_")[0] for file in _MIGRATIONS.glob("versions/[0-9]*.py"))


def _is_current(session: Session, name: str) -> bool:
    if not sa.inspect(session.connection).has_table(VERSION_TABLE):
        return False
    revision, known = session.value(_REVISION), revisions()
    if revision not in known:
        raise ThawlineError(
            f"{name} was written by a newer release of Thawline (format {revision}; "
            f"this one reads up to {known[-1]}). Upgrade Thawline"
        )
    return bool(revision == known[-1])


def _upgrade(session: Session) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": session.connection})
    config.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    if not session.connection.in_transaction():
        session.connection.begin()  # or Alembic would commit, releasing the write lock early
    with _ALEMBIC:
        command.upgrade(config, "head")
