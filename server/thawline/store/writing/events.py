"""Recording events, in a handful of statements however many there are, and deleting one."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import (
    BigInteger,
    CompoundSelect,
    Text,
    bindparam,
    cast,
    func,
    null,
    select,
    union_all,
)

from thawline.domain import dating
from thawline.domain.clock import MINUTE, SECOND
from thawline.domain.errors import quoted
from thawline.domain.limits import CLOCK_SKEW
from thawline.domain.records import Event
from thawline.domain.writes import RecordEvents
from thawline.store import identity, rows
from thawline.store.database import Row, among
from thawline.store.schema import aliases, credits, events, items
from thawline.store.writing.commit import Commit, WriteCounts

_NO_TEXT, _NO_NUMBER = cast(null(), Text), cast(null(), BigInteger)
# One statement, since for a few events each statement costs more than its rows.
_KNOWN: CompoundSelect[Any] = union_all(
    select(items.c.item_id, _NO_TEXT, items.c.number, items.c.first_event_time).where(
        among(items.c.item_id, "items")
    ),
    select(aliases, _NO_NUMBER, _NO_NUMBER).where(among(aliases.c.alias, "users")),
    select(events.c.event_id, _NO_TEXT, _NO_NUMBER, _NO_NUMBER).where(among(events.c.event_id)),
)
_FIND = select(events.c.position, events.c.user_id).where(events.c.event_id == bindparam("event"))
_DROP = [table.delete().where(table.c.position == bindparam("at")) for table in (credits, events)]
_SET_FIRST_EVENT = (
    items.update()
    .where(items.c.number == bindparam("item"))
    .values(
        first_event_time=bindparam("time"),
        position=func.coalesce(bindparam("moved", type_=items.c.position.type), items.c.position),
    )
)
_LATEST_EVENTS = (
    select(events.c.time, events.c.user_id).order_by(events.c.position.desc()).limit(100)
)


def record(commit: Commit, batches: Sequence[RecordEvents]) -> list[WriteCounts]:
    sent = [event for batch in batches for event in batch.events]
    event_ids, user_ids = {event.event_id for event in sent}, {event.user_id for event in sent}
    stored, owners, known_items = set[str](), {}, {}
    for key, owner, number, first in commit.session.rows(
        _KNOWN, ids=event_ids, users=user_ids, items={event.item_id for event in sent}
    ):
        if number is not None:
            known_items[key] = number, first
        elif owner is not None:
            owners[key] = owner
        else:
            stored.add(key)
    erasures = commit.erasure_times(user_ids.union(owners.values()))
    refused = _erased(commit, batches, owners, erasures)
    if commit.erasure_position:  # an erased event that is sent again may carry a later time
        gone = commit.erased_events.times(event_ids - stored)
        refused = dict.fromkeys(gone, "the event was deleted, or its user was erased") | refused
    if period := commit.event_retention:  # or a second import would bring dropped events back
        old = [event.event_id for event in sent if event.time < commit.now - period]
        refused |= dict.fromkeys(old, "the event is older than storage.event_retention")
    new: list[Event] = []
    results = []
    for batch in batches:
        counts, before = WriteCounts(), len(new)
        for index, event in enumerate(batch.events):
            if event.event_id in stored:
                counts.duplicates += 1
            elif event.event_id in refused:
                counts.rejected.append((index, refused[event.event_id]))
            else:
                stored.add(event.event_id)
                new.append(event)
        counts.accepted = len(new) - before
        results.append(counts)
    if new:
        _append(commit, new, owners, _number_items(commit, new, known_items))
    return results


def delete(commit: Commit, user_id: str, event_id: str) -> WriteCounts:
    session = commit.session
    user_ids = identity.with_aliases(
        session, [identity.owners(session, [user_id]).get(user_id, user_id)]
    )
    found = [at for at, owner in session.rows(_FIND, event=event_id) if owner in user_ids]
    if not found:
        if commit.erased_events.times([event_id]):
            return WriteCounts(duplicates=1)
        return WriteCounts(rejected=[(0, f"the user has no event {quoted(event_id)}")])
    for statement in _DROP:
        session.run(statement, at=found[0])
    commit.erased_events.add([event_id], commit.now)
    commit.notify(user_ids)
    commit.erasure_position = commit.head  # so that no training starts from a model that knew it
    return WriteCounts(accepted=1)


def _erased(
    commit: Commit,
    batches: Sequence[RecordEvents],
    owners: Mapping[str, str],
    erasures: Mapping[str, int],
) -> dict[str, str]:
    """By id, the refusal of events that are, or may be, from before their user's erasure."""
    if not erasures:
        return {}
    older: set[str] = set()
    doubtful: set[str] = set()
    for batch in batches:
        for event in batch.events:
            owner = owners.get(event.user_id, event.user_id)
            erasure = max(erasures.get(event.user_id, -1), erasures.get(owner, -1))
            if erasure < 0:
                continue
            if event.time <= erasure or event.event_id in batch.undated:
                older.add(event.event_id)
            elif event.time <= erasure + CLOCK_SKEW and not _is_live(event, commit.now):
                doubtful.add(event.event_id)  # a fast clock may have stamped it before the erasure
    commit.erased_events.add(doubtful, commit.now)  # or a retry at its own time would look live
    return dict.fromkeys(older | doubtful, "the user was erased after this event")


def _is_live(event: Event, now: int) -> bool:
    """Whether it arrives at about the time that it carries."""
    return now - MINUTE <= event.time <= now + 5 * SECOND


def _append(
    commit: Commit, new: Sequence[Event], owners: Mapping[str, str], numbers: Mapping[str, int]
) -> None:
    logged: list[Row] = [
        (position, owners.get(user, user), numbers[item], kind, time, value, request,
         rows.from_mapping(context) if context else "", event_id, order)
        for position, (event_id, user, item, kind, time, value, request, context, order)
        in enumerate(new, commit.head + 1)
    ]  # fmt: skip
    commit.head += len(logged)
    commit.events += logged
    commit.newest_event_time = max(commit.newest_event_time, max([event.time for event in new]))
    commit.session.insert(events, logged)


def _number_items(
    commit: Commit, new: Sequence[Event], known: Mapping[str, tuple[int, int | None]]
) -> dict[str, int]:
    """Adds unknown items as bare ones, and keeps `first_event_time` right.

    `known` has the number and the `first_event_time` of each stored item.
    """
    earliest, newest = _first_times(commit, new)
    numbers, earlier, bare = {}, [], []
    for item_id in sorted(earliest.keys() & known):
        number, first = known[item_id]
        numbers[item_id], time = number, earliest.pop(item_id)
        if time is not None and (first is None or not dating.EARLIEST <= first <= time):
            # Workers do not trust a late event on its own, so they must read the item again.
            moved = commit.next_position() if time < newest - dating.LATE else None
            earlier.append({"item": number, "time": time, "moved": moved})
    for item_id, time in earliest.items():
        item = commit.new_item(item_id)
        numbers[item_id] = item.number
        bare.append(item._replace(first_event_time=time, position=commit.next_position()))
    commit.session.run_many(_SET_FIRST_EVENT, earlier)
    commit.session.insert(items, [rows.from_item(item) for item in bare])
    return numbers


def _first_times(commit: Commit, new: Sequence[Event]) -> tuple[dict[str, int | None], int]:
    """Each item's earliest plausible time among these events, and the newest time so far."""
    newest = commit.newest_event_time or commit.now
    times, floor = [event.time for event in new], newest - dating.LATE
    if min(times) < floor:
        witnesses = [(event.time, event.user_id) for event in new]
        witnesses += [(time, user) for time, user in commit.session.rows(_LATEST_EVENTS)]
        floor = min(floor, dating.corroborated_from(witnesses, commit.newest_event_time > 0))
    floor = max(floor, dating.EARLIEST)
    earliest: dict[str, int | None] = dict.fromkeys([event.item_id for event in new])
    for event in new:
        if floor <= event.time <= (earliest[event.item_id] or event.time):
            earliest[event.item_id] = event.time
    return earliest, max(newest, *times)
