"""Served lists are written behind the response, and shared between workers."""

import asyncio
import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Sequence

import numpy as np

from thawline.domain import clock
from thawline.domain.errors import Unavailable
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
        self._unwritten: deque[Exposure] = deque(maxlen=_BUFFER)
        self.add = self._buffer.append

    async def flush(self) -> None:
        async with self._flushing:
            served = list(self._buffer)
            self._buffer.clear()
            _count(served)
            self._uncounted += served
            served, self._unwritten = [*self._unwritten, *served], deque(maxlen=_BUFFER)
            try:
                if served:
                    await asyncio.to_thread(self._store.exposures.append, served, self._writer)
            except Unavailable:
                self._unwritten += served
                raise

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
    """Summed views, on every route, since clicks cannot be told apart by route."""
    if not any(getattr(node.plugin, "counts_served", False) for node in engine.nodes.values()):
        return []
    lists = defaultdict(list)
    for exposure in served:
        lists[exposure.strategy].append(exposure.items)
    counts = []
    for name, shown in lists.items():
        sizes = np.array([len(items) // 4 for items in shown])
        slots = np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
        items, rows = np.unique(np.frombuffer(b"".join(shown), "<i4"), return_inverse=True)
        if len(items):
            views = np.bincount(rows, 1 / np.log2(slots + 2))  # lower slots are seen less
            counts.append(Served(name, served[-1].time, items.tolist(), views.tolist()))
    return counts


def _count(served: Sequence[Exposure]) -> None:
    kinds = Counter((each.placement, each.route, each.strategy, each.degraded) for each in served)
    for (*labels, degraded), lists in kinds.items():
        metrics.LISTS.labels(*labels, str(degraded).lower()).inc(lists)
