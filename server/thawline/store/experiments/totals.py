"""Adds each served list to running totals exactly once, whoever else is doing the same."""

import json
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Select, Table, bindparam, func, select

from thawline.domain.log import Participation
from thawline.store import codec, identity
from thawline.store.database import Row, Session, among
from thawline.store.rows import to_participations
from thawline.store.schema import exposures, list_speeds, list_totals, log, settings
from thawline.store.store import Store

_BOOKMARK = "experiments.lists"
_PAGE = 20_000
_MAX_USERS = 250_000  # in one commit, which holds up the log's writers

_E = exposures.c
_REQUEST = select(_E.request_id).where(_E.id == bindparam("id"))
# The `+ 0` makes the database walk the index on time, and not sort every row.
_NEWEST = select(_E.time).where(_E.id + 0 <= bindparam("id")).order_by(_E.time.desc()).limit(1)
_FIND = select(_E.id).where(_E.request_id == bindparam("request"))
_FIRST_AFTER = select(func.min(_E.id)).where(_E.time > bindparam("time"))
_LISTS = select(
    *_E["user_id", "experiment", "variant", "participations", "placement", "time"],
    *_E["latency", "degraded"],
    codec.item_count(_E["items"]),
).where(_E.id > bindparam("after"), _E.id <= bindparam("through"), _E.variant != "")
_SETTING = select(settings.c.value).where(settings.c.name == _BOOKMARK)
_ERASURE = select(log.c.database_id, log.c.erasure_time)

Counts = dict[Row, list[int]]


class Bookmark(NamedTuple):
    """The last list that was counted."""

    id: int = 0
    request_id: str = ""
    time: int = -1
    """Of the newest one."""


class CountedList(NamedTuple):
    user_id: str
    experiment: str
    variant: str
    participations: tuple[Participation, ...]
    placement: str
    time: int
    latency: float
    degraded: bool
    slots: int


class Batch(ABC):
    """What one commit adds to the totals."""

    def __init__(self) -> None:
        self.totals: Counts = defaultdict(lambda: [0, 0])
        """Lists and slots, by (user id, experiment, variant)."""
        self.speeds: Counts = defaultdict(lambda: [0, 0])
        """Lists and degraded lists, by (experiment, variant, latency bucket)."""

    @abstractmethod
    def add(self, lists: list[CountedList]) -> None: ...


def add_new_lists(store: Store, new_batch: Callable[[], Batch]) -> None:
    last = store.exposures.last_id()
    while _add_batch(store, new_batch(), last):
        pass


def _add_batch(store: Store, batch: Batch, last: int) -> bool:
    """Whether there may be more to do."""
    with store.database.reading() as session:
        saved, ((_, erasure_time),) = session.value(_SETTING), session.rows(_ERASURE)
    with store.exposures.database.snapshot(no_timeout=True) as session:
        mark = Bookmark(*json.loads(saved or "[]"))
        if (after := _resume(session, mark, last)) >= last:
            return False
        while after < last and len(batch.totals) < _MAX_USERS:
            through = min(after + _PAGE, last)
            found = session.rows(_LISTS, after=after, through=through)
            batch.add([CountedList._make((*r[:3], to_participations(r[3]), *r[4:])) for r in found])
            after = through
        newest = max(mark.time, session.value(_NEWEST, id=after) or -1)
        mark = Bookmark(after, session.value(_REQUEST, id=after) or "", newest)
    with store.database.writing(no_timeout=True) as session:
        if session.value(_SETTING) == saved:
            _add(session, list_totals, _without_erased(session, batch.totals, erasure_time))
            _add(session, list_speeds, batch.speeds)
            session.replace(settings, [(_BOOKMARK, json.dumps(mark))])
    return True


def _resume(session: Session, mark: Bookmark, last: int) -> int:
    """The bookmarked list may be gone, or have another id after a copy or a restore."""
    if mark.id <= last and session.value(_REQUEST, id=mark.id) in (mark.request_id, None):
        return mark.id
    if found := session.value(_FIND, request=mark.request_id):
        return int(found)
    return int(session.value(_FIRST_AFTER, time=mark.time) or last + 1) - 1


def _without_erased(session: Session, totals: Counts, since: int) -> Counts:
    """Leaves out whoever was erased while their lists were being counted."""
    ((database_id, erasure_time),) = session.rows(_ERASURE)
    if erasure_time == since:
        return totals
    erased = identity.Tombstones(session, database_id, "user").times({key[0] for key in totals})
    return {key: counts for key, counts in totals.items() if erased.get(key[0], since) <= since}


def _add(session: Session, table: Table, counts: Counts) -> None:
    for row in session.rows(_by_key(table), ids={key[0] for key in counts}):
        pair = counts.setdefault(row[:3], [0, 0])
        pair[0] += row[3]
        pair[1] += row[4]
    session.replace(table, sorted((*key, *pair) for key, pair in counts.items()))


@cache
def _by_key(table: Table) -> Select[Any]:
    return select(table).where(among(table.columns[0]))
