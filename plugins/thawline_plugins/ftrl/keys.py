"""Requests and items as hash keys that are the same in every process."""

import math
import zlib
from collections.abc import Mapping
from functools import lru_cache
from itertools import islice

import numpy as np

from thawline.plugin import Attribute, Catalogue, Ints

CATEGORIES = 3
ITEM_KEYS = 2 + CATEGORIES
NUMBER = 1
"""Where an item's keys hold its number."""

_FIELDS = 8
_CONSTANT = 2**40


def of_user(user_id: str) -> int:
    return _hash(user_id) if user_id else -1


def of_item(catalogue: Catalogue, item: int) -> tuple[int, ...]:
    return _CONSTANT, item, *_of_categories(catalogue[item].categories[:CATEGORIES])


def of_request(
    catalogue: Catalogue, last: int, context: Mapping[str, str], profile: Mapping[str, Attribute]
) -> Ints:
    """`last` is the item that the user chose last, or -1."""
    keys = [key for key in of_item(catalogue, last) if key >= 0] if last >= 0 else [_CONSTANT]
    for prefix, fields in ("context", context), ("profile", profile):
        for name in islice(sorted(fields), _FIELDS):
            keys += [_hash(f"{prefix}.{name}={value}") for value in _values(fields[name])]
    return np.array(keys)


@lru_cache(1 << 14)
def _of_categories(categories: tuple[str, ...]) -> tuple[int, ...]:
    keys = [_hash(category) for category in categories]
    return (*keys, *[-1] * (CATEGORIES - len(keys)))


def _values(value: Attribute) -> list[str]:
    if isinstance(value, list):
        return value[:CATEGORIES]
    if isinstance(value, str | bool):
        return [str(value)]
    # Numbers within about a third of each other share a key.
    return [str(round(math.copysign(4 * math.log1p(abs(value)), value)))]


def _hash(text: str) -> int:
    """Above every item's number."""
    return 2**32 + zlib.crc32(text.encode())
