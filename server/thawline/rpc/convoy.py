"""Calls that are queued behind each other travel together.

Going back and forth between gRPC's code and ours empties the CPU's caches at every call. A convoy
does each step for all its calls in turn, and its writes share a commit. No timer is involved: it
sets off as soon as the event loop has turned a few times without a newcomer.
"""

import asyncio
from collections.abc import Callable

_LONGEST = 48
_QUIET_TURNS = 12
_LOOK_EVERY = 8
"""Where the last call found no company, only one in this many waits to see if that has changed."""


class Convoy:
    def __init__(self, make_way: Callable[[], None] = lambda: None) -> None:
        self._make_way = make_way
        self._waiting: list[asyncio.Future[None]] = []
        self._alone = 0

    def join(self) -> asyncio.Future[None] | None:
        """What to wait for, or None to go alone."""
        if self._alone:
            self._alone -= 1
            return None
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._look, loop, 1, _QUIET_TURNS)
        self._waiting.append(departure := loop.create_future())
        return departure

    def _look(self, loop: asyncio.AbstractEventLoop, known: int, turns: int) -> None:
        size = len(self._waiting)
        turns = _QUIET_TURNS if size > known else turns - 1
        if turns and size < _LONGEST:
            self._make_way()
            loop.call_soon(self._look, loop, size, turns)
            return
        for departure in self._waiting:
            if not departure.done():
                departure.set_result(None)
        self._waiting, self._alone = [], _LOOK_EVERY - 1 if size == 1 else 0
