"""A TTL cache of LLM calls, finished or in flight."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from cachetools import TTLCache

_MAX_SHORTLISTS = 4  # for each description of a user: placements, filters and pages differ


class LlmAnswer(NamedTuple):
    picks: Sequence[int] = ()
    """Items, best first."""
    failure: str = ""
    """Why there are none."""


Call = asyncio.Future[LlmAnswer]


def picks_of(call: Call) -> Sequence[int]:
    return call.result().picks if call.done() and not call.cancelled() else ()


class AnswerCache:
    def __init__(self, size: int, seconds: float) -> None:
        self._by_prompt: TTLCache[bytes, list[tuple[frozenset[int], Call]]] = TTLCache(
            size, seconds
        )
        self._by_user: TTLCache[str, list[tuple[bytes, Call]]] = TTLCache(size, seconds)

    def find(self, user_key: bytes, shortlist: Sequence[int]) -> Call | None:
        """A pending or successful call with the same user description and a similar shortlist.

        Trending items trade places all the time, which is not worth a new call.
        """
        for offered, call in self._by_prompt.get(user_key, ()):
            alike = len(offered.intersection(shortlist)) >= 0.7 * len(shortlist)
            if alike and (not call.done() or picks_of(call)):
                return call
        return None

    def put(self, user_key: bytes, shortlist: Sequence[int], call: Call) -> None:
        # Adding in place lets the oldest answer's age decide when they all expire.
        calls = self._by_prompt.setdefault(user_key, [])
        calls[:] = [(frozenset(shortlist), call), *calls[: _MAX_SHORTLISTS - 1]]

    def track_user(self, user_id: str, user_key: bytes, call: Call) -> None:
        """Keep the user's latest good answer, and the calls that may yet replace it."""
        kept: list[tuple[bytes, Call]] = []
        for entry in self._by_user.get(user_id, ()):
            if picks_of(entry[1]):
                kept.clear()
            if entry[1] is not call and (picks_of(entry[1]) or not entry[1].done()):
                kept.append(entry)
        kept.append((user_key, call))
        self._by_user[user_id] = kept

    def latest(self, user_id: str) -> Sequence[int]:
        answers = (picks_of(call) for _, call in reversed(self._by_user.get(user_id, ())))
        return next(filter(None, answers), ())

    def forget(self, user_id: str) -> None:
        for user_key, call in self._by_user.pop(user_id, ()):
            self._by_prompt.pop(user_key, None)
            call.cancel()  # it may not have been sent yet
