"""Fields and literals as floats, so that every comparison is one pass over an array."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from thawline.domain.log import Item
from thawline.plugin import Floats

Kind = Literal["text", "number", "boolean", "time", "presence"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


BUILT_IN: dict[str, Callable[[Item], Any]] = {
    "category": attrgetter("categories"),
    "item_id": attrgetter("item_id"),
    "title": lambda item: item.title or None,
    "publish_time": attrgetter("shown_from"),
}
ATTRIBUTE = "attributes."
"""Every other field is an attribute, and has this prefix once parsed."""


def field_name(written: str) -> str:
    return written if written in BUILT_IN or written.startswith(ATTRIBUTE) else ATTRIBUTE + written


def read(items: Sequence[Item], field: str) -> list[Any]:
    if field in BUILT_IN:
        return list(map(BUILT_IN[field], items))
    key = field.removeprefix(ATTRIBUTE)
    return [item.attributes.get(key) for item in items]


def text_code(text: str) -> float:
    """Two texts share a code once in 2**53 pairs, which spares a table of all distinct texts.

    Codes are stored with the model, so every process must find the same.
    """
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=7).digest()
    return float(int.from_bytes(digest) >> 3)


def text_codes(texts: Iterable[str]) -> Floats:
    return np.fromiter(map(text_code, texts), np.float64)


def time_code(text: str) -> float:
    """An ISO 8601 time in microseconds, taken as UTC if it names no zone; else NaN."""
    if not _DATE.match(text):
        return math.nan
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        return math.nan
    return (time.replace(tzinfo=time.tzinfo or UTC) - _EPOCH) / timedelta(microseconds=1)


def coders(field: str, kind: Kind) -> dict[type, Callable[[Any], float]]:
    """The types of stored value that a literal of this kind can be compared with."""
    if kind == "presence":
        return dict.fromkeys((str, int, float, bool, list, tuple), _presence)
    if kind == "text":
        return {str: text_code}
    if kind == "time":
        return {int: float} if field == "publish_time" else {str: time_code}
    return {bool: float} if kind == "boolean" else {int: float, float: float}


def _presence(value: object) -> float:
    return math.nan if value in ([], ()) else 0.0
