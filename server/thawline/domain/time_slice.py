"""Cooperative multitasking for long work on the event loop."""

import asyncio
from time import perf_counter

_WORK = 0.002
# A real sleep, since the store's threads need the GIL after each statement, and a call needs
# several turns of the loop.
_PAUSE = 0.001


async def pause() -> None:
    await asyncio.sleep(_PAUSE)


class TimeSlice:
    def __init__(self) -> None:
        self._end = perf_counter() + _WORK

    @property
    def is_over(self) -> bool:
        return perf_counter() > self._end

    async def pause(self) -> None:
        """Let other calls run, and then start the next slice."""
        await pause()
        self._end = perf_counter() + _WORK
