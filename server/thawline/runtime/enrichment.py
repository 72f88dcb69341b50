"""The supervisor's thread that has the `[llm]` model read new and edited items."""

import asyncio
import logging
import threading
import time

from thawline import config as configs
from thawline.config.llm import LlmSettings
from thawline.config.storage import StorageSettings
from thawline.domain.shared_state import SharedBytes
from thawline.enrichment.enricher import Enricher
from thawline.service.host import ServerHost
from thawline.service.periodic import repeat
from thawline.store import Store

log = logging.getLogger(__name__)

_TICK = 1.0
_GATHERING = 5.0
"""Seconds of rest after a reading, so that items which trickle in share a call."""
_FIRST_RETRY, _LAST_RETRY = 5.0, 600.0


class BackgroundEnrichment(threading.Thread):
    def __init__(self, config: SharedBytes) -> None:
        super().__init__(name="enrichment", daemon=True)
        self._config = config

    def run(self) -> None:
        asyncio.run(self._follow_config())

    async def _follow_config(self) -> None:
        text, settings, task = None, None, None
        while True:
            if text != (text := self._config.read()):
                config = configs.decode(text)
                if config.llm != settings:
                    if task:
                        task.cancel()
                    if (settings := config.llm) and settings.notes:
                        task = asyncio.create_task(_enrich(config.storage, settings))
            await asyncio.sleep(_TICK)


async def _enrich(storage: StorageSettings, settings: LlmSettings) -> None:
    with Store.open(storage) as store:
        await repeat(_TICK, _Schedule(Enricher(store, settings, ServerHost(store, "notes"))).step)


class _Schedule:
    """Changes are read at once, and failures again with exponential backoff."""

    def __init__(self, enricher: Enricher) -> None:
        self._enricher = enricher
        self._retry_at: float | None = 0.0
        self._backoff = _FIRST_RETRY

    async def step(self) -> None:
        reader = self._enricher.reader
        is_retry = self._retry_at is not None and time.monotonic() >= self._retry_at
        if reader.client.unavailable or not (progress := await self._enricher.run(is_retry)):
            return
        if is_retry:
            self._retry_at = None
            self._backoff = min(2 * self._backoff, _LAST_RETRY) if progress.left else _FIRST_RETRY
        if progress.left and self._retry_at is None:
            self._retry_at = time.monotonic() + self._backoff
            log.warning("%s items wait for notes: the LLM %s", progress.left, reader.failure)
        if progress.noted:
            log.info("the LLM wrote notes on %s items", progress.noted)
            await asyncio.sleep(_GATHERING)
