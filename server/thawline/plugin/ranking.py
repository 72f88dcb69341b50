"""An ordered list of items."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

import numpy as np

from thawline.plugin.arrays import NO_ITEMS, NO_SCORES, Flags, Floats, Ints

Label = str | Callable[[int], str]
"""One text for all items, or a function of the item, which is called only for those shown."""


def text_of(label: Label, item: int) -> str:
    """What a reason or a source says of one item."""
    return label if isinstance(label, str) else label(item)


@dataclass(slots=True)
class Ranking:
    """Items, best first, with their scores."""

    items: Ints
    scores: Floats
    reason: Label = ""
    """Why an item is here, in words that a caller may show to the user."""
    source: Label = ""
    """The strategy that found an item. Left empty, it becomes the plugin's own name."""
    pinned: Mapping[int, int] = field(default_factory=dict)
    """Items of this ranking that must stand in a given slot (from 0), whatever rerankers do."""

    @classmethod
    def empty(cls) -> "Ranking":
        return cls(NO_ITEMS, NO_SCORES)

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: Ints | Flags | slice) -> "Ranking":
        """The given rows, in the given order."""
        return Ranking(self.items[rows], self.scores[rows], self.reason, self.source, self.pinned)

    def without(self, items: Container[int]) -> "Ranking":
        """This ranking, less the given items."""
        return self.take(np.array([item not in items for item in self.items.tolist()], np.bool_))

    def then(self, other: "Ranking") -> "Ranking":
        """This ranking, followed by the items of `other` that it lacks."""
        if not len(self.items):
            return other.take(slice(None))
        own = set(self.items.tolist())
        if not len(rest := other.without(own)):
            return self.take(slice(None))

        def either(first: Label, second: Label) -> Label:
            return lambda item: text_of(first if item in own else second, item)

        lowered = rest.scores - max(rest.scores.max() - self.scores.min(), 0.0)
        return Ranking(
            np.concatenate((self.items, rest.items)),
            np.concatenate((self.scores, lowered)),
            either(self.reason, rest.reason),
            either(self.source, rest.source),
            self.pinned,
        )

    def keep_labels(self, earlier: "Ranking", source: str) -> None:
        """Fill in what a reranker left blank: from `earlier`, or `source` for an item it added."""
        known = set(earlier.items.tolist())

        def filled(own: Label, before: Label, added: str) -> Label:
            return lambda item: (
                (text_of(own, item) if own is not before else "")
                or (text_of(before, item) if item in known else added)
            )

        self.reason = filled(self.reason, earlier.reason, "")
        self.source = filled(self.source, earlier.source, source)
