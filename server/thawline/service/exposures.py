"""Served lists are written behind the response, and shared between workers."""

import asyncio
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np

from thawline.domain import clock
from thawline.domain.log import Exposure, Served
from thawline.pipeline import Engine
from thawline.pipeline.fatigue import LATELY
from thawline.service import metrics
from thawline.store import Store

_BUFFER = 100_000
_READ_AT_ONCE = 5_000


class ExposureLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._writer = secrets.token_hex(4)
        self._buffer: deque[Exposure] = deque(maxlen=_BUFFER)
        self._flushing = asyncio.Lock()
        self._read_through = 0
        self._uncounted: deque[Exposure] = deque(maxlen=_BUFFER)
        self.add = self._buffer.append

    async def flush(self) -> None:
        async with self._flushing:
            served = list(self._buffer)
            self._buffer.clear()
            if served:
                _count(served)
                self._uncounted += served
                await asyncio.to_thread(self._store.exposures.append, served, self._writer)

    def take_counts(self, engine: Engine) -> list[Served]:
        served, self._uncounted = list(self._uncounted), deque(maxlen=_BUFFER)
        return _served_counts(served, engine)

    async def share(self, engine: Engine) -> None:
        """Learn what other workers have shown, so that it is demoted here too."""
        since = clock.now() - LATELY
        self._read_through, theirs = await asyncio.to_thread(
            self._store.exposures.recent, self._read_through, since, self._writer, _READ_AT_ONCE
        )
        for exposure in theirs:
            engine.ignored.add(exposure)


def _served_counts(served: Sequence[Exposure], engine: Engine) -> list[Served]:
    """Summed views, for the strategies that learn from them. Lower slots are seen less."""
    lists = defaultdict(list)
    for exposure in served:
        lists[exposure.strategy].append(exposure.items)
    counts = []
    for name, shown in lists.items():
        if name in engine.nodes and any(n.plugin.counts_served for n in engine.beneath(name)):
            sizes = np.array([len(items) // 4 for items in shown])
            slots = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
            items, rows = np.unique(np.frombuffer(b"".join(shown), "<i4"), return_inverse=True)
            if len(items):
                views = np.bincount(rows, 1 / np.log2(slots + 2))
                counts.append(Served(name, served[-1].time, items.tolist(), views.tolist()))
    return counts


def _count(served: Sequence[Exposure]) -> None:
    kinds = Counter((each.placement, each.route, each.strategy, each.degraded) for each in served)
    for (*labels, degraded), lists in kinds.items():
        metrics.LISTS.labels(*labels, str(degraded).lower()).inc(lists)
