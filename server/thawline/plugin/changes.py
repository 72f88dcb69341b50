"""What `Plugin.update` learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from thawline.domain.log import Served
from thawline.domain.records import Attribute
from thawline.plugin.history import History


class Signal(NamedTuple):
    """One event, with what was known about its user just before it was logged."""

    position: int
    user_id: str
    item: int
    type: str
    """As it was sent, except that every kind of mere display is an "impression"."""
    time: int
    """Microseconds since 1970. Events can arrive late, so this may go backwards."""
    weight: float
    """Above 0 for interest, 0 for an impression or an undoing, below 0 for a refusal."""
    value: float | None
    request_id: str
    context: Mapping[str, str]
    profile: Mapping[str, Attribute]
    history: History
    order_id: str = ""


@dataclass(frozen=True, slots=True)
class Changes:
    """A stretch of the log. The catalogue already shows its item changes."""

    events: Sequence[Signal] = ()
    items: Sequence[int] = ()
    """Items that were added, edited or deleted, or whose publish time moved."""
    served: Sequence[Served] = ()
    erased_users: Sequence[str] = ()
    """Users to forget, if the plugin keeps anything by user."""

    def __len__(self) -> int:
        return len(self.events) + len(self.items) + len(self.served) + len(self.erased_users)

    def __add__(self, later: "Changes") -> "Changes":
        return Changes(
            [*self.events, *later.events],
            sorted({*self.items, *later.items}),
            [*self.served, *later.served],
            [*self.erased_users, *later.erased_users],
        )
