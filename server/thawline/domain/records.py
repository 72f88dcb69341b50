"""What callers write."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

Attribute = str | float | bool | list[str]
EMPTY: Mapping[str, Any] = MappingProxyType({})

IMPRESSION = "impression"
RETURN = "return"
RATING = "rating"
DWELL = "dwell"
CLICK = "click"
PURCHASE = "purchase"
WATCH = "watch"


class Event(NamedTuple):
    event_id: str
    user_id: str
    item_id: str
    type: str
    time: int
    value: float | None = None
    request_id: str = ""
    context: Mapping[str, str] = EMPTY
    order_id: str = ""


class ItemPatch(NamedTuple):
    """An upsert. None leaves a field alone. Attributes merge by key, and a None removes one."""

    item_id: str
    title: str | None = None
    text: str | None = None
    categories: Sequence[str] | None = None
    attributes: Mapping[str, Attribute | None] = EMPTY
    hidden: bool | None = None
    publish_time: int | None = None
    expire_time: int | None = None
    embedding: Sequence[float] | None = None
    image_uri: str | None = None
    clear: Sequence[str] = ()
    """Fields reset to their defaults before the rest is applied."""


class UserPatch(NamedTuple):
    """An upsert, by the rules of `ItemPatch`."""

    user_id: str
    profile: Mapping[str, Attribute | None] = EMPTY
    interests: Sequence[str] | None = None
    clear: Sequence[str] = ()
