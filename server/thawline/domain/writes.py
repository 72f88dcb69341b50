"""The operations that change the log. Their records have passed validation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from thawline.domain.log import Served
from thawline.domain.records import Event, ItemPatch, UserPatch


@dataclass(frozen=True, slots=True)
class RecordEvents:
    events: Sequence[Event]
    undated: Collection[str] = ()
    """Ids of events from a file without times, which may be older than any erasure."""


@dataclass(frozen=True, slots=True)
class UpsertItems:
    items: Sequence[ItemPatch]


@dataclass(frozen=True, slots=True)
class DeleteItems:
    item_ids: Sequence[str]


@dataclass(frozen=True, slots=True)
class UpsertUsers:
    users: Sequence[UserPatch]


@dataclass(frozen=True, slots=True)
class MergeUsers:
    anonymous_id: str
    user_id: str


@dataclass(frozen=True, slots=True)
class DeleteUser:
    user_id: str


@dataclass(frozen=True, slots=True)
class CountServed:
    counts: Sequence[Served]


Write = (
    RecordEvents | UpsertItems | DeleteItems | UpsertUsers | MergeUsers | DeleteUser | CountServed
)


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one write's records."""

    position: int
    """The log's head after the commit."""
    accepted: int = 0
    duplicates: int = 0
    rejected: Sequence[tuple[int, str]] = ()
    """(index in the write, reason)."""
