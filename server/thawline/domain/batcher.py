"""Dynamic batching: jobs that arrive together, or while a batch runs, form the next batch."""

import asyncio
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from typing import Generic, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_RETRY_LINGER_EVERY = 8
_MAX_LINGERS = 10  # so that a steady stream of jobs still moves


class Batcher(Generic[Job, Result]):
    def __init__(
        self,
        run: Callable[[list[Job]], Awaitable[Sequence[Result | Exception]]],
        *,
        capacity: float = math.inf,
        linger: int = 0,
    ) -> None:
        """`run` gives each job a result or an error. A batch's costs go up to `capacity`.

        It starts once `linger` turns of the event loop have brought no new job. No timer is
        involved, and while jobs come alone, few of them linger.
        """
        self._run = run
        self._capacity = capacity
        self._linger = linger
        self._waiting: deque[tuple[Job, float, asyncio.Future[Result]]] = deque()
        self._cost = 0.0
        self._lone_batches = 0
        self._task: asyncio.Task[None] | None = None

    def submit(self, job: Job, cost: float = 1) -> asyncio.Future[Result]:
        # Asking for the running loop is a system call before Python 3.12.
        loop = self._task.get_loop() if self._task else asyncio.get_running_loop()
        future: asyncio.Future[Result] = loop.create_future()
        while self._waiting and self._waiting[0][2].done():  # given up on, behind a stuck batch
            self._cost -= self._waiting.popleft()[1]
        self._waiting.append((job, cost, future))
        self._cost += cost
        if self._task is None:
            self._task = loop.create_task(self._drain(), context=Context())
        return future

    async def _drain(self) -> None:
        try:
            while self._waiting:
                if self._lone_batches % _RETRY_LINGER_EVERY == 0:
                    await self._wait_for_more()
                jobs, futures, cost = self._take()
                self._lone_batches = self._lone_batches + 1 if cost <= 1 else 0
                if jobs:
                    await self._settle(jobs, futures)
        finally:
            self._task = None

    async def _wait_for_more(self) -> None:
        quiet = 0
        for _ in range(_MAX_LINGERS * self._linger):
            size = len(self._waiting)
            await asyncio.sleep(0)
            quiet = 0 if len(self._waiting) > size else quiet + 1
            if quiet == self._linger or self._cost >= self._capacity:
                break

    def _take(self) -> tuple[list[Job], list[asyncio.Future[Result]], float]:
        jobs, futures, total = [], [], 0.0
        while self._waiting and total < self._capacity:
            job, cost, future = self._waiting.popleft()
            self._cost -= cost
            if not future.done():
                jobs.append(job)
                futures.append(future)
                total += cost
        return jobs, futures, total

    async def _settle(self, jobs: list[Job], futures: list[asyncio.Future[Result]]) -> None:
        try:
            for future, result in zip(futures, await self._run(jobs), strict=True):
                if future.done():
                    continue
                if isinstance(result, Exception):
                    future.set_exception(result)
                else:
                    future.set_result(result)
        except Exception as error:
            for future in futures:
                if not future.done():
                    future.set_exception(error)
        except asyncio.CancelledError:
            for future in futures:
                future.cancel()
            if self._task and self._task.cancelling():  # else it came from inside the batch
                raise
