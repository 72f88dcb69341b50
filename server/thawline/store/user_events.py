"""One user's events as they were sent, newest first, a page at a time."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select, tuple_

from thawline.domain.errors import InvalidInput
from thawline.domain.event_types import spellings, standard_type
from thawline.domain.records import IMPRESSION, Event
from thawline.store import identity, rows
from thawline.store.database import among
from thawline.store.event_types import NORMALISED_TYPE, type_is_not
from thawline.store.schema import events, items
from thawline.store.store import Store

_END = 2**63 - 1
_BEFORE = (bindparam(name, type_=events.c.time.type) for name in ("time", "position"))
_PAGE = (
    select(events, items.c.item_id)
    .join(items, items.c.number == events.c.item)
    .where(events.c.user_id == bindparam("user"))
    .where(tuple_(events.c.time, events.c.position) < tuple_(*_BEFORE))
    .order_by(events.c.time.desc(), events.c.position.desc())
    .limit(bindparam("most"))
)
_OF_TYPES = _PAGE.where(among(NORMALISED_TYPE, "types"))
_BUT_IMPRESSIONS = _PAGE.where(type_is_not(IMPRESSION))


def page(
    store: Store, user_id: str, types: Sequence[str], count: int, token: str
) -> tuple[list[Event], str]:
    """With the token of the next page, if there is one. A type covers its synonyms."""
    time, position = _decode(token) if token else (_END, _END)
    with store.database.snapshot() as session:
        owner = identity.owners(session, [user_id]).get(user_id, user_id)
        bounds = {"user": owner, "time": time, "position": position, "most": count + 1}
        if types:
            names = spellings(*map(standard_type, types))
            found = session.rows(_OF_TYPES, types=names, **bounds)
        else:
            found = session.rows(_BUT_IMPRESSIONS, **bounds)
    sent = [rows.to_sent_event(row) for row in found[:count]]
    return sent, f"{sent[-1].time:x}.{found[count - 1][0]:x}" if len(found) > count else ""


def _decode(token: str) -> tuple[int, int]:
    try:
        time, position = (int(part, 16) for part in token.split("."))
        if abs(time) <= _END and abs(position) <= _END:
            return time, position
    except ValueError:
        pass
    raise InvalidInput("page_token is not one that this service gave out")
