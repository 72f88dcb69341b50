"""Rows that release 0.1.0 stored under another reading, and so under another id.

It knew fewer column names, and took a rating under `Book-Rating` for a click.
"""

from collections.abc import Iterator
from contextlib import suppress

from thawline.domain.errors import InvalidInput
from thawline.files import scratch
from thawline.files.event_rows import IDENTIFIED, STAGED, EventRows, Staged
from thawline.files.report import Ambiguous
from thawline.store import Store


def lines_stored_earlier(store: Store, rows: EventRows) -> set[int]:
    if not store.newest_event_time():
        return set()
    try:
        earlier = EventRows(rows.table, rows.options, synonyms=False)
    except InvalidInput:  # it refused the file
        return set()
    if earlier.reading == rows.reading:
        return set()
    lines: set[int] = set()
    with scratch.staged(STAGED, _parsed(earlier)) as db:
        query = f"SELECT event_id, line FROM ({IDENTIFIED})"
        for batch in scratch.fetch(db, query, scratch.ROW_BATCH):
            line_of: dict[str, int] = dict(batch)
            lines.update(line_of[event_id] for event_id in store.stored_event_ids(line_of))
    return lines


def _parsed(rows: EventRows) -> Iterator[Staged]:
    parse = rows.parser(0, lambda context: 0)
    for line, row in rows.table.rows():
        with suppress(InvalidInput, Ambiguous):
            yield parse(line, row)
