"""Which fields the catalogue's items have right now."""

from collections import Counter
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from itertools import islice

from thawline.domain.log import Item
from thawline.domain.records import EMPTY
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN

_SUGGESTIONS_SEARCHED = 200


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

    def closest(self, name: str) -> str | None:
        known = [*BUILT_IN, *islice(self._counts, _SUGGESTIONS_SEARCHED)]
        by_folded = {key.casefold()[:40]: key for key in known}
        close = get_close_matches(name.casefold()[:40], by_folded, 1)
        return by_folded[close[0]] if close else None
