"""Admission control: sheds load when a worker has too many calls."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import grpc

from thawline.domain.errors import Overloaded, Unavailable

_PROBE_EVERY = 0.25
_MAX_QUEUE_SECONDS = 5.0
_DRAIN_SECONDS = 3.0
_PROBE_SLACK = 100
"""Calls that may get in while a probe travels, even with no queue."""
_TOO_MANY = "too many calls are waiting; retry shortly"
_NEVER_CLOSE = [("grpc.client_idle_timeout_ms", 2**31 - 1)]


class AdmissionControl:
    """Calls pile up in two places: in progress, and in gRPC's own queue while the CPU is busy.

    That queue cannot be seen, and gRPC cancels what overflows it. So the worker sends a probe
    call through it now and then. The calls that arrive before the probe are the queue's length.
    """

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self._free = max_calls
        """Room for calls in progress."""
        self._queue_allowance = math.inf
        """How many more of the queued calls are served."""
        self._had_calls = self._stopping = False

    def dequeue(self) -> None:
        """A call has come out of gRPC's queue. HTTP has none: it takes calls as they come."""
        self._queue_allowance -= 1
        if self._queue_allowance < 0:
            raise Unavailable("the server is stopping") if self._stopping else Overloaded(_TOO_MANY)
        self._had_calls = True

    def admit(self, weight: int) -> None:
        if self._free <= 0:
            raise Overloaded(_TOO_MANY)
        self._free -= weight

    def release(self, weight: int) -> None:
        self._free += weight

    @asynccontextmanager
    async def started(self, server: grpc.aio.Server, address: str) -> AsyncIterator[None]:
        """Starts the server, with a connection to it that nobody else can have."""
        await server.start()
        channel = grpc.aio.insecure_channel(address, _NEVER_CLOSE)
        await channel.channel_ready()
        probing = asyncio.create_task(self._probe_queue(channel))
        try:
            yield
        finally:
            probing.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drain(channel), _DRAIN_SECONDS)
            await channel.close()

    async def _drain(self, channel: grpc.aio.Channel) -> None:
        """Stopping would cancel queued calls, so serve those, and then refuse new ones."""
        await _overflows(channel)
        self._stopping = True
        self._queue_allowance = -1
        while self._queue_allowance < 0:
            self._queue_allowance = 0
            await _overflows(channel)

    async def _probe_queue(self, channel: grpc.aio.Channel) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            if self._had_calls:
                self._queue_allowance = self._max_calls + _PROBE_SLACK
                timer = loop.call_later(_MAX_QUEUE_SECONDS, self._shed_queue)
                while await _overflows(channel):
                    self._queue_allowance = 0
                timer.cancel()
                self._queue_allowance, self._had_calls = math.inf, False

    def _shed_queue(self) -> None:
        """A few are still served, since one pause of the worker is no overload."""
        self._queue_allowance = min(self._queue_allowance, _PROBE_SLACK)


async def _overflows(channel: grpc.aio.Channel) -> bool:
    # An unknown method queues with our calls. Health has a queue of its own.
    probe: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/no.Such/Method")
    try:
        await probe(b"")
    except grpc.aio.AioRpcError as error:
        return error.code() is grpc.StatusCode.CANCELLED
    return False
