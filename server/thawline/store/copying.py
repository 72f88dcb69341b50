"""Copies one database into another, of either kind, from one snapshot."""

from sqlalchemy import ColumnElement, MetaData, Table, func, select

from thawline.domain.errors import InvalidInput
from thawline.store import reading, schema, values
from thawline.store.database import Database, Session
from thawline.store.traffic import credits, lists
from thawline_migrations import VERSION_TABLE

_ID = schema.exposures.c.id


def copy_log(source: Database, target: Database) -> None:
    with source.snapshot(no_timeout=True) as old, target.writing(no_timeout=True) as new:
        if new.value(reading.HEAD):
            raise InvalidInput(f"{target.name} is not empty")
        # Reflected, since the layers above have tables of their own.
        ours, theirs = _tables(new), _tables(old)
        apart = {VERSION_TABLE, schema.exposures.name, *(each.name for each in schema.TRAFFIC)}
        for name in sorted(ours.keys() & theirs.keys() - apart):
            if name != schema.log.name and new.rows(select(ours[name]).limit(1)):
                raise InvalidInput(f"{target.name} is not empty: it has rows in {name}")
            new.run(ours[name].delete())
            for page in old.stream(select(*theirs[name].c[*ours[name].c.keys()])):
                new.insert(ours[name], page)


def copy_exposures(source: Database, target: Database) -> None:
    """With their totals. The lists are numbered afresh, and so is the last one counted."""
    with source.snapshot(no_timeout=True) as old, target.writing(no_timeout=True) as new:
        for table in schema.TRAFFIC:
            for page in old.stream(select(table)):
                new.insert(table, page)
        values.put(new, credits.PROGRESS, values.get(old, credits.PROGRESS, ()))
        counted = values.get(old, lists.COUNTED, 0)
        _copy_lists(old, new, counted >= _ID)
        values.put(new, lists.COUNTED, new.value(select(func.max(_ID))) or 0)
        _copy_lists(old, new, counted < _ID)


def _copy_lists(old: Session, new: Session, chosen: ColumnElement[bool]) -> None:
    for page in old.stream(select(schema.exposures).where(chosen).order_by(_ID)):
        new.insert(schema.exposures, [row[1:] for row in page])


def _tables(session: Session) -> dict[str, Table]:
    metadata = MetaData()
    metadata.reflect(session.connection)
    return dict(metadata.tables)
