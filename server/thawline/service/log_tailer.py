"""Keeps one engine up with the log, and finds users as they stand."""

import asyncio
import logging
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from thawline.domain.batcher import Batcher
from thawline.domain.clock import SECOND
from thawline.domain.errors import ThawlineError, Unavailable
from thawline.domain.log import EVERYONE, Entries, Item
from thawline.domain.time_slice import TimeSlice
from thawline.pipeline import Engine
from thawline.state import User
from thawline.store import NOTICE_LIFETIME, Store

log = logging.getLogger(__name__)

NO_DATABASE = "the database is unavailable"

_DATABASE_TIMEOUT = 2.0
"""Seconds after which a silent database counts as unavailable."""
_LONGEST_COMMIT_WAIT = 0.1

# Small steps, since requests wait while one is applied.
EVENTS_A_STEP = 500
_EVENTS_A_LAGGING_STEP = 200
_ITEMS_A_STEP = 50
_INDEXED_A_STEP = 4
_INDEXED_AT_ONCE = 25
"""The text of more items than this is indexed later, between requests."""

_Result = TypeVar("_Result")


class LogTailer:
    def __init__(self, engine: Engine, store: Store, head: int, threads: Executor) -> None:
        self.engine = engine
        self.head = head
        """The catalogue is right up to here. Learning may lag behind, after a bulk import."""
        self.obsolete = False
        """The log is no longer the one that was followed, so the engine must be rebuilt."""
        self.commit: asyncio.Future[Any] | None = None
        """This worker's commit in progress."""
        self._store = store
        self._threads = threads
        self._steps: Batcher[None, None] = Batcher(self._step)
        self._catalogue_steps: Batcher[None, None] = Batcher(self._step_catalogue)
        self._reading = asyncio.Lock()
        """Held from a read until `head` has moved, so that items never go back."""
        self._misses = Batcher(self._load)
        self._changed: set[str] | None = None
        """While users are being loaded, those whom the log has changed since."""
        self._failed = False
        self._reading_since: float | None = None
        self._last_read = time.time()

    @property
    def lag(self) -> int:
        return self.head - self.engine.state.position

    @property
    def can_advance(self) -> bool:
        return self.lag > 0 and not self.obsolete and not self.engine.is_backlogged

    @property
    def cut_off(self) -> bool:
        since = self._reading_since
        return self._failed or (since is not None and time.monotonic() - since > _DATABASE_TIMEOUT)

    def is_near(self, position: int) -> bool:
        """Whether one step would learn everything up to there."""
        return position - self.engine.state.position <= EVENTS_A_STEP

    def step(self) -> asyncio.Future[None]:
        """Done once the log's next stretch has been read and applied."""
        return self._steps.submit(None)

    async def learn_own(self, own: Entries) -> None:
        """Events that we have just committed need not be read back, if they come next."""
        async with self._reading:
            if self._comes_next(own) and self._continues(own):
                await self._learn(own)
                self.head = own.head
        if self.engine.state.position < own.position:
            await self.step()

    async def catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        await self.step()
        while self.lag > 0 and not self.obsolete and time.monotonic() < deadline:
            await (self.step() if self.can_advance else asyncio.sleep(0.01))

    async def index(self, numbers: Iterable[int]) -> None:
        """Index those of these items whose text is pending."""
        pending, time_slice = self.engine.catalogue.content.pending, TimeSlice()
        left = (number for number in numbers if number in pending)
        while some := list(islice(left, _INDEXED_A_STEP)):
            self.engine.index(some)
            if time_slice.is_over:
                async with self._reading:  # requests wait for a read, so it goes first
                    pass
                await self._wait_for_commit()
                await time_slice.pause()

    def cached(self, user_id: str, position: int) -> User | None:
        """The user, if memory is known to be right up to `position`."""
        state = self.engine.state
        if state.position < max(position, self.head):
            return None
        return state.users.get(user_id) if user_id else _ANONYMOUS

    async def user(self, user_id: str, position: int, deadline: float) -> User:
        """The user, with every write up to `position`, which the catalogue then shows too."""
        if self.cut_off:
            raise Unavailable(NO_DATABASE)
        try:
            async with asyncio.timeout(min(deadline - time.monotonic(), 2 * _DATABASE_TIMEOUT)):
                if self.head < position:
                    near = self.is_near(position)
                    await (self.step() if near else self._catalogue_steps.submit(None))
                if not user_id:
                    return _ANONYMOUS
                return self.cached(user_id, position) or await self._misses.submit(user_id)
        except TimeoutError:
            raise Unavailable(NO_DATABASE) from None

    async def _load(self, user_ids: list[str]) -> list[User]:
        state, position = self.engine.state, self.head
        self._changed = changed = set[str]()
        try:
            users = await self._in_thread(self._read_users, set(user_ids), position)
        finally:
            self._changed = None
        for user_id, user in users.items():
            # The cache may be neither ahead of what was learnt, nor behind it.
            if state.position >= position and changed.isdisjoint((user_id, user.user_id, EVERYONE)):
                state.users.put(user_id, user)
        return [users[user_id] for user_id in user_ids]

    async def _step(self, waiting: list[None]) -> list[None]:
        async with self._reading:
            most = _EVENTS_A_LAGGING_STEP if self.lag else EVENTS_A_STEP
            # Back-pressure: only the catalogue moves on while a plugin has much left to learn.
            entries = await self._read(0 if self.engine.is_backlogged else most)
            if not self._continues(entries):
                return waiting
            if entries.items:
                await self._apply_items(entries.items)
            if entries.position == entries.head:  # `head` waits, so that users stay cached
                await self._learn(entries)
            self.head = entries.head
        await self._learn(entries)
        return waiting

    async def _step_catalogue(self, waiting: list[None]) -> list[None]:
        """All that a request needs while learning lags, since its user then comes from SQL."""
        async with self._reading:
            entries = await self._read(0)
            if self._continues(entries):
                await self._apply_items(entries.items)
                self.head = entries.head
        return waiting

    def _continues(self, entries: Entries) -> bool:
        """False after a restore, or once notices that we never read may have expired."""
        if entries.head < self.head or (time.time() - self._last_read) * SECOND > NOTICE_LIFETIME:
            self.obsolete = True
            return False
        self._last_read = time.time()
        return True

    async def _learn(self, entries: Entries) -> None:
        if entries.position > self.engine.state.position:
            users = await self._users_of(entries)
            if entries.position < entries.head:
                await self._wait_for_commit()
            if self._changed is not None:
                self._changed.update(users, (user.user_id for user in users.values()))
                self._changed.update(
                    entries.changed_users, (each.user_id for each in entries.profiles)
                )
            self.engine.apply(replace(entries, items=()) if entries.items else entries, users)

    async def _wait_for_commit(self) -> None:
        """Its thread needs the GIL after each row, so it would crawl beside a busy event loop."""
        if self.commit:
            await asyncio.wait([self.commit], timeout=_LONGEST_COMMIT_WAIT)

    def _comes_next(self, entries: Entries) -> bool:
        return entries.events[0].position == self.head + 1 and not (
            self.lag or self.engine.is_backlogged
        )

    async def _users_of(self, entries: Entries) -> dict[str, User]:
        state = self.engine.state
        user_ids = {event.user_id for event in entries.events}
        users = {user_id: user for user_id in user_ids if (user := state.users.get(user_id))}
        if missing := user_ids - users.keys():
            users |= await self._in_thread(self._read_users, missing, state.position)
        return users

    async def _apply_items(self, items: Sequence[Item]) -> None:
        """Eligibility is right after this, which takes a small share of the time of indexing."""
        engine, time_slice, items = self.engine, TimeSlice(), sorted(items)
        is_flood = sum(not item.bare for item in items) > _INDEXED_AT_ONCE
        for first in range(0, len(items), _ITEMS_A_STEP):
            if time_slice.is_over:
                await time_slice.pause()
            some = items[first : first + _ITEMS_A_STEP]
            with engine.catalogue.content.deferring() if is_flood else nullcontext():
                engine.apply(Entries(engine.state.position, self.head, some), {})

    def _read_users(self, user_ids: Collection[str], position: int) -> dict[str, User]:
        stored, settings = self._store.users(user_ids, position), self.engine.config.events
        return {user_id: User.of(user, settings) for user_id, user in stored.items()}

    async def _read(self, events: int) -> Entries:
        position = self.engine.state.position
        try:
            result = await self._in_thread(self._timed_read, position, self.head, events)
        except ThawlineError as error:
            if not self._failed:
                log.error("serving from memory: %s", error)
            self._failed = True
            raise
        if self._failed:
            log.info("the database is back")
        self._failed = False
        return result

    def _timed_read(self, position: int, head: int, events: int) -> Entries:
        # Timed on its thread, or a busy event loop would pass for a silent database.
        self._reading_since = time.monotonic()
        try:
            return self._store.read(position, head, events)
        finally:
            self._reading_since = None

    def _in_thread(self, call: Callable[..., _Result], *arguments: Any) -> asyncio.Future[_Result]:
        return asyncio.get_running_loop().run_in_executor(self._threads, call, *arguments)


_ANONYMOUS = User.unknown("")
