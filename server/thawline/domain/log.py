"""What the log holds. Every change has a position, in one order that all readers see."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.domain.notes import Excerpt, Notes
from thawline.domain.records import EMPTY, Attribute

EVERYONE = ""
"""Among `Entries.changed_users`, once old events have been dropped. No user has this id."""


class Item(NamedTuple):
    """An item as it stands now."""

    number: int
    """Its index: dense from 0, and kept for good, through a deletion too."""
    item_id: str
    title: str = ""
    text: str = ""
    categories: tuple[str, ...] = ()
    attributes: Mapping[str, Attribute] = EMPTY
    hidden: bool = False
    publish_time: int | None = None
    expire_time: int | None = None
    embedding: bytes = b""
    """Little-endian float32."""
    image_uri: str = ""
    bare: bool = False
    """Known only from events."""
    deleted: bool = False
    added_time: int = 0
    first_event_time: int | None = None
    position: int = 0
    """Where it last changed. A new `first_event_time` counts only if its event came late."""
    notes: Notes | None = None
    """None until a language model has read it, and again once its `excerpt` changes."""

    @property
    def excerpt(self) -> Excerpt:
        return Excerpt.of(self.title, self.categories, self.text)

    @property
    def shown_from(self) -> int:
        """Its publish time, else its first event or when it was added, whichever is earlier."""
        if self.publish_time is not None:
            return self.publish_time
        first = self.first_event_time
        return self.added_time if first is None else min(first, self.added_time)


class LoggedEvent(NamedTuple):
    position: int
    user_id: str
    """After aliases."""
    item: int
    type: str
    time: int
    value: float | None = None
    request_id: str = ""
    context: Mapping[str, str] = EMPTY
    order_id: str = ""


class Served(NamedTuple):
    """How often one strategy showed each item since the last count, discounted by slot."""

    strategy: str
    time: int
    items: Sequence[int]
    views: Sequence[float]
    position: int = 0


class StoredUser(NamedTuple):
    user_id: str
    """After aliases."""
    unit: str
    """What experiments hash. A merge may hand it on, so that the user keeps their variants."""
    profile: Mapping[str, Attribute] = EMPTY
    interests: tuple[str, ...] = ()
    events: Sequence[tuple[int, int, str, float | None]] = ()
    """(item, time, type, value) by time and then position, without impressions."""


@dataclass(frozen=True, slots=True)
class Entries:
    """A stretch of the log, in position order."""

    position: int
    """Where the stretch ends."""
    head: int
    """Where the log ended when this was read. `items` run up to here, ahead of the rest."""
    items: Sequence[Item] = ()
    events: Sequence[LoggedEvent] = ()
    served: Sequence[Served] = ()
    changed_users: Sequence[str] = ()
    """Ids, aliases included, that were merged or erased, or that lost an event."""
    erased_users: Sequence[str] = ()
    profiles: Sequence[StoredUser] = ()
    """Users whose profile changed, as they stand at `head`, without events."""


class Participation(NamedTuple):
    """An experiment that a list counts for."""

    experiment: str
    variant: str
    enrols: bool
    """Whether its variants would have answered differently."""


class Exposure(NamedTuple):
    """One list that was served."""

    request_id: str
    time: int
    user_id: str
    items: NDArray[np.int64]
    """Item numbers in slot order."""
    placement: str
    route: str
    strategy: str
    model: str
    degraded: bool
    latency: float
    """Seconds."""
    interactions: int
    experiment: str = ""
    """Set where the variants would have answered differently, which enrols the user."""
    variant: str = ""
    """Set unless it was forced, or the list is to be kept out of the results."""
    sources: Sequence[str] = ()
    """Of each item. Only the totals need them, so a list that is read back has none."""
    participations: tuple[Participation, ...] = ()
    """Left empty, as by 0.1.0, the two fields above say all: see `participations_of`."""
    teams: str = ""
    """For each slot of an interleaved list, the index of the variant that put it there, or "-"."""


@lru_cache(maxsize=1024)
def participations_of(
    experiment: str, variant: str, listed: tuple[Participation, ...]
) -> tuple[Participation, ...]:
    """From a list's fields. The experiment of an old list that enrols nobody is left empty."""
    return listed or ((Participation(experiment, variant, bool(experiment)),) if variant else ())
