"""Credits events to the lists that they came from."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import bindparam, exists, or_, select

from thawline.config.events import EventSettings
from thawline.domain.clock import DAY, SECOND
from thawline.domain.records import IMPRESSION
from thawline.experiments.registry import Record
from thawline.experiments.roster import Roster
from thawline.store import Store
from thawline.store.database import Row, among
from thawline.store.event_types import type_is_not
from thawline.store.outcomes import NEVER, credits
from thawline.store.schema import enrolments, events, exposures

# Lists are written behind the response, so an event can be stored before its list is.
# It is looked at again until it has been in the log for this long.
PATIENCE = 30 * SECOND

_PROGRESS = "experiments.events"
_STRIDE = 250_000
_SCAN_FROM = 20_000  # with this many users, reading all lists in order beats the index
_STRAGGLERS = 7 * DAY  # how long after an experiment's end its events may still arrive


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
    time: int
    placement: str
    experiment: str
    variant: str


_EVENTS = select(*events.c[_Event._fields]).where(
    events.c.position > bindparam("after"),
    events.c.position <= bindparam("through"),
    type_is_not(IMPRESSION),
    exists().where(enrolments.c.user_id == events.c.user_id, among(enrolments.c.experiment)),
)
_ALL_LISTS = select(*exposures.c[("user_id", "items", *_List._fields)])
_SOME_LISTS = _ALL_LISTS.where(
    among(exposures.c.user_id),
    or_(among(exposures.c.request_id, "requests"), exposures.c.time >= bindparam("since")),
)


def credit_events(
    store: Store, records: Mapping[str, Record], weights: EventSettings, now: int
) -> None:
    """Safe to repeat: an event has at most one credit."""
    settled, seen, seen_at = store.get_setting(_PROGRESS, (0, 0, 0))
    head = store.head()
    live = {name: record for name, record in records.items() if record.stop > seen_at - _STRAGGLERS}
    for after in range(settled, head if live else 0, _STRIDE):
        with store.database.snapshot(no_timeout=True) as session:
            found = session.rows(_EVENTS, after=after, through=after + _STRIDE, ids=list(live))
        if new := list(_credits(store, live, weights, list(map(_Event._make, found)))):
            with store.database.writing(no_timeout=True) as session:
                session.replace(credits, new)
    if settled < head and abs(now - seen_at) >= PATIENCE:
        store.put_setting(_PROGRESS, (seen, head, now))


def _credits(
    store: Store, records: Mapping[str, Record], weights: EventSettings, batch: Sequence[_Event]
) -> Iterator[Row]:
    window = max(record.experiment.window for record in records.values())
    pairs = [pair for pair in _sources(store, batch, window) if pair[1].variant]
    roster = Roster(store, records)
    roster.load({event.user_id for event, source in pairs if not source.experiment})
    for event, source in pairs:
        name = source.experiment or roster.experiment(event.user_id, source.placement, source.time)
        if name in records and (
            event.request_id or event.time - source.time <= records[name].experiment.window
        ):
            liked = weights.weigh(event.type, event.value) > 0
            clicked = f"{source.request_id} {event.item}" if liked else None
            yield event.position, name, source.variant, clicked


def _sources(store: Store, batch: Sequence[_Event], window: int) -> list[tuple[_Event, _List]]:
    """Of the lists that showed an event's user its item: the one it names, or else the latest."""
    named: dict[str, dict[int, list[_Event]]] = defaultdict(dict)
    unnamed: dict[str, dict[int, list[_Event]]] = defaultdict(dict)
    for event in batch:
        group = named[event.request_id] if event.request_id else unnamed[event.user_id]
        group.setdefault(event.item, []).append(event)
    found: dict[int, _List] = {}
    for row in _candidates(store, batch, window):
        for waiting in named.get(row[2]), unnamed.get(row[0]):
            if waiting:
                for item in struct.unpack(f"<{len(row[1]) // 4}i", row[1]):
                    if item in waiting:
                        _offer(_List._make(row[2:]), row[0], waiting[item], found)
    return [(event, found[event.position]) for event in batch if event.position in found]


def _offer(source: _List, user_id: str, events: list[_Event], found: dict[int, _List]) -> None:
    for event in events:
        # A time in whole seconds was probably cut down from some moment within that second.
        latest = event.time if event.time % SECOND else event.time + SECOND
        is_latest = found.get(event.position, source).time <= source.time <= latest
        if event.user_id == user_id and (event.request_id or is_latest):
            found[event.position] = source


def _candidates(store: Store, batch: Sequence[_Event], window: int) -> Iterator[Row]:
    user_ids = {event.user_id for event in batch}
    with store.exposures.database.snapshot(no_timeout=True) as session:
        if len(user_ids) >= _SCAN_FROM:
            yield from chain.from_iterable(session.stream(_ALL_LISTS))
        elif batch:
            requests = {event.request_id for event in batch}
            first = min((event.time for event in batch if not event.request_id), default=NEVER)
            yield from session.run(
                _SOME_LISTS, ids=user_ids, requests=requests, since=first - window
            )
