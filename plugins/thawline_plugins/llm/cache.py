"""Calls to the model, finished or in flight, found by what they said about the user."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from cachetools import TTLCache

_MAX_SHORTLISTS = 4  # for each description of a user: placements, filters and pages differ
_MAX_KEYS = 50  # for each user


@dataclass(eq=False)
class Call:
    offered: frozenset[int]
    reason: str
    started: float
    task: asyncio.Future[None] | None = None
    picks: Sequence[int] | None = None
    """Best first. None until it has answered, and empty if nothing fits."""
    failure: str = ""


class CallCache:
    def __init__(self, size: int, seconds: float) -> None:
        self._calls: TTLCache[Hashable, list[Call]] = TTLCache(size, seconds)
        self._keys: TTLCache[str, list[Hashable]] = TTLCache(size, seconds)

    def get(self, key: Hashable) -> Sequence[Call]:
        """Newest first."""
        return self._calls.get(key, ())

    def put(self, key: Hashable, call: Call) -> None:
        # Adding in place lets the oldest answer's age decide when they all expire.
        calls = self._calls.setdefault(key, [])
        calls[:] = [call, *(each for each in calls if not each.failure)][:_MAX_SHORTLISTS]

    def track(self, user_id: str, key: Hashable) -> None:
        """Note that the key describes this user, for `forget`."""
        if user_id and key not in (keys := self._keys.get(user_id, [])):
            self._keys[user_id] = [key, *keys][:_MAX_KEYS]

    def forget(self, user_id: str) -> None:
        for key in self._keys.pop(user_id, ()):
            for call in self._calls.pop(key, ()):
                if call.task:
                    call.task.cancel()  # it may not have been sent yet
