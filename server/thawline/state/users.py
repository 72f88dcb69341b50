"""The users that a worker has in memory."""

import math
from collections import defaultdict
from collections.abc import Mapping
from itertools import count
from typing import NamedTuple

import numpy as np
from cachetools import LRUCache

from thawline.config.events import EventSettings
from thawline.domain.event_types import action
from thawline.domain.log import EVERYONE, StoredUser
from thawline.domain.records import EMPTY, Attribute
from thawline.plugin.history import NO_HISTORY, History, Step

_ENTRY_BYTES = 400


class User(NamedTuple):
    user_id: str
    unit: str
    profile: Mapping[str, Attribute] = EMPTY
    interests: tuple[str, ...] = ()
    history: History = NO_HISTORY

    @classmethod
    def unknown(cls, user_id: str) -> "User":
        return cls(user_id, user_id)

    @classmethod
    def of(cls, stored: StoredUser, settings: EventSettings) -> "User":
        if not stored.events:
            return cls.of_profile(stored, NO_HISTORY)
        items, times, kinds, values = zip(*stored.events, strict=True)
        # A history repeats few types and values, so each pair is weighed once.
        codes: dict[tuple[str, float | None], int] = defaultdict(count().__next__)
        coded = list(map(codes.__getitem__, zip(kinds, values, strict=True)))
        steps = np.array([step(settings, 0, 0, *pair) for pair in codes]).take(coded, axis=0)
        steps[:, 0], steps[:, 1] = items, times
        return cls.of_profile(stored, NO_HISTORY.extended(steps))

    @classmethod
    def of_profile(cls, stored: StoredUser, history: History) -> "User":
        return cls(stored.user_id, stored.unit, stored.profile, stored.interests, history)


def step(settings: EventSettings, item: int, time: int, kind: str, value: float | None) -> Step:
    weight = settings.weigh(kind, value)
    return item, time, weight, math.nan if value is None else value, action(kind)


class UserCache:
    """Bounded in bytes. An alias is held as the id that it stands for."""

    def __init__(self, size: float) -> None:
        self._entries: LRUCache[str, User | str] = LRUCache(size, _bytes)

    def get(self, user_id: str) -> User | None:
        entry = self._entries.get(user_id)
        if isinstance(entry, str):
            entry = self._entries.get(entry)
        return None if isinstance(entry, str) else entry

    def put(self, user_id: str, user: User) -> None:
        if user_id != user.user_id:
            self._entries[user_id] = user.user_id
        try:
            self._entries[user.user_id] = user
        except ValueError:  # larger than the whole cache
            self.forget(user.user_id)

    def update_profile(self, stored: StoredUser) -> None:
        """The history stays, since a long one is slow to read again."""
        if isinstance(user := self._entries.get(stored.user_id), User):
            self.put(user.user_id, User.of_profile(stored, user.history))

    def forget(self, user_id: str) -> None:
        if user_id == EVERYONE:  # `clear` would evict them one by one
            self._entries = LRUCache(self._entries.maxsize, _bytes)
        self._entries.pop(user_id, None)


def _bytes(entry: User | str) -> int:
    if isinstance(entry, str):
        return _ENTRY_BYTES
    stated = len(repr((entry.profile, entry.interests))) if entry.profile or entry.interests else 0
    return _ENTRY_BYTES + 4 * stated + entry.history.size
