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
from thawline.domain.records import Event, UserPatch
from thawline.domain.time_slice import TimeSlice
from thawline.rpc.segment import messages
from thawline.rpc.segment.messages import Erasure, Merge, Reversal
from thawline.service import Service, metrics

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
        refused = await _each(changes[Merge], lambda merge: writer.merge_users(*merge))
        await self._record(batch, changes[Event])
        # An erased user is refused until a new event, which this batch may just have brought.
        again = [(index, merge) for index, merge in changes[Merge] if index in refused]
        refused = await _each(again, lambda merge: writer.merge_users(*merge))
        await self._record(batch, await self._order_lines(batch))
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
                change = None
                for change in messages.changes(message, self._service.config):
                    batch.changes[type(change)].append((index, change))
                if change is None:
                    batch.ignored.add(index)
            except InvalidInput as error:
                batch.rejected[index] = str(error)
        return batch

    async def _record(self, batch: _Batch, events: Indexed) -> None:
        for first in range(0, len(events), limits.BATCH_SIZE):
            part = events[first : first + limits.BATCH_SIZE]
            outcome = await self._writer.record_events([event for _, event in part])
            for at, reason in outcome.rejected:
                batch.rejected.setdefault(part[at][0], reason)

    async def _order_lines(self, batch: _Batch) -> Indexed:
        events: list[tuple[int, Event]] = []
        for index, (template,) in batch.changes[Reversal]:
            read = self._service.store.order_lines
            lines = await asyncio.to_thread(read, template.user_id, template.order_id)
            if not lines:
                batch.rejected[index] = "it lists no products, and its order is not stored"
            undone = (template._replace(item_id=item_id, value=value) for item_id, value in lines)
            events += [(index, event) for event in messages.numbered(undone)]
        return events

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
