"""One serving process."""

import asyncio
import signal
import time
from collections.abc import Callable
from contextlib import AsyncExitStack

import uvloop
from threadpoolctl import threadpool_limits

from thawline.domain import memory
from thawline.rpc.handlers import Handlers
from thawline.rpc.server import listening
from thawline.runtime.launch import Launch
from thawline.runtime.metrics_folder import MetricsWriter
from thawline.runtime.web import serving
from thawline.service import Service
from thawline.service.config_file import ConfigFile

_CATCH_UP = 5.0
_HEARTBEAT = 0.25


def work(launch: Launch, worker: int, metrics: MetricsWriter, ready: Callable[[], None]) -> None:
    threadpool_limits(1, "blas")  # workers scale by process, and BLAS threads spin
    memory.collect_in_short_pauses()
    uvloop.run(_serve(launch, worker, metrics, ready))


async def _serve(
    launch: Launch, worker: int, metrics: MetricsWriter, ready: Callable[[], None]
) -> None:
    file = ConfigFile(launch.config_path, launch.accepted_config)
    service = Service(
        file.accepted(), shared=launch.shared, worker=worker, file=file, catch_up=_CATCH_UP
    )
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(service)
        handlers = Handlers(service, launch.settings)
        http = await stack.enter_async_context(serving(service, handlers, launch.settings))
        await stack.enter_async_context(listening(handlers, launch.settings))
        stack.callback(http.begin_stop)  # so that both ports drain at once
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        ready()
        while not stopping.is_set():
            launch.shared.heartbeats[worker] = time.monotonic()
            metrics.follow()
            await asyncio.sleep(_HEARTBEAT)
