"""The supervisor's thread that has the `[llm]` model read new and edited items."""

import asyncio
import logging
import math
import threading
import time
from functools import partial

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
                        work = partial(_enrich, config.storage, settings)
                        task = asyncio.create_task(repeat(_TICK, work))
            await asyncio.sleep(_TICK)


async def _enrich(storage: StorageSettings, settings: LlmSettings) -> None:
    """Changes are read at once, and what failed again with exponential backoff."""
    with Store.open(storage) as store:
        enricher = Enricher(store, settings, ServerHost(store, "notes"))
        reader, retry_at, backoff = enricher.reader, 0.0, _FIRST_RETRY
        while True:
            is_retry = time.monotonic() >= retry_at
            if progress := not reader.client.unavailable and await enricher.run(is_retry):
                if is_retry:
                    retry_at = math.inf
                    backoff = min(2 * backoff, _LAST_RETRY) if progress.left else _FIRST_RETRY
                if progress.left and retry_at == math.inf:
                    retry_at = time.monotonic() + backoff
                    log.warning("%s items lack notes: the LLM %s", progress.left, reader.failure)
                if progress.noted:
                    log.info("the LLM wrote notes on %s items", progress.noted)
                    await asyncio.sleep(_GATHERING)
            await asyncio.sleep(_TICK)
