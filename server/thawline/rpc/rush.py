"""While a worker has a core to itself and keeps it busy, its other threads wait their turn.

Linux lets a thread that wakes interrupt the event loop, and gRPC's do so several times a call.
That is what keeps latency low on a shared or quiet core, and is only waste on a full one.
"""

import asyncio
import operator
import os
import sys
import threading
import time
from contextlib import suppress

import psutil

_LOOK_EVERY = 0.25
_FULL, _MOSTLY_OURS = 0.95, 0.6
"""Shares of the time: the worker's, and its event loop's, which a model that loads would lower."""


class Rush:
    def __init__(self) -> None:
        self._on = False

    async def watch(self) -> None:
        try:
            while sys.platform == "linux":
                before = _clocks()
                await asyncio.sleep(_LOOK_EVERY)
                passed, worker, loop = map(operator.sub, _clocks(), before)
                self._switch(worker > _FULL * passed and loop > _MOSTLY_OURS * passed)
        finally:
            self._switch(False)

    def make_way(self) -> None:
        """Give the other threads their turn, while the event loop only waits for them."""
        if self._on:
            os.sched_yield()

    def _switch(self, on: bool) -> None:
        if on != self._on:
            self._on = on
            _let_threads_interrupt(not on)


def _clocks() -> tuple[float, float, float]:
    return time.monotonic(), time.process_time(), time.thread_time()


def _let_threads_interrupt(allowed: bool) -> None:
    old, new = (os.SCHED_BATCH, os.SCHED_OTHER) if allowed else (os.SCHED_OTHER, os.SCHED_BATCH)
    own = threading.get_native_id()
    for thread in psutil.Process().threads():
        with suppress(OSError):  # it has ended, or a sandbox forbids this
            if thread.id != own and os.sched_getscheduler(thread.id) == old:
                os.sched_setscheduler(thread.id, new, os.sched_param(0))
