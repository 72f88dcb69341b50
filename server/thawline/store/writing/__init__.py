"""Applies writes to the log, inside one transaction."""

from collections.abc import Sequence
from itertools import groupby

from thawline.domain import writes as ops
from thawline.store import rows, schema
from thawline.store.writing import events, items, users
from thawline.store.writing.commit import Commit, WriteCounts


def apply(commit: Commit, writes: Sequence[ops.Write]) -> list[ops.WriteResult]:
    results: list[WriteCounts] = []
    # Neighbouring batches of events share their statements.
    for _, neighbours in groupby(writes, type):
        batches = []
        for write in neighbours:
            if isinstance(write, ops.RecordEvents):
                batches.append(write)
            else:
                results.append(_apply(commit, write))
        if batches:
            results += events.record(commit, batches)
    commit.finish()
    return [
        ops.WriteResult(commit.head, counts.accepted, counts.duplicates, tuple(counts.rejected))
        for counts in results
    ]


def _apply(commit: Commit, write: ops.Write) -> WriteCounts:
    match write:
        case ops.DeleteEvent(user_id, event_id):
            return events.delete(commit, user_id, event_id)
        case ops.UpsertItems(patches):
            return items.upsert(commit, patches)
        case ops.DeleteItems(item_ids):
            return items.delete(commit, item_ids)
        case ops.SetNotes(read):
            return items.set_notes(commit, read)
        case ops.UpsertUsers(patches):
            return users.upsert(commit, patches)
        case ops.MergeUsers(anonymous_id, user_id, most_events):
            return users.merge(commit, anonymous_id, user_id, most_events)
        case ops.DeleteUser(user_id, most_events):
            return users.erase(commit, user_id, most_events)
        case ops.CountServed(counts):
            new = [rows.from_served(served, commit.next_position()) for served in counts]
            commit.session.insert(schema.served, new)
            return WriteCounts(accepted=len(new))
    raise TypeError(f"not a write: {type(write).__name__}")
