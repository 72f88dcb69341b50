"""Credits events to the lists that they came from."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, exists, select

from thawline.config.events import EventSettings
from thawline.domain.clock import DAY, SECOND
from thawline.domain.records import IMPRESSION
from thawline.experiments.registry import Record
from thawline.experiments.roster import Roster
from thawline.store import Store
from thawline.store.database import Row, among
from thawline.store.outcomes import credits
from thawline.store.schema import enrolments, events, exposures

# Lists are written behind the response, so an event can be stored before its list is.
# It is looked at again until it has been in the log for this long.
PATIENCE = 30 * SECOND

_PROGRESS = "experiments.events"
_STRIDE = 250_000
_STRAGGLERS = 7 * DAY


class _Event(NamedTuple):
    position: int
    user_id: str
    item: int
    type: str
    time: int
    value: float | None
    request_id: str


class _List(NamedTuple):
    request_id: str
    user_id: str
    time: int
    items: bytes
    placement: str
    experiment: str
    variant: str

    def shows(self, item: int) -> bool:
        return (item,) in struct.iter_unpack("<i", self.items)


_EVENTS = select(*events.c[_Event._fields]).where(
    events.c.position > bindparam("after"),
    events.c.position <= bindparam("through"),
    events.c.type != IMPRESSION,
    exists().where(enrolments.c.user_id == events.c.user_id, among(enrolments.c.experiment)),
)
_OF_USERS = select(*exposures.c[_List._fields]).where(among(exposures.c.user_id))
_NAMED = _OF_USERS.where(among(exposures.c.request_id, "requests"))
_SINCE = _OF_USERS.where(exposures.c.time >= bindparam("since"))


def credit_events(
    store: Store, records: Mapping[str, Record], weights: EventSettings, now: int
) -> None:
    """Safe to repeat: an event has at most one credit."""
    settled, seen, seen_at = store.get_setting(_PROGRESS, (0, 0, 0))
    head = store.head()
    live = {name: record for name, record in records.items() if record.stop > seen_at - _STRAGGLERS}
    for after in range(settled, head if live else 0, _STRIDE):
        with store.database.snapshot(patient=True) as session:
            found = session.rows(_EVENTS, after=after, through=after + _STRIDE, ids=list(live))
        if new := list(_credits(store, live, weights, list(map(_Event._make, found)))):
            with store.database.writing(patient=True) as session:
                session.replace(credits, new)
    if settled < head and abs(now - seen_at) >= PATIENCE:
        store.put_setting(_PROGRESS, (seen, head, now))


def _credits(
    store: Store, records: Mapping[str, Record], weights: EventSettings, batch: Sequence[_Event]
) -> Iterator[Row]:
    window = max(record.experiment.window for record in records.values())
    pairs = [*_by_request(store, batch), *_by_item(store, batch, window)]
    roster = Roster(store, records)
    roster.load({each.user_id for _, each in pairs if each.variant and not each.experiment})
    for event, source in pairs:
        if not source.variant:
            continue
        name = source.experiment or roster.experiment(source.user_id, source.placement, source.time)
        if name in records and (
            event.request_id or event.time - source.time <= records[name].experiment.window
        ):
            liked = weights.weigh(event.type, event.value) > 0
            clicked = f"{source.request_id} {event.item}" if liked else None
            yield event.position, name, source.variant, clicked


def _by_request(store: Store, batch: Sequence[_Event]) -> Iterator[tuple[_Event, _List]]:
    """An id that is unknown, or is not of a list that showed this user this item, gives nothing."""
    if not (batch := [event for event in batch if event.request_id]):
        return
    with store.exposures.database.snapshot(patient=True) as session:
        user_ids, requests = {e.user_id for e in batch}, {e.request_id for e in batch}
        found = session.rows(_NAMED, ids=user_ids, requests=requests)
    lists = {row[:2]: _List._make(row) for row in found}
    for event in batch:
        if (source := lists.get((event.request_id, event.user_id))) and source.shows(event.item):
            yield event, source


def _by_item(store: Store, batch: Sequence[_Event], window: int) -> Iterator[tuple[_Event, _List]]:
    """The latest list, on any placement, that showed the user the item."""
    if not (batch := [event for event in batch if not event.request_id]):
        return
    with store.exposures.database.snapshot(patient=True) as session:
        since = min(event.time for event in batch) - window
        found = session.rows(_SINCE, ids={event.user_id for event in batch}, since=since)
    lists = defaultdict(list)
    for source in sorted(map(_List._make, found), key=lambda each: each.time, reverse=True):
        lists[source.user_id].append(source)
    for event in batch:
        # A time in whole seconds was probably cut down from some moment within that second.
        latest = event.time if event.time % SECOND else event.time + SECOND
        for source in lists[event.user_id]:
            if source.time <= latest and source.shows(event.item):
                yield event, source
                break
