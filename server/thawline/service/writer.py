"""Checks each kind of write, and commits those that arrive together as one (group commit)."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

from thawline.domain import clock, limits, validation
from thawline.domain import writes as ops
from thawline.domain.batcher import Batcher
from thawline.domain.errors import InvalidInput, NotFound, ThawlineError, Unavailable
from thawline.domain.log import Served
from thawline.domain.records import Event, ItemPatch, UserPatch
from thawline.domain.time_slice import TimeSlice, pause
from thawline.service import metrics
from thawline.service.log_tailer import EVENTS_A_STEP, NO_DATABASE
from thawline.service.reloader import EngineReloader
from thawline.store import Store

_LONGEST_COMMIT = 600.0
_EVENTS_A_COMMIT = ops.RECORDS_A_COMMIT[ops.RecordEvents]
_Record = TypeVar("_Record")
_COUNTERS = {name: metrics.EVENTS.labels(name) for name in ("accepted", "duplicate", "rejected")}


class Writer:
    def __init__(
        self,
        store: Store,
        threads: Executor,
        reloader: EngineReloader,
        *,
        acknowledge: Callable[[int], None],
        before_merge: Callable[[], Awaitable[None]],
        touched: Callable[[Mapping[str, Mapping[str, str]]], None],
        upserted: Callable[[Sequence[UserPatch]], None],
    ) -> None:
        """`acknowledge` gets the log position that the next read must see.

        `before_merge` stores the latest enrolments, which a merge must see. `touched` hears of
        the users that a write was about, each with their latest context, and `upserted` of
        their new profiles.
        """
        self._store, self._threads, self._reloader = store, threads, reloader
        self._acknowledge, self._before_merge, self._touched = acknowledge, before_merge, touched
        self._upserted = upserted
        self._commits = Batcher(self._commit_together)

    async def record_events(
        self, events: Sequence[Event], deadline: float = math.inf
    ) -> ops.WriteResult:
        validation.check_size("events", events, limits.BATCH_SIZE)
        now, good, indices, rejected = clock.now(), [], [], []
        time_slice = TimeSlice()
        for index, event in enumerate(events):
            if time_slice.is_over:
                await time_slice.pause()
            try:
                validation.check_event(event, now)
            except InvalidInput as error:
                rejected.append((index, str(error)))
            else:
                good.append(event)
                indices.append(index)
        outcome = await self._commit_in_parts(ops.RecordEvents(good), len(good), deadline)
        rejected += [(indices[index], reason) for index, reason in outcome.rejected]
        counts = {
            "accepted": outcome.accepted,
            "duplicate": outcome.duplicates,
            "rejected": len(rejected),
        }
        for name, count in counts.items():
            if count:
                _COUNTERS[name].inc(count)
        if outcome.accepted:
            self._touched({event.user_id: event.context for event in good})
        return replace(outcome, rejected=sorted(rejected)) if rejected else outcome

    async def delete_event(self, user_id: str, event_id: str, deadline: float = math.inf) -> None:
        validation.check_id("user_id", user_id)
        validation.check_id("event_id", event_id)
        outcome = await self._commit(ops.DeleteEvent(user_id, event_id), deadline)
        for _, reason in outcome.rejected:
            raise NotFound(reason)
        self._touched({user_id: {}})

    async def upsert_items(self, items: Sequence[ItemPatch], deadline: float = math.inf) -> None:
        now = clock.now()
        await _check_each("items", items, lambda item: validation.check_item(item, now))
        outcome = await self._commit_in_parts(ops.UpsertItems(items), len(items), deadline)
        # Only this caller waits for its text to be indexed. The items are stored either way.
        with suppress(ThawlineError):
            async with _until(deadline):
                tailer = self._reloader.tailer
                await tailer.user("", outcome.position, deadline)
                numbers = tailer.engine.catalogue.numbers([item.item_id for item in items])
                await tailer.index(numbers.tolist())
        _refuse_rejected("items", outcome)

    async def delete_items(self, item_ids: Sequence[str], deadline: float = math.inf) -> None:
        await _check_each("item_ids", item_ids, partial(validation.check_id, "the id"))
        await self._commit_in_parts(ops.DeleteItems(item_ids), len(item_ids), deadline)

    async def upsert_users(self, users: Sequence[UserPatch], deadline: float = math.inf) -> None:
        await _check_each("users", users, validation.check_user)
        outcome = await self._commit_in_parts(ops.UpsertUsers(users), len(users), deadline)
        _refuse_rejected("users", outcome)
        self._upserted(users)
        self._touched({user.user_id: {} for user in users})

    async def merge_users(
        self, anonymous_id: str, user_id: str, deadline: float = math.inf
    ) -> None:
        validation.check_id("anonymous_id", anonymous_id)
        validation.check_id("user_id", user_id)
        write = ops.MergeUsers(anonymous_id, user_id, _EVENTS_A_COMMIT)
        outcome = await self._commit_until_finished(write, deadline)
        for _, reason in outcome.rejected:
            raise InvalidInput(reason)

    async def delete_user(self, user_id: str, deadline: float = math.inf) -> None:
        validation.check_id("user_id", user_id)
        await self._commit_until_finished(ops.DeleteUser(user_id, _EVENTS_A_COMMIT), deadline)

    async def count_served(self, counts: Sequence[Served]) -> None:
        await self._commits.submit(ops.CountServed(counts))

    async def _commit_in_parts(
        self, write: ops.Bulk, size: int, deadline: float
    ) -> ops.WriteResult:
        """Other callers' writes get in between the parts of a large one."""
        most = ops.RECORDS_A_COMMIT[type(write)]
        if 0 < size <= most:
            return await self._commit(write, deadline)
        total = ops.WriteResult(0)
        for first, part in ops.split(write, most):
            outcome = await self._commit(part, deadline)
            total = ops.WriteResult(
                outcome.position,
                total.accepted + outcome.accepted,
                total.duplicates + outcome.duplicates,
                [*total.rejected, *((first + index, why) for index, why in outcome.rejected)],
            )
            await pause()  # or writes that are waiting would share the next part's commit
        return total

    async def _commit_until_finished(self, write: ops.Write, deadline: float) -> ops.WriteResult:
        """A long history goes in parts too. Once begun, that outlasts the caller's deadline."""

        async def rest() -> ops.WriteResult:
            while (outcome := await self._commit(write, math.inf)).is_unfinished:
                await pause()
            return outcome

        outcome = await self._commit(write, deadline)
        if not outcome.is_unfinished:
            return outcome
        async with _until(deadline):
            return await asyncio.shield(rest())

    async def _commit(self, write: ops.Write, deadline: float) -> ops.WriteResult:
        if self._reloader.tailer.cut_off:
            raise Unavailable(NO_DATABASE)
        async with _until(deadline):
            if isinstance(write, ops.MergeUsers):
                await self._before_merge()
            return await self._commits.submit(write)

    async def _commit_together(self, writes: list[ops.Write]) -> list[ops.WriteResult]:
        loop, tailer = asyncio.get_running_loop(), self._reloader.tailer
        tailer.commit = running = loop.run_in_executor(self._threads, self._store.commit, writes)
        try:
            outcomes, commit = await running
        finally:
            tailer.commit = None
        # Learning first spares this worker's next requests the wait, unless learning lags.
        tailer = self._reloader.tailer  # it may have been swapped
        if tailer.is_near(commit.head):
            with suppress(ThawlineError):
                own = commit.entries(EVENTS_A_STEP)
                await (tailer.learn_own(own) if own else tailer.step())
        if not all(isinstance(write, ops.CountServed) for write in writes):
            self._acknowledge(outcomes[-1].position)
        return outcomes


@asynccontextmanager
async def _until(deadline: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(min(deadline - time.monotonic(), _LONGEST_COMMIT)):
            yield
    except TimeoutError:
        raise Unavailable("the database did not answer in time; retrying is safe") from None


async def _check_each(
    field: str, records: Sequence[_Record], check: Callable[[_Record], None]
) -> None:
    validation.check_size(field, records, limits.BATCH_SIZE)
    time_slice = TimeSlice()
    for index, record in enumerate(records):
        if time_slice.is_over:
            await time_slice.pause()
        try:
            check(record)
        except InvalidInput as error:
            raise InvalidInput(f"{field}[{index}]: {error}") from None


def _refuse_rejected(field: str, outcome: ops.WriteResult) -> None:
    for index, reason in outcome.rejected:
        stored = outcome.accepted + outcome.duplicates
        raise InvalidInput(f"{field}[{index}]: {reason}; {stored} others were stored")
