"""The items that a language model has yet to read."""

from collections import Counter
from collections.abc import Collection, Iterator

from sqlalchemy import bindparam, func, or_, select

from thawline.domain.log import Item
from thawline.store import rows
from thawline.store.database import SMALL_PAGE, among
from thawline.store.schema import events, items, log
from thawline.store.store import Store

_LATEST_EVENTS, _LATEST_LISTS = 100_000, 10_000

_SHOWABLE = select(items.c.position, items).where(
    ~items.c.hidden,
    ~items.c.deleted,
    or_(items.c.expire_time.is_(None), items.c.expire_time > bindparam("now")),
    or_(items.c.title != "", items.c.text != "", items.c.categories != ""),
)
_WITHOUT_NOTES = _SHOWABLE.where(items.c.notes == "")
_ITEMS = select(items).where(among(items.c.number))
_ITEM_COUNT = select(log.c.item_count)
_EVENT_COUNTS = (
    select(events.c.item, func.count())
    .where(events.c.position > bindparam("after"))
    .group_by(events.c.item)
)


def readable(store: Store, after: int, now: int, with_notes: bool) -> Iterator[Item]:
    """The items changed after a position that have some text, and that lists may show."""
    query = _SHOWABLE if with_notes else _WITHOUT_NOTES
    for page in store.database.pages(query, after, SMALL_PAGE, now=now):
        yield from (rows.to_item(row[1:]) for row in page)


def by_number(store: Store, numbers: Collection[int]) -> list[Item]:
    with store.database.reading() as session:
        found = {row[0]: rows.to_item(row) for row in session.rows(_ITEMS, ids=numbers)}
    return [found[number] for number in numbers]


def item_count(store: Store) -> int:
    with store.database.reading() as session:
        return int(session.value(_ITEM_COUNT))


def times_shown(store: Store) -> Counter[int]:
    """By item, in the latest lists and events. An imported log has only events."""
    after = store.head() - _LATEST_EVENTS
    with store.database.reading() as session:
        counts: Counter[int] = Counter(dict(session.rows(_EVENT_COUNTS, after=after)))
    for exposure in store.exposures.latest(_LATEST_LISTS):
        counts.update(exposure.items.tolist())
    return counts
