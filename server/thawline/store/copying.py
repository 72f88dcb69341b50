"""Copies one database into another, of either kind, from one snapshot."""

from sqlalchemy import MetaData, Table, select

from thawline.domain.errors import InvalidInput
from thawline.store import reading, schema
from thawline.store.database import Database, Session
from thawline_migrations import VERSION_TABLE


def copy_log(source: Database, target: Database) -> None:
    with source.snapshot(no_timeout=True) as old, target.writing(no_timeout=True) as new:
        if new.value(reading.HEAD):
            raise InvalidInput(f"{target.name} is not empty")
        # Reflected, since the layers above have tables of their own.
        ours, theirs = _tables(new), _tables(old)
        for name in sorted(ours.keys() & theirs.keys() - {VERSION_TABLE, schema.exposures.name}):
            if name != schema.log.name and new.rows(select(ours[name]).limit(1)):
                raise InvalidInput(f"{target.name} is not empty: it has rows in {name}")
            new.run(ours[name].delete())
            for page in old.stream(select(*theirs[name].c[*ours[name].c.keys()])):
                new.insert(ours[name], page)


def copy_exposures(source: Database, target: Database) -> None:
    for page in source.pages(select(schema.exposures), 0):
        with target.writing() as session:
            session.insert(schema.exposures, [row[1:] for row in page])  # numbered afresh


def _tables(session: Session) -> dict[str, Table]:
    metadata = MetaData()
    metadata.reflect(session.connection)
    return dict(metadata.tables)
