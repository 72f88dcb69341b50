"""Orders that are refunded or cancelled as a whole, which may be reported before the order is.

Such a reversal is kept as a tombstone, and becomes events once the order has lines.
"""

from collections.abc import Collection, Iterator, Sequence
from hashlib import blake2b
from itertools import product
from typing import NamedTuple

from sqlalchemy import bindparam, select

from thawline.domain.event_types import REVERSALS, standard_type
from thawline.domain.records import PURCHASE, Event
from thawline.store import identity, rows
from thawline.store.database import Session
from thawline.store.event_types import type_is_not
from thawline.store.schema import events, items
from thawline.store.store import Store

_LINES = (
    select(events, items.c.item_id)
    .join(items, items.c.number == events.c.item)
    .where(events.c.user_id == bindparam("user"), events.c.order_id == bindparam("order"))
    .where(~type_is_not(PURCHASE))
    .order_by(events.c.position)
)


class Order(NamedTuple):
    user_id: str
    order_id: str


def mark_reversed(store: Store, reversals: Sequence[Event]) -> None:
    """Each is an event without an item."""
    with store.database.writing() as session:
        tombstones = identity.Tombstones(session, store.database_id, "order")
        for each in reversals:
            tombstones.add([_key(each.user_id, each.order_id, standard_type(each.type))], each.time)


def reversal_events(store: Store, orders: Collection[Order]) -> dict[Order, list[Event]]:
    """For those that are marked, an event for each stored line, with the same id every time."""
    found: dict[Order, list[Event]] = {}
    with store.database.snapshot() as session:
        owners = identity.owners(session, {order.user_id for order in orders})
        users = {order: owners.get(order.user_id, order.user_id) for order in orders}
        aliases = identity.aliases_of(session, set(users.values()))
        keys = [
            (_key(user_id, order.order_id, kind), order, kind)
            for order, user in users.items()
            for user_id, kind in product([user, *aliases.get(user, ())], REVERSALS)
        ]
        tombstones = identity.Tombstones(session, store.database_id, "order")
        times = tombstones.times([key for key, *_ in keys])
        for key, order, kind in keys:
            if key in times:
                undone = _undone(session, users[order], order.order_id, kind, times[key])
                found.setdefault(order, []).extend(undone)
    return found


def _key(user_id: str, order_id: str, kind: str) -> str:
    return f"{user_id}\0{order_id}\0{kind}"


def _undone(session: Session, user_id: str, order_id: str, kind: str, time: int) -> Iterator[Event]:
    for line in map(rows.to_sent_event, session.rows(_LINES, user=user_id, order=order_id)):
        event_id = blake2b(f"{line.event_id}\0{kind}".encode(), digest_size=16).hexdigest()
        # Only a later event undoes a purchase, and the two senders' clocks may differ.
        after = max(time, line.time + 1)
        yield Event(event_id, user_id, line.item_id, kind, after, line.value, order_id=order_id)
