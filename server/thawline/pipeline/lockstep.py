"""Requests that are answered together take each step in turn.

One strategy then runs for all of them while its code and data are in the CPU's caches.
"""

import asyncio
import types
from collections.abc import Coroutine, Generator
from contextvars import Context, ContextVar, copy_context
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_Walker = tuple[Context, Coroutine[Any, Any, Any], asyncio.Future[Any]]

_IN_STEP = ContextVar("in_step", default=False)


@types.coroutine
def give_way() -> Generator[None, None, None]:
    """Let the others catch up, if there are any."""
    if _IN_STEP.get():
        yield


class Lockstep:
    def __init__(self) -> None:
        self._walkers: list[_Walker] = []

    def run(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Future[_Result]:
        """Runs `work` with all that joins in this turn of the loop. It may only `give_way`."""
        loop = asyncio.get_running_loop()
        if not self._walkers:
            loop.call_soon(self._walk)
        (context := copy_context()).run(_IN_STEP.set, True)
        self._walkers.append((context, work, result := loop.create_future()))
        return result

    def _walk(self) -> None:
        walkers, self._walkers = self._walkers, []
        while walkers:
            walkers = [walker for walker in walkers if _step(*walker)]


def _step(context: Context, work: Coroutine[Any, Any, Any], result: asyncio.Future[Any]) -> bool:
    """Whether there are more steps."""
    if result.cancelled():
        work.close()
        return False
    try:
        context.run(work.send, None)
    except StopIteration as end:
        result.set_result(end.value)
    except Exception as error:
        result.set_exception(error)
    else:
        return True
    return False
