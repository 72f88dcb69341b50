"""Enrolled users' events, the lists that they may have come from, and the credits that result."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from sqlalchemy import bindparam, exists, or_, select

from thawline.domain.clock import SECOND
from thawline.domain.log import Participation
from thawline.domain.records import IMPRESSION
from thawline.store import codec
from thawline.store.database import Row, among
from thawline.store.event_types import type_is_not
from thawline.store.experiments.definitions import NEVER
from thawline.store.rows import to_participations
from thawline.store.schema import credits, enrolments, events, exposures
from thawline.store.store import Store

_SCAN_FROM = 20_000  # with this many users, reading all lists in order beats the index

Credit = tuple[int, str, str, str | None]
"""The event's position, the experiment, the variant, and for a click a key of list and item."""


class EnrolledEvent(NamedTuple):
    position: int
    user_id: str
    item: int
    type: str
    time: int
    value: float | None
    request_id: str
    order_id: str


class ServedList(NamedTuple):
    user_id: str
    items: list[int]
    request_id: str
    time: int
    placement: str
    experiment: str
    variant: str
    route: str
    strategy: str
    sources: bytes | None
    participations: tuple[Participation, ...]
    teams: str


_EVENTS = select(*events.c[EnrolledEvent._fields]).where(
    events.c.position > bindparam("after"),
    events.c.position <= bindparam("through"),
    or_(events.c.time >= bindparam("since"), events.c.request_id != ""),
    type_is_not(IMPRESSION),
    exists().where(enrolments.c.user_id == events.c.user_id, among(enrolments.c.experiment)),
)
_ALL_LISTS = select(*exposures.c[ServedList._fields])
_SOME_LISTS = _ALL_LISTS.where(
    among(exposures.c.user_id),
    or_(among(exposures.c.request_id, "requests"), exposures.c.time >= bindparam("since")),
)


def events_of(
    store: Store, experiments: Collection[str], after: int, through: int
) -> list[EnrolledEvent]:
    """Less those that name no list and are older than any, as an imported history is."""
    since = (store.exposures.oldest_time() or NEVER) - SECOND  # a time may be in whole seconds
    with store.database.snapshot(no_timeout=True) as session:
        found = session.rows(_EVENTS, after=after, through=through, since=since, ids=experiments)
    return list(map(EnrolledEvent._make, found))


def candidate_lists(
    store: Store, batch: Sequence[EnrolledEvent], window: int
) -> Iterator[ServedList]:
    """The lists that events name, and at least the window's lists for events that name none."""
    user_ids = {event.user_id for event in batch}
    requests = {event.request_id for event in batch}
    unnamed = {event.user_id for event in batch if not event.request_id}
    with store.exposures.database.snapshot(no_timeout=True) as session:
        rows: Iterable[Row]
        if len(user_ids) >= _SCAN_FROM:
            rows = chain.from_iterable(session.stream(_ALL_LISTS))
        else:
            first = min((event.time for event in batch if not event.request_id), default=NEVER)
            rows = session.run(_SOME_LISTS, ids=user_ids, requests=requests, since=first - window)
        for row in rows:
            if row[2] in requests or row[0] in unnamed:
                items, listed = codec.unpack(row[1]).tolist(), to_participations(row[-2])
                yield ServedList._make((row[0], items, *row[2:-2], listed, row[-1]))


def save(store: Store, new: Sequence[Credit]) -> None:
    """In place of the same events' earlier credits."""
    with store.database.writing(no_timeout=True) as session:
        session.replace(credits, new)
