"""One worker's parts, put together, and their background work."""

import asyncio
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, suppress
from functools import partial
from itertools import islice
from typing import Self

from thawline import analytics, experiments
from thawline.config import Config
from thawline.domain import clock, memory
from thawline.domain.errors import ThawlineError
from thawline.domain.records import Event
from thawline.domain.shared_state import SharedWorkerState
from thawline.pipeline import Engine
from thawline.service import metrics
from thawline.service.config_file import ConfigFile
from thawline.service.exposures import ExposureLog
from thawline.service.loader import Loader
from thawline.service.periodic import repeat
from thawline.service.prefetcher import Prefetcher
from thawline.service.recommender import Recommender
from thawline.service.reloader import EngineReloader
from thawline.service.writer import Writer
from thawline.store import ModelStore, Store, user_events

_INDEXED_A_ROUND = 500  # after which the engine may have been swapped

_RollUp = Callable[[Config, Store, int], bool | None]
"""Returns False if it had to leave work to the supervisor."""


class Service:
    """What gRPC and the console call. Enter it with `async with`.

    Deadlines are by `time.monotonic`.
    """

    def __init__(
        self,
        config: Config,
        *,
        shared: SharedWorkerState | None = None,
        worker: int = 0,
        file: ConfigFile | None = None,
        catch_up: float = math.inf,
    ) -> None:
        """It serves after `catch_up` seconds of learning from the log, and learns the rest then."""
        self.store = Store.open(config.storage)
        self.models = ModelStore(config.storage, self.store)
        self.shared = shared or SharedWorkerState()
        # Threads of their own, so that requests never queue behind a report or a model load.
        self._threads = ThreadPoolExecutor(5, "store")
        self._exposures = ExposureLog(self.store)
        self.reloader = EngineReloader(Loader(self.store, self.models, self._threads), file, worker)
        self._prefetcher = Prefetcher(self.reloader, self.store, self._threads)
        self.recommender = Recommender(
            self.reloader, self.shared, self._exposures, self._prefetcher
        )
        self.writer = Writer(
            self.store,
            self._threads,
            self.reloader,
            acknowledge=lambda position: self.shared.acknowledged.__setitem__(worker, position),
            before_merge=self.flush,
            touched=partial(self._prefetcher.users_touched, self.recommender.user),
            upserted=self._prefetcher.users_upserted,
        )
        self._start = config, catch_up
        self._tasks: list[asyncio.Task[None]] = []
        self._rolling_up: dict[_RollUp, asyncio.Task[bool]] = {}

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as on_failure:
            on_failure.callback(self.store.close)
            await self.reloader.start(*self._start)
            on_failure.pop_all()
        self._tasks = [
            asyncio.create_task(repeat(0.05, self._tail)),
            asyncio.create_task(repeat(0.05, self._index)),
            asyncio.create_task(repeat(0.5, self.flush)),
            asyncio.create_task(repeat(0.5, lambda: self._exposures.share(self.engine))),
            asyncio.create_task(repeat(5.0, self._count_served)),
            asyncio.create_task(repeat(0.5, self.reloader.refresh)),
            asyncio.create_task(repeat(0.5, self.reloader.snapshot)),
            asyncio.create_task(repeat(30.0, partial(asyncio.to_thread, memory.trim))),
        ]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._prefetcher.close()
        for task in (*self._tasks, *self._rolling_up.values()):
            task.cancel()
        with suppress(ThawlineError):
            await self.flush()
            await self._count_served()
        self.engine.close()
        self._threads.shutdown()
        self.store.close()

    @property
    def engine(self) -> Engine:
        return self.reloader.tailer.engine

    @property
    def config(self) -> Config:
        return self.engine.config

    @property
    def problems(self) -> list[str]:
        return [*self.reloader.problems, *self.engine.problems]

    async def user_events(
        self, user_id: str, types: Sequence[str], count: int, page_token: str
    ) -> tuple[list[Event], str]:
        """A page of them, newest first, and the next page's token."""
        return await asyncio.get_running_loop().run_in_executor(
            self._threads, user_events.page, self.store, user_id, types, count, page_token
        )

    async def flush(self) -> None:
        """Write this worker's exposures."""
        await self._exposures.flush()

    async def roll_up_experiments(self, patience: float) -> bool:
        return await self._roll_up_within(patience, experiments.roll_up)

    async def roll_up_traffic(self, patience: float) -> bool:
        return await self._roll_up_within(patience, analytics.catch_up)

    async def _roll_up_within(self, patience: float, job: _RollUp) -> bool:
        """Whether that was done in time. It needs a write lock, and so only one call waits."""
        if job not in self._rolling_up or self._rolling_up[job].done():
            self._rolling_up[job] = asyncio.create_task(self._roll_up(job))
        done, _ = await asyncio.wait([self._rolling_up[job]], timeout=patience)
        return any(task.result() for task in done)

    async def _roll_up(self, job: _RollUp) -> bool:
        with suppress(ThawlineError):
            await self.flush()
            return await asyncio.to_thread(job, self.config, self.store, clock.now()) is not False
        return False

    async def _tail(self) -> None:
        with suppress(ThawlineError):  # the tailer has logged it
            await self.reloader.tailer.step()
            while (tailer := self.reloader.tailer).can_advance:
                metrics.LAG.set(tailer.lag)
                await tailer.step()
            metrics.LAG.set(tailer.lag)

    async def _index(self) -> None:
        while pending := self.engine.catalogue.content.pending:
            await self.reloader.tailer.index(list(islice(pending, _INDEXED_A_ROUND)))
            await asyncio.sleep(0)

    async def _count_served(self) -> None:
        if counts := await self._exposures.take_counts(self.engine):
            await self.writer.count_served(counts)
