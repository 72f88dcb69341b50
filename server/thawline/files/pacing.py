"""Commits that leave a running server its turn."""

import os
import time
from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

from thawline.domain.writes import Outcome, RecordEvents, UpsertItems, UpsertUsers
from thawline.store import Store

Bulk = RecordEvents | UpsertItems | UpsertUsers

# A live write waits for the commit in progress, so each takes a few tens of milliseconds at most.
_RECORDS_A_COMMIT = {RecordEvents: 1_000, UpsertItems: 25, UpsertUsers: 200}
# It also waits until its worker has indexed the items before it in the log, which is slower than
# storing them. These are that time on an idle core, with a margin.
_SECONDS_AN_ITEM, _SECONDS_A_CHARACTER, _INDEXED_CHARACTERS = 1e-4, 1e-6, 1_500


def commit(store: Store, write: Bulk) -> Iterator[tuple[int, Outcome]]:
    """Gives each commit's outcome, with the index of its first record."""
    (name, records), first = _records(write), 0
    while first < len(records):
        # Large commits rewrite less of an index, so they are used where nobody can be waiting.
        is_shared = store.database.is_shared()
        size = _RECORDS_A_COMMIT[type(write)] if is_shared else len(records)
        part = replace(write, **{name: records[first : first + size]})
        started = time.monotonic()
        (outcome,) = store.write([part])
        if is_shared:  # or a live write would wait for one long checkpoint
            store.checkpoint()
        yield first, outcome
        if is_shared:  # a few pages now, rather than many while a live write waits
            store.database.checkpoint()
        if is_shared and isinstance(part, UpsertItems):
            seconds = _indexing_seconds(part) * outcome.accepted / len(part.items)
            time.sleep(max(0, started + seconds - time.monotonic()))
        first += size


def _records(write: Bulk) -> tuple[str, Any]:
    name = fields(write)[0].name
    return name, getattr(write, name)


def _indexing_seconds(write: UpsertItems) -> float:
    characters = sum(min(len(item.text or ""), _INDEXED_CHARACTERS) for item in write.items)
    slowdown = max(1, os.getloadavg()[0] / (os.cpu_count() or 1))
    return slowdown * (_SECONDS_AN_ITEM * len(write.items) + _SECONDS_A_CHARACTER * characters)
