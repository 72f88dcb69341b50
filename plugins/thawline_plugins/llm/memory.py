"""Answers that the model gave, or is about to give."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import TTLCache

_SHORTLISTS = 4  # for each description of a user: placements, filters and pages differ


class Verdict(NamedTuple):
    picks: Sequence[int] = ()
    """Items, best first."""
    trouble: str = ""
    """Why there are none."""


Call = asyncio.Future[Verdict]


def picks_of(call: Call) -> Sequence[int]:
    return call.result().picks if call.done() and not call.cancelled() else ()


class Memory:
    def __init__(self, size: int, seconds: float) -> None:
        self._shared: TTLCache[bytes, list[tuple[frozenset[int], Call]]] = TTLCache(size, seconds)
        self._users: TTLCache[str, list[tuple[bytes, Call]]] = TTLCache(size, seconds)

    def find(self, about: bytes, shortlist: Sequence[int]) -> Call | None:
        """A call, running or answered, about an equal user and much the same shortlist.

        Trending items trade places all the time, which is not worth a new call.
        """
        for offered, call in self._shared.get(about, ()):
            alike = len(offered.intersection(shortlist)) >= 0.7 * len(shortlist)
            if alike and (not call.done() or picks_of(call)):
                return call
        return None

    def share(self, about: bytes, shortlist: Sequence[int], call: Call) -> None:
        # Adding in place lets the oldest answer's age decide when they all expire.
        calls = self._shared.setdefault(about, [])
        calls[:] = [(frozenset(shortlist), call), *calls[: _SHORTLISTS - 1]]

    def follow(self, user_id: str, about: bytes, call: Call) -> None:
        """Keep the user's latest good answer, and the calls that may yet replace it."""
        kept: list[tuple[bytes, Call]] = []
        for entry in self._users.get(user_id, ()):
            if picks_of(entry[1]):
                kept.clear()
            if entry[1] is not call and (picks_of(entry[1]) or not entry[1].done()):
                kept.append(entry)
        kept.append((about, call))
        self._users[user_id] = kept

    def latest(self, user_id: str) -> Sequence[int]:
        answers = (picks_of(call) for _, call in reversed(self._users.get(user_id, ())))
        return next(filter(None, answers), ())

    def forget(self, user_id: str) -> None:
        for about, call in self._users.pop(user_id, ()):
            self._shared.pop(about, None)
            call.cancel()  # it may not have been sent yet
