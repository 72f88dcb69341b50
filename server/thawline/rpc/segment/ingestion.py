"""Stores a batch of messages. A bad one is rejected alone, since a sender drops a refused batch."""

import asyncio
import logging
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import TTLCache

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.event_types import standard_type
from thawline.domain.records import PURCHASE, Event, UserPatch
from thawline.domain.time_slice import TimeSlice
from thawline.rpc.segment import messages
from thawline.rpc.segment.messages import Erasure, Merge, Reversal
from thawline.service import Service, metrics
from thawline.store import orders

log = logging.getLogger(__name__)

_WRITES_TOGETHER = 20
"""Merges, profiles or erasures that share a commit, for which other writes wait."""
_NOTES_AN_HOUR = 100
_QUOTED_ID = re.compile(r"(?<=_id) (['\"]).*\1")

Indexed = Sequence[tuple[int, Any]]
"""Changes of one kind, each with its message's index in the batch."""


@dataclass(frozen=True)
class Receipt:
    """Counts of messages. A repeated one is accepted again, and changes nothing."""

    accepted: int
    ignored: int
    rejected: list[dict[str, object]]
    success: bool = True


@dataclass
class _Batch:
    changes: dict[type, list[tuple[int, Any]]] = field(default_factory=lambda: defaultdict(list))
    names: dict[int, str] = field(default_factory=dict)
    ignored: set[int] = field(default_factory=set)
    rejected: dict[int, str] = field(default_factory=dict)


class Ingestion:
    def __init__(self, service: Service) -> None:
        self._service, self._writer = service, service.writer
        self._noted: TTLCache[str, None] = TTLCache(_NOTES_AN_HOUR, 3_600)

    async def ingest(self, sent: list[object], deadline: float) -> Receipt:
        batch, writer = await self._read(sent), self._writer
        changes = batch.changes
        # Sign-ins come first, while an account is still new and takes over its visitor's variant.
        merges = await self._new_merges(changes[Merge])
        refused = await _each(merges, self._merge)
        await self._record(batch, changes[Event])
        # An erased user is refused until a new event, which this batch may just have brought.
        again = [(index, merge) for index, merge in merges if index in refused]
        refused = await _each(again, self._merge)
        implied = {index for index, merge in again if merge.is_implied}
        refused = {index: reason for index, reason in refused.items() if index not in implied}
        await self._record(batch, await self._reversal_events(batch))
        refused |= await _each(changes[UserPatch], lambda user: writer.upsert_users([user]))
        refused |= await _each(changes[Erasure], lambda erasure: writer.delete_user(*erasure))
        batch.rejected |= refused
        return self._receipt(batch, len(sent))

    async def _read(self, sent: list[object]) -> _Batch:
        batch, time_slice = _Batch(), TimeSlice()
        for index, fields in enumerate(sent):
            if time_slice.is_over:
                await time_slice.pause()
            try:
                message = messages.parse(fields)
                batch.names[index] = message.name
                is_used = False
                for change in messages.changes(message, self._service.config):
                    batch.changes[type(change)].append((index, change))
                    is_used |= not (isinstance(change, Merge) and change.is_implied)
                if not is_used:
                    batch.ignored.add(index)
            except InvalidInput as error:
                batch.rejected[index] = str(error)
        return batch

    async def _new_merges(self, merges: Indexed) -> Indexed:
        """A signed-in browser sends both ids with every message, which must not cost a write."""
        if not (implied := {merge.anonymous_id for _, merge in merges if merge.is_implied}):
            return merges
        taken, new = set(await asyncio.to_thread(self._service.store.merged_ids, implied)), []
        for index, merge in merges:
            if not (merge.is_implied and merge.anonymous_id in taken):
                new.append((index, merge))
                taken.add(merge.anonymous_id)
        return new

    async def _merge(self, merge: Merge) -> None:
        await self._writer.merge_users(merge.anonymous_id, merge.user_id)

    async def _record(self, batch: _Batch, events: Indexed) -> None:
        for first in range(0, len(events), limits.BATCH_SIZE):
            part = events[first : first + limits.BATCH_SIZE]
            outcome = await self._writer.record_events([event for _, event in part])
            for at, reason in outcome.rejected:
                batch.rejected.setdefault(part[at][0], reason)

    async def _reversal_events(self, batch: _Batch) -> Indexed:
        """Each side is stored before it looks for the other, so the later one finds both."""
        store = self._service.store
        reversals = [(index, template) for index, (template,) in batch.changes[Reversal]]
        if reversals:
            await asyncio.to_thread(orders.mark_reversed, store, [each for _, each in reversals])
        purchases = [
            (index, event)
            for index, event in batch.changes[Event]
            if event.order_id and standard_type(event.type) == PURCHASE
        ]
        indices = {
            orders.Order(event.user_id, event.order_id): index
            for index, event in (*purchases, *reversals)
        }
        found = await asyncio.to_thread(orders.reversal_events, store, indices) if indices else {}
        return [(indices[order], event) for order, events in found.items() for event in events]

    def _receipt(self, batch: _Batch, size: int) -> Receipt:
        ignored, rejected = len(batch.ignored), len(batch.rejected)
        accepted = size - ignored - rejected
        for outcome, count in ("accepted", accepted), ("ignored", ignored), ("rejected", rejected):
            metrics.SEGMENT.labels(outcome).inc(count)
        for name in {batch.names[index] for index in batch.ignored}:
            self._note(f"passed over {quoted(name)}")
        reasons = sorted(batch.rejected.items())
        for index, reason in reasons[:_NOTES_AN_HOUR]:
            name = batch.names.get(index, "a message")
            # A merge's reason quotes a user's id, which an erasure could not take out of the log.
            self._note(f"rejected {quoted(name)}: {_QUOTED_ID.sub('', reason)}")
        return Receipt(accepted, ignored, [{"index": at, "reason": why} for at, why in reasons])

    def _note(self, text: str) -> None:
        """Senders do not show our answers, so the log is where a site learns what it loses."""
        if text not in self._noted and len(self._noted) < _NOTES_AN_HOUR:
            self._noted[text] = None
            log.info("Segment: %s", text)


async def _each(changes: Indexed, write: Callable[[Any], Awaitable[None]]) -> dict[int, str]:
    """Returns the reasons of those that were refused."""
    refused: dict[int, str] = {}

    async def attempt(index: int, change: object) -> None:
        try:
            await write(change)
        except InvalidInput as error:
            refused[index] = str(error)

    for group in _groups(changes):
        await asyncio.gather(*(attempt(*each) for each in group))
    return refused


def _groups(changes: Indexed) -> Iterator[Indexed]:
    """Those that can be written at once. Two about one user must keep their order."""
    group: dict[str, tuple[int, Any]] = {}
    for index, change in changes:
        if (user_id := change[0]) in group or len(group) == _WRITES_TOGETHER:
            yield [*group.values()]
            group = {}
        group[user_id] = index, change
    yield [*group.values()]
