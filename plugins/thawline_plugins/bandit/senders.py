"""Keeps one user's events from counting as many users'."""

from zlib import crc32

import numpy as np

from thawline.plugin import State

_SLOTS = 1 << 18
_QUORUM = 5


class Senders:
    """Holds hashes only. A kind of evidence is trusted once several users have sent it."""

    def __init__(self, kinds: int) -> None:
        self._pairs = np.zeros(_SLOTS, np.uint32)
        self._users: list[list[int]] = [[] for _ in range(kinds)]

    def add(self, kind: int, user_id: str) -> None:
        users = self._users[kind]
        if len(users) < _QUORUM and (key := crc32(user_id.encode())) not in users:
            users.append(key)

    def has_quorum(self, kind: int) -> bool:
        return len(self._users[kind]) == _QUORUM

    def is_first_view(self, user_id: str, item: int) -> bool:
        """A direct-mapped cache of (user, item) pairs, in which later pairs evict earlier ones."""
        key = crc32(f"{item} {user_id}".encode())
        is_first = self._pairs.item(key % _SLOTS) != key
        self._pairs[key % _SLOTS] = key
        return bool(is_first)

    def snapshot(self) -> State:
        return {"pairs": self._pairs[self._pairs > 0], "senders": [*map(list, self._users)]}

    def load(self, state: State) -> None:
        self._pairs[state["pairs"] % _SLOTS] = state["pairs"]
        self._users = [list(users) for users in state["senders"]]
