"""Has a model read each distinct stated interest once, in the background, for all workers."""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

from cachetools import LRUCache

from thawline.config.llm import LlmSettings
from thawline.domain import clock
from thawline.domain.batcher import Batcher
from thawline.domain.errors import ThawlineError
from thawline.domain.readings import Reading, interest_digest
from thawline.pipeline import Engine
from thawline.plugin import LlmClient, NoAnswer
from thawline.service import interest_prompt
from thawline.service.host import ServerHost
from thawline.state.content.readings import MAX_READ
from thawline.store import Store

log = logging.getLogger(__name__)

_MAX_QUEUED = 200
_REMEMBERED = 20_000
_LOOKUP_TIMEOUT = 0.5
_BUDGET_RECHECK = 60.0

Stated = tuple[str, Sequence[str]]
"""A user's id, which is empty for a session, and their interests."""


class InterestReader:
    """For one `[llm]` table."""

    def __init__(self, settings: LlmSettings, store: Store, threads: Executor) -> None:
        self.settings, self._store, self._threads = settings, store, threads
        self._reader = interest_digest(f"{settings.model} {settings.about}")
        self._host = ServerHost(store, "[interests]")
        self._client = LlmClient(settings, self._host)
        self._slots = asyncio.Semaphore(settings.concurrency)
        self._lookups = Batcher(self._find_together)
        self._queued: dict[str, asyncio.Future[None]] = {}
        self._first_users: LRUCache[str, int] = LRUCache(_REMEMBERED)
        """For each unread interest, a hash of who stated it first."""
        self._spent_until: dict[int, float] = {}
        """For each daily limit that has been reached, when to look again."""

    def close(self) -> None:
        for task in self._host.tasks:
            task.cancel()

    async def load(
        self, engine: Engine, stated: Sequence[Stated], may_call: bool = True, wait: float = 0.0
    ) -> None:
        """Give the engine the stored readings, and start on those that nobody has made yet.

        Those that this worker is making have `wait` seconds to arrive.
        """
        known, now = engine.catalogue.content.readings, clock.now()
        missing = [
            (user_id, text, interest_digest(text))
            for user_id, interests in stated
            for text in interests[:MAX_READ]
            if len(text) <= interest_prompt.MAX_LENGTH and text.strip() and not known.get(text)
        ]
        if not missing:
            return
        with suppress(ThawlineError, TimeoutError):  # an interest's own words still count
            async with asyncio.timeout(_LOOKUP_TIMEOUT):
                found = await self._lookups.submit([digest for _, _, digest in missing])
            for user_id, text, digest in missing:
                if reading := found.get(digest):
                    known.put(text, reading)
                elif may_call and digest not in found and len(engine.catalogue):
                    self._start(engine, user_id, text, now)
        if wait > 0:
            if running := [
                self._queued[digest] for *_, digest in missing if digest in self._queued
            ]:
                await asyncio.wait(running, timeout=wait)
            await self.load(engine, stated, may_call=False)

    def load_soon(self, engine: Engine, stated: Sequence[Stated]) -> None:
        self._host.spawn(self.load(engine, stated[:_MAX_QUEUED]))

    async def _find_together(self, jobs: list[list[str]]) -> list[dict[str, Reading | None]]:
        digests = list({digest for job in jobs for digest in job})
        find = partial(self._store.readings.find, digests, self._reader)
        return [await asyncio.get_running_loop().run_in_executor(self._threads, find)] * len(jobs)

    def _start(self, engine: Engine, user_id: str, text: str, stated: int) -> None:
        if (digest := interest_digest(text)) in self._queued:
            return
        # Half of the queue and of the day's calls is kept for interests that several people
        # state, so that a flood of unique ones cannot crowd those out.
        person = hash(user_id or stated)
        share = 1 if self._first_users.setdefault(digest, person) != person else 0.5
        limit = round(share * self.settings.daily_interests)
        if len(self._queued) >= share * _MAX_QUEUED or not self._may_call(limit):
            self._host.count("skipped_calls")
            return
        reading = self._read_in_turn(engine, user_id, text, stated, limit)
        self._queued[digest] = asyncio.ensure_future(self._host.spawn(reading))

    def _may_call(self, limit: int) -> bool:
        return not self._client.unavailable and time.monotonic() >= self._spent_until.get(limit, 0)

    async def _read_in_turn(
        self, engine: Engine, user_id: str, text: str, stated: int, limit: int
    ) -> None:
        digest = interest_digest(text)
        try:
            async with self._slots:
                if self._may_call(limit) and await self._claim(digest, user_id, stated, limit):
                    reading, until = await self._ask(engine, text)
                    await asyncio.to_thread(self._store.readings.settle, digest, reading, until)
        except ThawlineError as error:
            log.warning("an interest was not read: %s", error)
        finally:
            del self._queued[digest]

    async def _claim(self, digest: str, user_id: str, stated: int, limit: int) -> bool:
        if not await self._host.spend("readings", 1, limit):
            self._spent_until[limit] = time.monotonic() + _BUDGET_RECHECK
            return False
        until = _in_seconds(self.settings.call_timeout + self.settings.breaker_pause)
        claim = self._store.readings.claim
        if not (
            ours := await asyncio.to_thread(claim, digest, self._reader, user_id, stated, until)
        ):
            await self._host.spend("readings", -1, None)
        return ours

    async def _ask(self, engine: Engine, text: str) -> tuple[Reading | None, int]:
        """The reading, and when it expires. A failure is kept too, as a pause before a retry."""
        prompt = interest_prompt.prompt(text, self.settings.about, engine.catalogue.items)
        read = partial(interest_prompt.read, interest=text)
        try:
            reading = await self._client.ask(
                prompt, interest_prompt.SCHEMA, read, interest_prompt.ANSWER_TOKENS
            )
        except NoAnswer as error:
            return None, _in_seconds(error.retry_after or self.settings.breaker_pause)
        return reading, clock.now() + self.settings.interest_lifetime


def _in_seconds(seconds: float) -> int:
    return clock.now() + round(seconds * clock.SECOND)
