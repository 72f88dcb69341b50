"""What is known at one position of the log."""

from collections.abc import Mapping

from thawline.config.events import EventSettings
from thawline.domain.event_types import standard_type
from thawline.domain.log import Entries
from thawline.domain.records import IMPRESSION
from thawline.plugin import Changes, Signal
from thawline.state.catalogue import Catalogue
from thawline.state.users import User, UserCache, step


class ServingState:
    def __init__(self, catalogue: Catalogue, settings: EventSettings, cache_bytes: float) -> None:
        self.catalogue = catalogue
        self.users = UserCache(cache_bytes)
        self.position = 0
        self.clock = 0
        """The newest event time that two users have reached, so that no one user moves it."""
        self._newest = 0, ""
        self._settings = settings

    def apply(self, entries: Entries, users: Mapping[str, User]) -> Changes:
        """The only mutation: the live tail, a restart and a replay all come through here.

        `users` holds each event's user, as they stood before these entries.
        """
        if entries.items:
            self.catalogue.update(entries.items)
        items = {item.number for item in entries.items}
        touched = dict(users)
        signals = []
        for (
            position,
            user_id,
            item,
            kind,
            time,
            value,
            request_id,
            context,
            order,
        ) in entries.events:
            user = touched[user_id]
            if standard_type(kind) == IMPRESSION:
                kind = IMPRESSION
            taken = step(self._settings, item, time, kind, value)
            happened = position, user_id, item, kind, time, taken[2], value, request_id, context
            signals.append(Signal(*happened, user.profile, user.history, order))
            if kind != IMPRESSION:
                touched[user_id] = User(*user[:-1], user.history.add(taken))
            if self.catalogue.date_by_event(item, time, self.clock):
                items.add(item)
            if user.user_id != self._newest[1]:
                self.clock = max(self.clock, min(time, self._newest[0]))
            self._newest = max(self._newest, (time, user.user_id))
        for user_id, user in touched.items():
            self.users.put(user_id, user)
        for stored in entries.profiles:
            self.users.update_profile(stored)
        for user_id in entries.changed_users:
            self.users.forget(user_id)
        self.position = entries.position
        return Changes(signals, sorted(items), entries.served, entries.erased_users)
