"""The reads that serving waits for: the log's tail, and users' histories."""

from collections.abc import Collection
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Select, Table, bindparam, select

from thawline.domain.log import Entries, StoredUser
from thawline.domain.records import IMPRESSION
from thawline.store import identity, rows
from thawline.store.database import Row, Session, among
from thawline.store.event_types import type_is_not
from thawline.store.schema import events, items, log, notices, served


def _in_range(table: Table, columns: int) -> Select[Any]:
    position = table.c.position
    query = select(*list(table.columns)[:columns]).order_by(position)
    return query.where(position > bindparam("after"), position <= bindparam("through"))


HEAD = select(log.c.head)
_EVENTS = _in_range(events, 8).add_columns(events.c.order_id)
_SERVED = _in_range(served, 5)
_NOTICES = _in_range(notices, 3).add_columns(notices.c.profile_only)
_ITEMS = _in_range(items, len(items.columns))
_HISTORY = select(events.c.item, events.c.time, events.c.type, events.c.value).where(
    events.c.position <= bindparam("through"), type_is_not(IMPRESSION)
)
_ORDER = events.c.user_id, events.c.time, events.c.position
_ONE_HISTORY = _HISTORY.where(events.c.user_id == bindparam("user")).order_by(*_ORDER)
_HISTORIES = _HISTORY.add_columns(events.c.user_id).where(among(events.c.user_id)).order_by(*_ORDER)


def only_events(session: Session, after: int, items_after: int, limit: int) -> Entries | None:
    """The rest of the log, if that is nothing, or up to `limit` events and nothing else."""
    head = session.value(HEAD)
    if head <= min(after, items_after):
        return Entries(after, head)
    if after <= items_after and head - after <= limit:
        found = session.rows(_EVENTS, after=after, through=head)
        if len(found) == head - after:
            return Entries(head, head, events=rows.to_events(found))
    return None


def entries(session: Session, after: int, items_after: int, limit: int) -> Entries:
    head = session.value(HEAD)
    through = max(after, min(head, after + limit))
    changed = session.rows(_NOTICES, after=after, through=through)
    upserted = {user_id for _, user_id, _, profile_only in changed if profile_only}
    return Entries(
        position=through,
        head=head,
        items=[rows.to_item(row) for row in session.rows(_ITEMS, after=items_after, through=head)],
        events=rows.to_events(session.rows(_EVENTS, after=after, through=through)),
        served=[rows.to_served(row) for row in session.rows(_SERVED, after=after, through=through)],
        changed_users=[user_id for _, user_id, _, profile_only in changed if not profile_only],
        erased_users=[user_id for _, user_id, erased, _ in changed if erased],
        profiles=list(identity.profiles(session, upserted).values()) if upserted else (),
    )


def users(session: Session, user_ids: Collection[str], position: int) -> dict[str, StoredUser]:
    owners = identity.owners(session, user_ids)
    found = identity.profiles(session, {owners.get(user_id, user_id) for user_id in user_ids})
    for user_id, history in _histories(session, found, position).items():
        found[user_id] = found[user_id]._replace(events=history)
    return {user_id: found[owners.get(user_id, user_id)] for user_id in user_ids}


def _histories(session: Session, user_ids: Collection[str], position: int) -> dict[str, list[Row]]:
    if len(user_ids) == 1:  # the usual case, in which the driver's rows are the answer as they are
        (user_id,) = user_ids
        history = session.rows(_ONE_HISTORY, user=user_id, through=position)
        return {user_id: history} if history else {}
    found = session.rows(_HISTORIES, ids=user_ids, through=position)
    return {user: [row[:4] for row in group] for user, group in groupby(found, itemgetter(4))}
