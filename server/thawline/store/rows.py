"""Between records and table rows."""

import json
import sys
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from thawline.domain.log import Exposure, Item, LoggedEvent, Participation, Served, StoredUser
from thawline.domain.notes import Notes
from thawline.domain.records import EMPTY, Event
from thawline.store import codec
from thawline.store.database import Row

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode


def from_mapping(mapping: Mapping[str, Any]) -> str:
    return _encode(dict(mapping)) if mapping else ""


def to_mapping(text: str) -> Mapping[str, Any]:
    return json.loads(text) if text else EMPTY


def from_texts(texts: Sequence[str]) -> str:
    return _encode(list(texts)) if texts else ""


def to_texts(text: str) -> tuple[str, ...]:
    return tuple(json.loads(text)) if text else ()


def from_item(item: Item) -> Row:
    encoded = from_texts(item.categories), from_mapping(item.attributes)
    return (*item[:4], *encoded, *item[6:-1], _encode(item.notes) if item.notes else "")


def to_item(row: Row) -> Item:
    parsed = to_texts(row[4]), to_mapping(row[5]), bool(row[6])
    flags = bool(row[11]), bool(row[12])
    return Item._make((*row[:4], *parsed, *row[7:11], *flags, *row[13:-1], _to_notes(row[-1])))


def _to_notes(text: str) -> Notes | None:
    if not text:
        return None
    appeal, keywords, model = json.loads(text)
    # A catalogue repeats few words many times, and every worker holds it in memory.
    return Notes(appeal, tuple(map(sys.intern, keywords)), sys.intern(model))


def to_events(rows: Sequence[Row]) -> list[LoggedEvent]:
    return [LoggedEvent._make((*row[:7], to_mapping(row[7]), row[-1])) for row in rows]


def to_sent_event(row: Row) -> Event:
    """From an event's row, followed by its item's id."""
    _, user_id, _, kind, time, value, request, context, event_id, order, item_id = row
    return Event(event_id, user_id, item_id, kind, time, value, request, to_mapping(context), order)


def from_user(user: StoredUser) -> Row:
    return user.user_id, user.unit, from_mapping(user.profile), from_texts(user.interests)


def to_user(row: Row) -> StoredUser:
    return StoredUser(row[0], row[1], to_mapping(row[2]), to_texts(row[3]))


def from_served(counts: Served, position: int) -> Row:
    views = np.asarray(counts.views, "<f8")
    return position, counts.strategy, counts.time, codec.pack(counts.items), views.tobytes()


def to_served(row: Row) -> Served:
    position, strategy, time, items, views = row
    numbers = codec.unpack(items).tolist()
    return Served(strategy, time, numbers, np.frombuffer(views, "<f8").tolist(), position)


@lru_cache(maxsize=1024)
def from_participations(participations: tuple[Participation, ...]) -> str:
    return _encode(participations) if participations else ""


@lru_cache(maxsize=1024)
def to_participations(text: str) -> tuple[Participation, ...]:
    return tuple(map(Participation._make, json.loads(text))) if text else ()


def from_exposure(exposure: Exposure, writer: str) -> Row:
    items, sources = codec.pack(exposure.items), codec.pack_sources(exposure.sources)
    listed = from_participations(exposure.participations)
    return writer, *exposure[:3], items, *exposure[4:13], sources, listed, exposure.teams


def to_exposure(row: Row) -> Exposure:
    served = *row[2:5], codec.unpack(row[5]), *row[6:10], bool(row[10]), *row[11:15]
    return Exposure._make((*served, (), to_participations(row[16]), row[17]))
