"""Served lists are written after the response, and shared between workers."""

import asyncio
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np

from thawline.domain import clock, priority
from thawline.domain.errors import Unavailable
from thawline.domain.log import Exposure, Served
from thawline.pipeline import Engine
from thawline.pipeline.fatigue import LATELY
from thawline.plugin import Ints
from thawline.service import metrics
from thawline.store import Store

_BUFFER = 100_000
_READ_AT_ONCE = 250  # a new worker has an hour of lists to read while it serves
_NICENESS = 5

_Result = TypeVar("_Result")


class ExposureLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = secrets.token_hex(4)
        self._buffer: deque[Exposure] = deque(maxlen=_BUFFER)
        self._thread = ThreadPoolExecutor(1, "exposures", priority.lower_thread, (_NICENESS,))
        self._flushing = asyncio.Lock()
        self._read_through = 0
        self._uncounted = _by_strategy()
        self._unwritten: deque[Exposure] = deque(maxlen=_BUFFER)
        self.add = self._buffer.append

    async def flush(self) -> None:
        # Shielded, or a write that fails after its caller has timed out would be lost.
        await asyncio.shield(self._flush())

    async def _flush(self) -> None:
        async with self._flushing:
            served = list(self._buffer)
            self._buffer.clear()
            _count_metrics(served)
            for exposure in served:
                self._uncounted[exposure.strategy].append(exposure.items)
            retry = bool(self._unwritten)
            served, self._unwritten = [*self._unwritten, *served], deque(maxlen=_BUFFER)
            try:
                if served:
                    await self._in_background(
                        self._store.exposures.append, served, self._writer, retry
                    )
            except Unavailable:
                self._unwritten += served
                raise

    async def take_counts(self, engine: Engine) -> list[Served]:
        lists, self._uncounted = self._uncounted, _by_strategy()
        if any(getattr(each.plugin, "counts_served", False) for each in engine.plugins.values()):
            return await self._in_background(_served_counts, lists, clock.now())
        return []

    async def share(self, engine: Engine) -> None:
        """Learn what other workers have shown, so that it is demoted here too."""
        read, since = self._store.exposures.recent, clock.now() - LATELY
        while True:
            self._read_through, theirs = await self._in_background(
                read, self._read_through, since, self._writer, _READ_AT_ONCE
            )
            for exposure in theirs:
                engine.recently_shown.add(exposure)
            if len(theirs) < _READ_AT_ONCE:
                return

    def _in_background(
        self, call: Callable[..., _Result], *arguments: Any
    ) -> asyncio.Future[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._thread, call, *arguments)


def _by_strategy() -> defaultdict[str, deque[Ints]]:
    return defaultdict(lambda: deque(maxlen=_BUFFER))


def _served_counts(lists: Mapping[str, Sequence[Ints]], now: int) -> list[Served]:
    """Summed views, on every route, since clicks cannot be told apart by route."""
    counts = []
    for name, shown in lists.items():
        sizes = np.fromiter(map(len, shown), np.int64)
        slots = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        items, rows = np.unique(np.concatenate(list(shown)), return_inverse=True)
        if len(items):
            views = np.bincount(rows, 1 / np.log2(slots + 2))  # lower slots are seen less
            counts.append(Served(name, now, items.tolist(), views.tolist()))
    return counts


def _count_metrics(served: Sequence[Exposure]) -> None:
    kinds = Counter((each.placement, each.route, each.strategy, each.degraded) for each in served)
    for (*labels, degraded), lists in kinds.items():
        metrics.LISTS.labels(*labels, str(degraded).lower()).inc(lists)
