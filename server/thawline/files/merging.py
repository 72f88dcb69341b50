"""Many rows about one item or user, as one record."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from thawline.domain import limits
from thawline.domain.errors import InvalidInput
from thawline.files.record_rows import Fields

_POOLED = ("categories", "tags", "interests")


def merge(rows: Sequence[Fields]) -> Fields:
    """Lists are pooled. Otherwise the value that most rows give wins, and of equals the last."""
    # In a shop's log, lines without a customer hold stock-keeping notes such as "damaged".
    rows = [row for row in rows if row.get("has user", True)]
    if not rows:
        raise InvalidInput("no row for this item has a user")
    if len(rows) == 1:
        return rows[0]
    merged: Fields = {}
    is_log = any("has user" in row for row in rows)
    for name, values in _by_name(rows).items():
        if name == "attributes":
            merged[name] = {key: _most_given(given) for key, given in _by_name(values).items()}
        elif name in _POOLED:
            merged[name] = _by_frequency(e for entries in values for e in entries)[: limits.FIELDS]
        elif name == "image":  # a shop lists the main picture first
            merged[name] = values[0]
        elif name == "text" and is_log:  # each user's own words: tags, reviews
            merged[name] = "\n".join(_by_frequency(values))[: limits.TEXT_LENGTH]
        else:
            merged[name] = _most_given(values)
    return merged


def _by_name(rows: Iterable[Fields]) -> dict[str, list[Any]]:
    values = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            values[name].append(value)
    return values


def _by_frequency(texts: Iterable[str]) -> list[str]:
    return [text for text, _ in Counter(texts).most_common()]


def _most_given(values: list[Any]) -> Any:
    counts = Counter(map(repr, values))
    return max(reversed(values), key=lambda value: counts[repr(value)])
