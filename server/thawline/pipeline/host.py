"""Host services that stay within one process, for training, evaluation and tests."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Coroutine
from typing import Any


class LocalHost:
    def __init__(self, name: str = "") -> None:
        self.name = name
        self.spent: Counter[str] = Counter()
        self.counts: defaultdict[str, float] = defaultdict(float)
        self.totals: defaultdict[str, float] = defaultdict(float)
        self.tasks: set[asyncio.Task[Any]] = set()

    async def spend(
        self, budget: str, amount: int, limit: int | None, shared: bool = False
    ) -> bool:
        if limit is not None and amount > 0 and self.spent[budget] + amount > limit:
            return False
        self.spent[budget] += amount
        return True

    async def accumulate(self, total: str, amount: float) -> float:
        self.totals[total] += amount
        return self.totals[total]

    def count(self, metric: str, amount: float = 1) -> None:
        self.counts[metric] += amount

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
        task = asyncio.create_task(work)
        self.tasks.add(task)  # the loop itself holds tasks only weakly
        task.add_done_callback(self.tasks.discard)
        return task
