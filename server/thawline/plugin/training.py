"""What `Plugin.fit` learns from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thawline.domain.event_types import action, normalised, spellings
from thawline.domain.log import Served
from thawline.domain.model import State
from thawline.domain.records import Attribute
from thawline.plugin.arrays import Flags, Floats, Ints
from thawline.plugin.history import judge
from thawline.plugin.query import Query


@dataclass(frozen=True)
class Events:
    """Events as aligned columns, in time order."""

    users: Ints
    """Indices into `user_ids`, which hold for this fit only."""
    items: Ints
    times: Ints
    weights: Floats
    """Above 0 for interest, 0 for an impression or an undoing, below 0 for a refusal."""
    ratings: Floats
    """NaN unless the event is a rating."""
    types: Ints
    """Indices into `type_names`."""
    contexts: Ints
    """Indices into `context_values`."""
    user_ids: Sequence[str]
    type_names: Sequence[str]
    context_values: Sequence[Mapping[str, str]]
    requests: Ints
    """Indices into `request_ids`, and 0 where an event has none."""
    orders: Ints
    """A number for each `order_id`, and 0 where there is none. It holds for this fit only."""
    values: Floats
    """Each event's `value`, such as what was paid, or NaN."""
    request_ids: Sequence[str]

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Ints | Flags | slice) -> "Events":
        columns = {name: value for name, value in vars(self).items() if name in _COLUMNS}
        return replace(self, **{name: column[rows] for name, column in columns.items()})

    def of_type(self, *names: str) -> Flags:
        """Which events have one of these types. A standard type covers its synonyms."""
        wanted = spellings(*names)
        return np.array([normalised(name) in wanted for name in self.type_names], bool)[self.types]

    @property
    def credited(self) -> Flags:
        """Which events carry a `request_id`."""
        return self.requests > 0

    @property
    def actions(self) -> Floats:
        """Above 0 for an interaction, as in a history's `Step`."""
        return np.array([action(name) for name in self.type_names], np.float64)[self.types]

    @cached_property
    def liked(self) -> "Events":
        """The signs of interest, by the rule of `History`. Only these are training targets."""
        liked = self.is_liked
        return self if liked.all() else self.take(liked)

    @property
    def is_liked(self) -> Flags:
        keys = self.users * (int(self.items.max(initial=0)) + 1) + self.items
        return judge(keys, np.array(self.weights), np.array(self.ratings), self.actions)[0]

    @cached_property
    def by_user(self) -> tuple[Ints, Ints]:
        """`(rows, starts)`: user `u`'s events, oldest first, are `rows[starts[u]:starts[u+1]]`."""
        counts = np.bincount(self.users, minlength=len(self.user_ids))
        return np.argsort(self.users, kind="stable"), np.concatenate(([0], counts.cumsum()))


_COLUMNS = {column.name for column in fields(Events) if column.type in (Ints, Floats, Flags)}


class Example(NamedTuple):
    """A replayed request, and the item that the user then chose."""

    query: Query
    """With the `table` that the strategy's sources, fitted on earlier events, gave at the time."""
    item: int
    later: Events | None = None
    """The user's signs of interest from that request on."""


@dataclass(frozen=True)
class TrainingData:
    events: Events
    """The whole log, impressions and dislikes included. Most models want `events.liked`."""
    seconds: float
    """The time budget. A fit that runs far past it is stopped."""
    seed: int = 0
    previous: State | None = None
    """This plugin's last state under the same options, to start from."""
    profiles: Mapping[str, Mapping[str, Attribute]] = field(default_factory=dict)
    catching_up: bool = False
    """`previous` is of the same log's earlier part, and parents learnt from it: keep its scale."""
    served: Sequence[Served] = ()
    examples: Sequence[Example] = ()
    """For a strategy with `sources`: requests of the users that its routes serve."""
    picks: Sequence[Example] = ()
    """The same for made-up newcomers, who give five of a held-out user's likes at one time."""
    before_examples: Events | None = None
    """What the sources had been fitted on when they answered the examples."""
