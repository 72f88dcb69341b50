"""The operations that change the log. Their records have passed validation."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, fields, replace

from thawline.domain.log import Served
from thawline.domain.notes import ItemNotes
from thawline.domain.records import Event, ItemPatch, UserPatch


@dataclass(frozen=True, slots=True)
class RecordEvents:
    events: Sequence[Event]
    undated: Collection[str] = ()
    """Ids of events from a file without times, which may be older than any erasure."""


@dataclass(frozen=True, slots=True)
class DeleteEvent:
    user_id: str
    event_id: str


@dataclass(frozen=True, slots=True)
class UpsertItems:
    items: Sequence[ItemPatch]


@dataclass(frozen=True, slots=True)
class DeleteItems:
    item_ids: Sequence[str]


@dataclass(frozen=True, slots=True)
class SetNotes:
    items: Sequence[ItemNotes]


@dataclass(frozen=True, slots=True)
class UpsertUsers:
    users: Sequence[UserPatch]


@dataclass(frozen=True, slots=True)
class MergeUsers:
    anonymous_id: str
    user_id: str
    most_events: int | None = None
    """Only so many events are moved. If more are left, the write must be repeated."""


@dataclass(frozen=True, slots=True)
class DeleteUser:
    user_id: str
    most_events: int | None = None
    """Only so many events are erased. If more are left, the write must be repeated."""


@dataclass(frozen=True, slots=True)
class CountServed:
    counts: Sequence[Served]


Bulk = RecordEvents | UpsertItems | DeleteItems | SetNotes | UpsertUsers
Write = Bulk | DeleteEvent | MergeUsers | DeleteUser | CountServed

RECORDS_A_COMMIT = {
    RecordEvents: 1_000,
    UpsertItems: 200,
    DeleteItems: 500,
    SetNotes: 200,
    UpsertUsers: 200,
}
"""Other writes wait for the commit in progress, so each takes a few tens of milliseconds."""


def split(write: Bulk, size: int) -> Iterator[tuple[int, Bulk]]:
    """Parts of up to `size` records, each with the index of its first."""
    name = fields(write)[0].name
    records = getattr(write, name)
    for first in range(0, len(records), size):
        yield first, replace(write, **{name: records[first : first + size]})


@dataclass(frozen=True, slots=True)
class WriteResult:
    """How many of one write's records were accepted, duplicates or rejected."""

    position: int
    """The log's head after the commit."""
    accepted: int = 0
    duplicates: int = 0
    rejected: Sequence[tuple[int, str]] = ()
    """(index in the write, reason)."""

    @property
    def is_unfinished(self) -> bool:
        """For a merge or an erasure that reached its `most_events`."""
        return not (self.accepted or self.duplicates or self.rejected)
