"""Commits that leave a running server its turn."""

from collections.abc import Iterator

from thawline.domain.writes import RECORDS_A_COMMIT, Bulk, WriteResult, split
from thawline.store import Store


def commit(store: Store, write: Bulk) -> Iterator[tuple[int, WriteResult]]:
    """Gives each commit's outcome, with the index of its first record."""
    # Large commits rewrite less of an index, so they are used where nobody can be waiting.
    if not store.database.is_shared():
        yield 0, store.write([write])[0]
        return
    for first, part in split(write, RECORDS_A_COMMIT[type(write)]):
        yield first, store.write([part])[0]
        store.database.checkpoint()  # a few pages now, rather than many while a live write waits
