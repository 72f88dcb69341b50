"""Importing events. Every file is read before anything is stored, so a stop stores nothing."""

from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from thawline.domain import clock, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.records import EMPTY, Event
from thawline.domain.writes import RecordEvents
from thawline.files import scratch
from thawline.files.event_rows import (
    NO_CONTEXT,
    NO_TIME,
    STAGED,
    EventRows,
    Staged,
    cutover,
    wanted_columns,
)
from thawline.files.exports import restoring
from thawline.files.job import Job, Paths
from thawline.files.options import EventOptions
from thawline.files.report import Report, Watcher
from thawline.files.tables import Table
from thawline.store import Store

# A row without an id is named by its time, a digest of its meaning, and which of the identical
# rows in its file it is. Stored ids depend on this recipe: a change makes re-imports count twice.
# The time comes first, and rows go in time order, so that the index of ids grows at one end.
_IDENTIFIED = f"""
WITH digested AS (
    SELECT *, CASE WHEN event_id = '' THEN left(md5(concat_ws(
        chr(0), user_id, item_id, type, coalesce(printf('%.12g', value + 0), '')
    )), 20) ELSE '' END AS digest
    FROM staged
)
SELECT file, line,
    CASE WHEN event_id <> '' THEN event_id ELSE concat(
        CASE WHEN time <> {NO_TIME} THEN lpad(hex(time), 14, '0') END, digest, '-',
        row_number() OVER (PARTITION BY file, time, digest ORDER BY line)
    ) END AS event_id,
    user_id, item_id, type, time, value, request_id, context
FROM digested
"""
_ID_CLASHES = """
SELECT coalesce(sum(rows), 0), coalesce(sum(differ::INTEGER * (rows - 1)), 0) FROM (
    SELECT count(*) AS rows, min(content) <> max(content) AS differ
    FROM (SELECT event_id, hash(user_id, item_id) AS content FROM staged WHERE event_id <> '')
    GROUP BY hash(event_id)
)
"""


def import_events(
    store: Store, paths: Paths, options: EventOptions | None = None, watcher: Watcher | None = None
) -> Report:
    job, options = Job(store, paths, watcher), options or EventOptions()
    tables = job.tables(options.encoding, wanted_columns(options))
    if not restoring.are_exports(tables, "events"):
        _import(job, tables, options)
    elif options.type or options.no_values or options.no_times:
        raise InvalidInput("an export is restored as it is: drop --type, --no-values, --no-times")
    else:
        restoring.restore(job, tables, "events", cutover(options))
    return job.report


def _import(job: Job, tables: list[Table], options: EventOptions) -> None:
    with scratch.shelf() as shelf, scratch.staged(STAGED, _read(job, tables, options, shelf)) as db:
        _check_given_ids(db)
        [(untimed,)] = db.execute(f"SELECT count(*) FROM staged WHERE time = {NO_TIME}").fetchall()
        now = clock.now()
        in_file_order = iter(range(now - untimed + 1, now + 1))
        for rows in scratch.in_order(db, _IDENTIFIED, "time, file, line"):
            _store(job, rows, in_file_order, shelf)


def _read(
    job: Job, tables: list[Table], options: EventOptions, shelf: scratch.Shelf
) -> Iterator[Staged]:
    for file, table in enumerate(tables):
        rows = EventRows(table, options)
        job.watcher.mapped(table.path, rows.mapping())
        yield from job.read(file, table.rows, rows.parser(file, shelf.put))


def _check_given_ids(db: DuckDBPyConnection) -> None:
    """An invoice number in place of an event id would pass most rows off as duplicates."""
    [(given, clashes)] = db.execute(_ID_CLASHES).fetchall()
    if clashes > max(2, given / 10):
        raise InvalidInput(
            f"{clashes:,} rows share their event id with a different event: name a column that is "
            "unique with --event-id-col, or pass --event-id-col '' to use none"
        )


def _store(
    job: Job, rows: list[tuple[Any, ...]], in_file_order: Iterator[int], shelf: scratch.Shelf
) -> None:
    events, places, undated, now = [], [], set(), clock.now()
    for file, line, event_id, user, item, kind, time, value, request, context in rows:
        if time == NO_TIME:
            time = next(in_file_order)
            undated.add(event_id)
        context = EMPTY if context == NO_CONTEXT else shelf.get(context)
        event = Event(event_id, user, item, kind, time, value, request, context)
        try:
            validation.check_event(event, now)
        except InvalidInput as error:
            job.reject((file, line), error)
        else:
            events.append(event)
            places.append((file, line))
    job.write(RecordEvents(events, undated), places)
