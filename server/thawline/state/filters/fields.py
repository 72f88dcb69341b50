"""Which fields the catalogue's items have right now."""

from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from itertools import islice

from thawline.domain.log import Item
from thawline.domain.records import EMPTY
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN

_COMPARED_KEYS, _COMPARED_LENGTH = 200, 40


class Fields:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._counted: list[Mapping[str, object]] = []
        """Each item's attributes, to take them off the counts when it is replaced."""

    def __contains__(self, field: str) -> bool:
        return field in BUILT_IN or field.removeprefix(ATTRIBUTE) in self._counts

    def update(self, items: Iterable[Item]) -> None:
        """New items must come in the order of their numbers."""
        counts, counted = self._counts, self._counted
        for item in items:
            attributes = EMPTY if item.deleted else item.attributes
            for key in attributes:
                counts[key] += 1
            if item.number == len(counted):
                counted.append(attributes)
                continue
            for key in counted[item.number]:
                counts[key] -= 1
                if not counts[key]:
                    del counts[key]
            counted[item.number] = attributes

    def closest(self, name: str, built_in: Iterable[str] = BUILT_IN) -> str | None:
        return _closest(name[:_COMPARED_LENGTH], (*built_in, *islice(self._counts, _COMPARED_KEYS)))


@lru_cache(
    maxsize=64
)  # each list with a misspelt standing filter asks; entries are of bounded size
def _closest(name: str, known: tuple[str, ...]) -> str | None:
    by_folded = {key[:_COMPARED_LENGTH].casefold(): key for key in known}
    close = get_close_matches(name.casefold(), by_folded, 1)
    return by_folded[close[0]] if close else None
