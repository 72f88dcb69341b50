"""Works through the backlog. Each call's notes are committed at once, so a kill loses little."""

import asyncio
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from thawline.config.llm import LlmSettings
from thawline.domain.log import Item
from thawline.domain.notes import NOTES_POSITION, ItemNotes
from thawline.domain.writes import SetNotes
from thawline.enrichment.backlog import Backlog
from thawline.enrichment.reader import Reader
from thawline.plugin import Host
from thawline.store import Store, unread

LEASE = "enrichment"

_BUDGET_SHARE = 0.95
"""A large catalogue takes days, during which users' interests must still be read."""
_RETRAINING_SHARE = 0.25


@dataclass
class Progress:
    noted: int = 0
    declined: int = 0
    """The model would say nothing about these."""
    left: int = 0


class Enricher:
    def __init__(
        self, store: Store, settings: LlmSettings, host: Host, again: bool = False
    ) -> None:
        limits = {
            name: math.ceil(_BUDGET_SHARE * getattr(settings, name))
            for name in ("daily_calls", "daily_tokens")
        }
        self.reader = Reader(settings.model_copy(update=limits), host)
        self._backlog = Backlog(store, settings, again)
        self._store, self._concurrency = store, settings.concurrency

    async def run(
        self, from_start: bool = True, report: Callable[[Progress], object] = lambda _: None
    ) -> Progress | None:
        """Read until all is done or the model is unavailable. None if another process is at it.

        What fails is left for the next run `from_start`. Other runs see only what has changed.
        """
        with self._store.lease(LEASE) as held:
            if not held:
                return None
            await asyncio.to_thread(self._backlog.refresh, from_start)
            progress, failed = Progress(left=len(self._backlog)), 0
            self.reader.failure = ""
            while self._backlog and not self.reader.client.unavailable:
                report(progress)
                failed += await self._round(progress, report)
                await asyncio.to_thread(self._backlog.refresh)
                progress.left = failed + len(self._backlog)
            if progress.noted > _RETRAINING_SHARE * unread.item_count(self._store):
                self._store.put_setting(NOTES_POSITION, self._store.head())
            return progress

    async def _round(self, progress: Progress, report: Callable[[Progress], object]) -> int:
        """Returns how many items failed."""

        async def work(batches: Iterator[list[Item]]) -> int:
            failed = 0
            for batch in batches:
                failed += len(batch) - await self._enrich(batch, progress)
                report(progress)
            return failed

        batches = iter(await asyncio.to_thread(self._backlog.take))
        tasks = [asyncio.create_task(work(batches)) for _ in range(self._concurrency)]
        try:
            return sum(await asyncio.gather(*tasks))
        finally:
            for task in tasks:  # after an error, none may outlive the lease
                task.cancel()

    async def _enrich(self, batch: list[Item], progress: Progress) -> int:
        notes = await self.reader.read(batch)
        read = [
            ItemNotes(i.item_id, i.excerpt, notes[i.number]) for i in batch if i.number in notes
        ]
        if read:
            await asyncio.to_thread(self._store.write, [SetNotes(read)])
        declined = sum(each.appeal is None for each in notes.values())
        progress.noted += len(read) - declined
        progress.declined += declined
        progress.left -= len(read)
        return len(read)
