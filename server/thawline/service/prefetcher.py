"""Starts slow work before it is needed: readings of interests, and slow plugins' next lists."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from thawline.domain import clock
from thawline.domain.errors import ThawlineError
from thawline.domain.records import UserPatch
from thawline.pipeline import Engine, Request, RequestContext
from thawline.pipeline.retrieval import rank
from thawline.service.interest_reader import InterestReader
from thawline.service.reloader import EngineReloader
from thawline.state import User
from thawline.store import Store

_MAX_USERS = 100


class Prefetcher:
    def __init__(self, reloader: EngineReloader, store: Store, threads: Executor) -> None:
        self._reloader, self._store, self._threads = reloader, store, threads
        self._reader: InterestReader | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        if self._reader:
            self._reader.close()

    async def load_readings(
        self,
        engine: Engine,
        requests: Sequence[Request],
        users: Sequence[User | None],
        deadline: float = math.inf,
    ) -> None:
        """Of these requests' interests. Only a `reading_wait` has it wait for a model."""
        stated = [
            (user.user_id, (*request.interests, *user.interests))
            for request, user in zip(requests, users, strict=True)
            if user and (request.interests or user.interests)
        ]
        if stated and (reader := self._reader_for(engine)):
            may_call = not any(each.dry_run for each in requests)
            wait = max(engine.reading_wait.get(each.placement, 0.0) for each in requests)
            wait = min(wait, (deadline - time.monotonic()) / 2) if may_call else 0.0
            await reader.load(engine, stated, may_call, wait)

    def remember(self, contexts: Sequence[RequestContext]) -> None:
        """A prefetch without the interests that a user's requests carry would be a wasted call."""
        for each in contexts:
            if each.user.user_id and not (each.is_inline or each.request.dry_run):
                each.engine.last_requests.put(each.user.user_id, each.request)

    def users_upserted(self, users: Sequence[UserPatch]) -> None:
        engine = self._reloader.tailer.engine
        if reader := self._reader_for(engine):
            reader.load_soon(engine, [(u.user_id, u.interests) for u in users if u.interests])

    def users_touched(
        self, find: Callable[[str], Awaitable[User]], contexts: Mapping[str, Mapping[str, str]]
    ) -> None:
        """After a write about these users, slow plugins get a head start on their next lists."""
        if self._reloader.tailer.engine.prefetchers:
            self._tasks.add(task := asyncio.create_task(self._prefetch(find, contexts)))
            task.add_done_callback(self._tasks.discard)

    async def _prefetch(
        self, find: Callable[[str], Awaitable[User]], contexts: Mapping[str, Mapping[str, str]]
    ) -> None:
        with suppress(ThawlineError):
            for user_id, fields in islice(contexts.items(), _MAX_USERS):
                user, engine = await find(user_id), self._reloader.tailer.engine
                likely = engine.last_requests.get(user.user_id) or Request(context=fields)
                # It waits as the user's request will, so that both lead to one call.
                waiting = replace(likely, placement=next(iter(engine.reading_wait), ""))
                await self.load_readings(engine, [waiting], [user])
                user = await find(user_id)  # who may have been erased meanwhile
                for placement in engine.config.placements:
                    request = replace(likely, user_id=user_id, placement=placement, prefetch=True)
                    context = RequestContext(engine, request, user, clock.now())
                    for name in engine.asked_by(context.route.use):
                        if name in engine.prefetchers:
                            await rank([context.begin()], name)

    def _reader_for(self, engine: Engine) -> InterestReader | None:
        if not ((settings := engine.config.llm) and settings.daily_interests):
            return None
        if not (reader := self._reader) or reader.settings != settings:
            if reader:
                reader.close()
            reader = self._reader = InterestReader(settings, self._store, self._threads)
        return reader
