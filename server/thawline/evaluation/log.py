"""The whole log in memory, and the parts of it that a model may see."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from thawline.domain import dating
from thawline.domain.log import LoggedEvent, Served, StoredUser
from thawline.domain.records import IMPRESSION
from thawline.evaluation.items import NO_EVENT, Dates, PackedItems
from thawline.plugin import Events, Flags, Ints
from thawline.plugin.history import NO_HISTORY
from thawline.state import User


@dataclass(frozen=True)
class Log:
    events: Events
    positions: Ints
    """Each event's position in the store, which need not follow time."""
    items: PackedItems
    profiles: Mapping[str, StoredUser]
    served: Sequence[Served]
    position: int
    """What a model fitted on this has learnt up to. A replay numbers events by time, from 1."""
    user_share: float | None = None
    """Set if this is a sample of a longer log: the share of users who are in it."""
    erased_users: Container[str] = ()

    def __len__(self) -> int:
        return len(self.events)

    @property
    def interactions(self) -> Flags:
        return self.events.actions > 0

    def only(self, rows: Flags | slice) -> "Log":
        """The log as it would be with these events alone. Nothing leaks from the others."""
        events, dates = self.events.take(rows), self.items.dates
        firsts = np.full(len(self.items), NO_EVENT)
        end = events.times.max(initial=0)
        # Where all times are too early to be dates, they are an order, and date items in it.
        floor = dating.EARLIEST if end >= dating.EARLIEST else 0
        stored = np.where(dates.first_events == NO_EVENT, 0, dates.first_events)
        start = stored[stored > 0].min() if stored.any() else 0
        plausible = events.times >= np.maximum(stored, max(floor, start))[events.items]
        np.minimum.at(firsts, events.items[plausible], events.times[plausible])
        if self.user_share:  # an item's real first event may not be in the sample
            firsts = np.where((stored > 0) & (stored <= end), stored, firsts)
        added = dates.added if floor else np.minimum(dates.added, dating.EARLIEST - 1)
        items = replace(self.items, replayed=Dates(firsts, added))
        served = [count._replace(position=0) for count in self.served if count.time <= end]
        positions = self.positions[rows]
        return replace(
            self,
            events=events,
            items=items,
            served=served,
            positions=positions,
            position=len(events),
        )

    def timeless(self) -> "Log":
        """Every item is available throughout, as in published leave-one-out protocols."""
        start = int(self.events.times[0]) if len(self) else 0
        dates = self.items.dates._replace(added=np.full(len(self.items), start))
        return replace(self, items=replace(self.items, replayed=dates, is_timeless=True))

    def logged(self, rows: slice, after: int) -> list[LoggedEvent]:
        """These rows as the engine takes them, numbered on from `after`."""
        events = self.events
        columns = events.users, events.items, events.types, events.times, events.values
        labels = events.contexts, events.orders
        cells = zip(*(column[rows].tolist() for column in (*columns, *labels)), strict=True)
        return [
            LoggedEvent(
                at,
                events.user_ids[user],
                item,
                events.type_names[kind],
                time,
                None if value != value else value,
                context=events.context_values[context],
                order_id=str(order or ""),
            )
            for at, (user, item, kind, time, value, context, order) in enumerate(cells, after + 1)
        ]


class UsersAsOf:
    """Users as they stood after the first `end` events of a log."""

    def __init__(self, log: Log, end: int) -> None:
        self._log = log
        self._actions = log.events.actions
        self._remembered = ~log.events.of_type(IMPRESSION)
        self._remembered[end:] = False

    def __getitem__(self, user: int) -> User:
        events = self._log.events
        rows, starts = events.by_user
        rows = rows[starts[user] : starts[user + 1]]
        rows = rows[self._remembered[rows]]
        columns = events.items, events.times, events.weights, events.values, self._actions
        history = NO_HISTORY.extended(np.column_stack([column[rows] for column in columns]))
        user_id = events.user_ids[user]
        stored = self._log.profiles.get(user_id) or StoredUser(user_id, user_id)
        return User(user_id, stored.unit, stored.profile, stored.interests, history)
