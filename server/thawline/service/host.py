"""The host services that a plugin has in a server."""

import asyncio

from thawline.domain import clock
from thawline.pipeline.host import LocalHost
from thawline.service import metrics
from thawline.store import Store


class ServerHost(LocalHost):
    def __init__(self, store: Store, name: str) -> None:
        super().__init__(name)
        self._store = store

    async def spend(
        self, budget: str, amount: int, limit: int | None, shared: bool = False
    ) -> bool:
        today = clock.to_datetime(clock.now()).date().isoformat()
        name = f"*.{budget}" if shared else f"{self.name}.{budget}"
        return await asyncio.to_thread(self._store.spend, name, today, amount, limit)

    async def accumulate(self, total: str, amount: float) -> float:
        return await asyncio.to_thread(self._store.accumulate, f"{self.name}.{total}", amount)

    def count(self, metric: str, amount: float = 1) -> None:
        metrics.PLUGINS.labels(self.name, metric).inc(amount)
