"""Importing events. Every file is read before anything is stored, so a stop stores nothing."""

from collections.abc import Iterator
from typing import Any

from duckdb import DuckDBPyConnection

from thawline.domain import clock, validation
from thawline.domain.errors import InvalidInput
from thawline.domain.records import EMPTY, Event
from thawline.domain.writes import RecordEvents
from thawline.files import scratch, upgrade
from thawline.files.event_rows import (
    IDENTIFIED,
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
from thawline.files.tables import TableFile
from thawline.store import Store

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
    tables = job.tables(options, wanted_columns(options))
    if not restoring.are_exports(tables, "events"):
        _import(job, tables, options)
    elif options.type or options.no_values or options.no_times:
        raise InvalidInput("an export is restored as it is: drop --type, --no-values, --no-times")
    else:
        restoring.restore(job, tables, "events", cutover(options))
    return job.report


def _import(job: Job, tables: list[TableFile], options: EventOptions) -> None:
    with (
        scratch.spill_file() as spill,
        scratch.staged(STAGED, _read(job, tables, options, spill)) as db,
    ):
        _check_given_ids(db)
        [(untimed,)] = db.execute(f"SELECT count(*) FROM staged WHERE time = {NO_TIME}").fetchall()
        now = clock.now()
        in_file_order = iter(range(now - untimed + 1, now + 1))
        for rows in scratch.in_order(db, IDENTIFIED, "time, place"):
            _store(job, rows, in_file_order, spill)


def _read(
    job: Job, tables: list[TableFile], options: EventOptions, spill: scratch.SpillFile
) -> Iterator[Staged]:
    for file, table in enumerate(tables):
        rows = EventRows(table, options)
        job.watcher.mapped(table.path, rows.mapping())
        stored = upgrade.lines_stored_earlier(job.store, rows)
        for staged in job.read(file, table.rows, rows.parser(file, spill.put)):
            if staged[1] in stored:
                job.report.duplicates += 1
            else:
                yield staged


def _check_given_ids(db: DuckDBPyConnection) -> None:
    """An invoice number in place of an event id would pass most rows off as duplicates."""
    [(given, clashes)] = db.execute(_ID_CLASHES).fetchall()
    if clashes > max(2, given / 10):
        raise InvalidInput(
            f"{clashes:,} rows share their event id with a different event: name a column that is "
            "unique with --event-id-col, or pass --event-id-col '' to use none"
        )


def _store(
    job: Job, rows: list[tuple[Any, ...]], in_file_order: Iterator[int], spill: scratch.SpillFile
) -> None:
    events, places, undated, now = [], [], set(), clock.now()
    for file, line, event_id, user, item, kind, time, value, request, context, order, _ in rows:
        if time == NO_TIME:
            time = next(in_file_order)
            undated.add(event_id)
        context = EMPTY if context == NO_CONTEXT else spill.get(context)
        event = Event(event_id, user, item, kind, time, value, request, context, order)
        try:
            validation.check_event(event, now)
        except InvalidInput as error:
            job.reject((file, line), error)
        else:
            events.append(event)
            places.append((file, line))
    job.write(RecordEvents(events, undated), places)
