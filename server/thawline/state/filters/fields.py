"""Which fields and categories the catalogue's items have right now."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from cachetools import LRUCache

from thawline.domain.errors import quoted
from thawline.domain.log import Item
from thawline.plugin import State
from thawline.state.filters.expression import Expression
from thawline.state.filters.syntax import syntax_error
from thawline.state.filters.values import ATTRIBUTE, BUILT_IN

_COMPARED_NAMES, _COMPARED_LENGTH = 10_000, 64
_ALIKE, _MISSPELT = 60, 80
"""In percent, how like a known name an unknown one must be: to be suggested, or reported."""
_HINTS = 3


class Names:
    """A count of the items that have each name."""

    def __init__(self, noun: str, counts: Mapping[str, int]) -> None:
        self._noun = noun
        self.counts = Counter(counts)
        # Each list with a misspelt standing filter asks. Entries are of bounded size.
        self._closest: LRUCache[object, str] = LRUCache(64)

    def __contains__(self, name: str) -> bool:
        return name in self.counts

    def replace(self, old: Iterable[str], new: Iterable[str]) -> None:
        counts = self.counts
        for name in new:
            if name not in counts and self._closest:
                self._closest.clear()
            counts[name] += 1
        for name in old:
            counts[name] -= 1
            if not counts[name]:
                del counts[name]
                self._closest.clear()

    def describe(self, name: str, also: Collection[str] = ()) -> str:
        """Such as "unknown field 'prise'; did you mean 'price'?"."""
        closest = self.closest(name, _ALIKE, also)
        hint = f"; did you mean {quoted(closest)}?" if closest else ", which no item has"
        return f"unknown {self._noun} {quoted(name)}{hint}"

    def misspellings(self, names: Collection[str], also: Collection[str] = ()) -> list[str]:
        """For names that may rightly be unknown, such as a category that is still empty."""
        unknown = [name for name in names if name not in self.counts and name not in also]
        return [
            self.describe(name, also)
            for name in unknown[:_HINTS]
            if (closest := self.closest(name, _MISSPELT, also)) and closest not in names
        ]

    def closest(self, name: str, likeness: float, also: Collection[str]) -> str:
        from rapidfuzz import fuzz, process  # difflib would take 60 ms for 2,000 long categories

        name = name[:_COMPARED_LENGTH]
        if (closest := self._closest.get(key := (name, likeness, *also))) is None:
            known = [*also, *islice(self.counts, _COMPARED_NAMES)]
            best = process.extractOne(
                name, known, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=likeness
            )
            self._closest[key] = closest = best[0] if best else ""
        return closest


class Fields:
    def __init__(self, snapshot: State | None = None) -> None:
        self.attributes = Names("field", snapshot["attributes"] if snapshot else {})
        self.categories = Names("category", snapshot["categories"] if snapshot else {})

    def snapshot(self) -> State:
        return {"attributes": self.attributes.counts, "categories": self.categories.counts}

    def __contains__(self, field: str) -> bool:
        return field in BUILT_IN or field.removeprefix(ATTRIBUTE) in self.attributes

    def replace(self, old: Iterable[Item], new: Iterable[Item]) -> None:
        both = [[item for item in items if not item.deleted] for items in (old, new)]
        self.attributes.replace(*([n for item in items for n in item.attributes] for items in both))
        self.categories.replace(*([n for item in items for n in item.categories] for items in both))

    def check(self, expression: Expression) -> None:
        for field in self._unknown(expression):
            name = field.removeprefix(ATTRIBUTE)
            raise syntax_error(expression.fields[field], self.attributes.describe(name, BUILT_IN))

    def problems(self, expression: Expression) -> list[str]:
        """Names that would empty a list by mistake, or let everything pass."""
        names = [field.removeprefix(ATTRIBUTE) for field in self._unknown(expression)]
        problems = [self.attributes.describe(name, BUILT_IN) for name in names[:_HINTS]]
        if expression.optional:
            tested = expression.optional & expression.fields.keys()
            names = [field.removeprefix(ATTRIBUTE) for field in sorted(tested)]
            problems += self.attributes.misspellings(names, BUILT_IN)
        if expression.categories:
            problems += self.categories.misspellings(expression.categories)
        return problems

    def empty_categories(self, expression: Expression) -> list[str]:
        """Those that it asks for and no item has, which may be why a list is short."""
        wanted = (name for name, negated in expression.categories.items() if not negated)
        empty = (name for name in wanted if name not in self.categories)
        return list(map(self.categories.describe, islice(empty, _HINTS)))

    def _unknown(self, expression: Expression) -> list[str]:
        optional = expression.optional
        return [field for field in expression.fields if field not in self and field not in optional]
