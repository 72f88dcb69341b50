"""Admission control: says when a worker has more calls than it should take."""

import asyncio
import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import grpc

_PROBE_EVERY = 0.25
_LONGEST_QUEUE = 5.0
_LONGEST_EMPTYING = 3.0
_OVERTAKERS = 100
"""Calls that may get in while a probe travels, even with no queue."""
_NEVER_CLOSE = [("grpc.client_idle_timeout_ms", 2**31 - 1)]


class AdmissionControl:
    """Calls pile up in two places: in progress, and in gRPC's own queue while the CPU is busy.

    That queue cannot be seen, and gRPC cancels what overflows it. So the worker sends a call of
    its own through it now and then: whatever comes out before that call was queued.
    """

    def __init__(self, max_calls: int) -> None:
        self._max_calls = max_calls
        self.free = max_calls
        """Room for calls in progress."""
        self.turns = math.inf
        """How many more of the queued calls are served."""
        self.taken = False
        self.refusal = (
            grpc.StatusCode.RESOURCE_EXHAUSTED,
            "too many calls are waiting; retry shortly",
        )

    @asynccontextmanager
    async def started(self, server: grpc.aio.Server, address: str) -> AsyncIterator[None]:
        """Starts the server, with a connection to it that nobody else can have."""
        await server.start()
        channel = grpc.aio.insecure_channel(address, _NEVER_CLOSE)
        await channel.channel_ready()
        watching = asyncio.create_task(self._watch(channel))
        try:
            yield
        finally:
            watching.cancel()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._empty(channel), _LONGEST_EMPTYING)
            await channel.close()

    async def _empty(self, channel: grpc.aio.Channel) -> None:
        """Stopping would cancel queued calls, so serve those, and then turn newcomers away."""
        await _overflows(channel)
        self.refusal = grpc.StatusCode.UNAVAILABLE, "the server is stopping"
        self.turns = -1
        while self.turns < 0:
            self.turns = 0
            await _overflows(channel)

    async def _watch(self, channel: grpc.aio.Channel) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await asyncio.sleep(_PROBE_EVERY)
            if self.taken:
                self.turns = self._max_calls + _OVERTAKERS
                timer = loop.call_later(_LONGEST_QUEUE, self._hurry)
                while await _overflows(channel):
                    self.turns = 0
                timer.cancel()
                self.turns, self.taken = math.inf, False

    def _hurry(self) -> None:
        """A few are still served, since one pause of the worker is no overload."""
        self.turns = min(self.turns, _OVERTAKERS)


async def _overflows(channel: grpc.aio.Channel) -> bool:
    # An unknown method queues with our calls. Health has a queue of its own.
    probe: grpc.aio.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/no.Such/Method")
    try:
        await probe(b"")
    except grpc.aio.AioRpcError as error:
        return error.code() is grpc.StatusCode.CANCELLED
    return False
