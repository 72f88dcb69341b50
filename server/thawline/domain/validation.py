"""The rules for records, whether they come from a call or from a file."""

import math
from collections.abc import Collection, Mapping, Sequence

from thawline.domain import limits
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.notes import KEYWORD_LENGTH, MAX_APPEAL, MAX_KEYWORDS, Notes
from thawline.domain.records import RATING, Attribute, Event, ItemPatch, UserPatch

_CENTURY = 36_525 * DAY
_FLOAT32_MAX = 3.4e38


def check_text(field: str, text: str, length: int) -> None:
    if len(text) > length:
        raise InvalidInput(f"{field} is longer than {length} characters")
    if "\0" in text:
        raise InvalidInput(f"{field} contains a NUL character")


def check_id(field: str, text: str) -> None:
    if not text:
        raise InvalidInput(f"{field} is empty")
    check_text(field, text, limits.ID_LENGTH)


def check_size(field: str, values: Collection[object], size: int) -> None:
    if len(values) > size:
        raise InvalidInput(f"{field} has {len(values)} entries; the limit is {size}")


def check_count(count: int) -> None:
    if not 1 <= count <= limits.COUNT:
        raise InvalidInput(f"count must be from 1 to {limits.COUNT}")


def check_texts(field: str, texts: Sequence[str], length: int = limits.VALUE_LENGTH) -> None:
    check_size(field, texts, limits.FIELDS)
    for text in texts:
        check_text(field, text, length)


def check_attributes(field: str, attributes: Mapping[str, Attribute | None]) -> None:
    check_size(field, attributes, limits.FIELDS)
    for key, value in attributes.items():
        check_id(f"a key of {field}", key)
        name = f"{field}.{key}"
        if isinstance(value, str):
            check_text(name, value, limits.VALUE_LENGTH)
        elif isinstance(value, int | float):
            if not math.isfinite(value):
                raise InvalidInput(f"{name} is not a finite number")
        elif isinstance(value, list) and all(isinstance(entry, str) for entry in value):
            check_texts(name, value)
        elif value is not None:
            raise InvalidInput(f"{name} must be a string, a number, a boolean or a list of strings")


def check_event(event: Event, now: int) -> None:
    check_id("event_id", event.event_id)
    check_id("user_id", event.user_id)
    check_id("item_id", event.item_id)
    check_id("type", event.type)
    _check_time("event_time", event.time, 0, now + limits.CLOCK_SKEW)
    if event.value is None:
        if event.type == RATING:
            raise InvalidInput("value is missing, and a rating needs one")
    elif not math.isfinite(event.value):
        raise InvalidInput("value is not a finite number")
    if event.request_id:
        check_id("request_id", event.request_id)
    if event.order_id:
        check_id("order_id", event.order_id)
    if event.context:
        check_attributes("context", event.context)


def check_item(item: ItemPatch, now: int) -> None:
    check_id("item_id", item.item_id)
    check_text("title", item.title or "", limits.TITLE_LENGTH)
    check_text("text", item.text or "", limits.TEXT_LENGTH)
    check_text("image_uri", item.image_uri or "", limits.VALUE_LENGTH)
    check_texts("categories", item.categories or (), limits.ID_LENGTH)
    check_attributes("attributes", item.attributes)
    _check_clear(item)
    for field, time in ("publish_time", item.publish_time), ("expire_time", item.expire_time):
        if time is not None:
            _check_time(field, time, -10 * _CENTURY, now + _CENTURY)
    if item.embedding is not None:
        check_size("embedding", item.embedding, limits.EMBEDDING_SIZE)
        if not all(abs(number) < _FLOAT32_MAX for number in item.embedding):
            raise InvalidInput("embedding holds a number that is not finite")


def check_notes(notes: Notes) -> None:
    if notes.appeal is not None and not 0 <= notes.appeal <= MAX_APPEAL:
        raise InvalidInput(f"notes.appeal must be from 0 to {MAX_APPEAL}")
    check_size("notes.keywords", notes.keywords, MAX_KEYWORDS)
    check_texts("notes.keywords", notes.keywords, KEYWORD_LENGTH)
    check_text("notes.model", notes.model, limits.VALUE_LENGTH)


def check_user(user: UserPatch) -> None:
    check_id("user_id", user.user_id)
    check_attributes("profile", user.profile)
    check_texts("interests", user.interests or ())
    _check_clear(user)


def _check_time(field: str, time: int, earliest: int, latest: int) -> None:
    if time > latest:
        raise InvalidInput(f"{field} is in the future (milliseconds sent as seconds?)")
    if time < earliest:
        raise InvalidInput(f"{field} is too far in the past")


def _check_clear(patch: ItemPatch | UserPatch) -> None:
    fields = patch._fields[1:-1]
    for name in patch.clear:
        if name not in fields:
            raise InvalidInput(f"clear names {quoted(name)}, not one of {', '.join(fields)}")
