"""What `Plugin.fit` learns from."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.sparse import csc_array

from thawline.domain.event_types import action, normalised, spellings
from thawline.domain.log import Served
from thawline.domain.model import State
from thawline.domain.records import Attribute
from thawline.plugin.arrays import Flags, Floats, Ints, compiled, read_only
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
        return len(vars(self)["_taken_from"][1] if "_taken_from" in vars(self) else self.items)

    def take(self, rows: Ints | Flags | slice) -> "Events":
        """Some of the events. A column is copied only when it is first read."""
        whole, own = vars(self).get("_taken_from", (self, None))
        if isinstance(rows, slice) and own is None:
            return replace(self, **{name: getattr(self, name)[rows] for name in _COLUMNS})
        taken = object.__new__(Events)
        vars(taken).update({name: getattr(self, name) for name in _LABELS})
        vars(taken)["_taken_from"] = whole, _numbers(rows, len(self)) if own is None else own[rows]
        return taken

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in _COLUMNS:
                return object.__getattribute__(self, name)
            whole, rows = self._taken_from
            return vars(self).setdefault(name, getattr(whole, name)[rows])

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
        return judge(self._pairs, np.array(self.weights), np.array(self.ratings), self.actions)[0]

    @cached_property
    def is_first(self) -> Flags:
        """Which events are their user's first on their item."""
        return read_only(_firsts(*self.by_user, read_only(np.ascontiguousarray(self.items))))

    @property
    def _pairs(self) -> Ints:
        return self.users * (int(self.items.max(initial=0)) + 1) + self.items

    @cached_property
    def by_user(self) -> tuple[Ints, Ints]:
        """`(rows, starts)`: user `u`'s events, oldest first, are `rows[starts[u]:starts[u+1]]`."""
        return _grouped(self.users, len(self.user_ids))


_COLUMNS = {column.name for column in fields(Events) if column.type in (Ints, Floats, Flags)}
_LABELS = {column.name for column in fields(Events)} - _COLUMNS


def _grouped(keys: Ints, size: int) -> tuple[Ints, Ints]:
    """A counting sort, which SciPy does as it builds a CSR matrix."""
    cells = np.ones(len(keys), np.bool_), keys, np.arange(len(keys) + 1)
    matrix = csc_array(cells, shape=(max(size, keys.max(initial=-1) + 1), len(keys))).tocsr()
    return matrix.indices.astype(np.int64, copy=False), matrix.indptr.astype(np.int64, copy=False)


@compiled
def _firsts(rows: Ints, starts: Ints, items: Ints) -> Flags:
    first = np.empty(len(rows), np.bool_)
    last_user = np.full(items.max() + 1 if len(items) else 0, -1)
    for user in range(len(starts) - 1):
        for row in rows[starts[user] : starts[user + 1]]:
            first[row], last_user[items[row]] = last_user[items[row]] != user, user
    return first


def _numbers(rows: Any, size: int) -> Ints:
    rows = np.array(rows)
    if rows.dtype != np.bool_:
        return np.asarray(rows, np.int64)
    if len(rows) != size:
        raise IndexError(f"a mask of {len(rows)} does not fit {size} events")
    return np.flatnonzero(rows)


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
    """The log, or a sample of a long one, impressions included. Most want `events.liked`."""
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
    overdue: bool = False
    """The training is out of time: do the least that gives a usable state."""
    user_share: float = 1.0
    """Of the users, the share whose events these are. `served` counts everyone's lists."""
    erased_users: Container[str] = ()
    """Ids that were ever erased, to leave out of data that comes from elsewhere."""
