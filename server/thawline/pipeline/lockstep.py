"""Requests that are answered together take each step in turn.

One strategy then runs for all of them while its code and data are in the CPU's caches.
"""

import asyncio
import time
import types
from collections.abc import Coroutine, Generator
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_ABREAST = 64  # each holds its scores until it is done, and other calls wait meanwhile
_IN_STEP = ContextVar("in_step", default=False)


@types.coroutine
def give_way() -> Generator[None, None, None]:
    """Let the others catch up, if there are any."""
    if _IN_STEP.get():
        yield


class Lockstep:
    def __init__(self) -> None:
        self._walkers: list[_Walker] = []

    def run(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Future[tuple[_Result, float]]:
        """Gives the result of `work`, and the seconds that its own steps took.

        It runs with all that joins in this turn of the loop, and must await only `give_way`.
        """
        loop = asyncio.get_running_loop()
        if not self._walkers:
            loop.call_soon(self._walk)
        self._walkers.append(_Walker(work, result := loop.create_future()))
        return result

    def _walk(self) -> None:
        walkers, self._walkers = self._walkers[:_ABREAST], self._walkers[_ABREAST:]
        if self._walkers:
            asyncio.get_running_loop().call_soon(self._walk)
        while walkers:
            walkers = [walker for walker in walkers if walker.step()]


class _Walker:
    def __init__(self, work: Coroutine[Any, Any, Any], result: asyncio.Future[Any]) -> None:
        self._work, self._result, self._seconds = work, result, 0.0
        self._context = copy_context()
        self._context.run(_IN_STEP.set, True)

    def step(self) -> bool:
        """Whether there are more steps."""
        if self._result.cancelled():
            self._work.close()
            return False
        started = time.perf_counter()
        try:
            self._context.run(self._work.send, None)
        except StopIteration as end:
            self._result.set_result((end.value, self._seconds + time.perf_counter() - started))
        except (Exception, asyncio.CancelledError) as error:
            self._result.set_exception(error)
        else:
            self._seconds += time.perf_counter() - started
            return True
        return False
