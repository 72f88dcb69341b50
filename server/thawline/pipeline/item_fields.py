"""The fields of an item that a request may ask to have in its answer."""

from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from thawline.domain import clock
from thawline.domain.log import Item
from thawline.state.filters.fields import Fields
from thawline.state.filters.values import ATTRIBUTE

_Reader = Callable[[Item], Any]


def _time(micros: int | None) -> str | None:
    return None if micros is None else clock.to_datetime(micros).isoformat().replace("+00:00", "Z")


BUILT_IN: dict[str, _Reader] = {
    "item_id": attrgetter("item_id"),
    "title": lambda item: item.title or None,
    "text": lambda item: item.text or None,
    "image_uri": lambda item: item.image_uri or None,
    "categories": lambda item: list(item.categories),
    "category": lambda item: list(item.categories),  # as filters call it
    "publish_time": lambda item: _time(item.publish_time),
    "expire_time": lambda item: _time(item.expire_time),
    "attributes": lambda item: dict(item.attributes),
}


def read(items: Iterable[Item], names: Sequence[str]) -> list[dict[str, Any]]:
    """For each item, those of the named fields that it has."""
    readers = {name: BUILT_IN.get(name) or _attribute(name) for name in names}
    return [
        {name: value for name, reader in readers.items() if (value := reader(item)) is not None}
        for item in items
    ]


def misspellings(names: Sequence[str], known: Fields) -> list[str]:
    """No error, or a page would break once the last item has lost its `sale_price`."""
    plain = [name.removeprefix(ATTRIBUTE) for name in names]
    return [f"fields has the {hint}" for hint in known.attributes.misspellings(plain, BUILT_IN)]


def _attribute(name: str) -> _Reader:
    key = name.removeprefix(ATTRIBUTE)
    return lambda item: item.attributes.get(key)
