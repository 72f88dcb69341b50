"""The items, as plugins see them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from thawline.domain.log import Item
from thawline.plugin.arrays import Floats, Ints, Vectors

GOOD_MATCH = 0.5
"""The strength from which an item may be said to match a phrase."""


class Matches(NamedTuple):
    """The items that match one phrase of a stated interest. Do not write to the arrays."""

    text: str
    items: Ints
    """Sorted by number. They may be ineligible."""
    strengths: Floats
    """Above 0 and up to 1. Under `GOOD_MATCH`, an item has only part of the phrase."""

    def of(self, items: Ints) -> Floats:
        """The strengths of any items: 0 where one does not match."""
        if not len(self.items):
            return np.zeros(len(items))
        rows = self.items[:-1].searchsorted(items)
        return np.where(self.items[rows] == items, self.strengths[rows], 0)


class Appeal(NamedTuple):
    """How widely a language model expects items to appeal. It is replaced when notes change."""

    scores: Floats
    """By item, from 0 to 9; NaN without notes or if hidden. The last stands for later items."""
    ranked: Ints
    """The items with a score, best first."""
    dated: Ints
    """Those of them that have a `publish_time`."""
    publish_times: Ints
    """Of `dated`."""

    @property
    def median(self) -> float:
        return self.scores.item(self.ranked.item(len(self.ranked) // 2))

    def of(self, items: Ints) -> Floats:
        """An item without a score gets the median."""
        scores = self.scores.take(items, mode="clip")
        scores[np.isnan(scores)] = self.median
        return scores


class Likeness(Protocol):
    """How much items resemble some examples. 1 is the same content, and 0 nothing in common."""

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        """Up to `count` of the closest items, in any order. They may be ineligible."""

    def of(self, items: Ints) -> Floats:
        """NaN for an item without content, and for all if the examples have none."""

    def closest(self, item: int) -> int:
        """Which example does most for `item`, as an index into the weights."""

    def resembled(self, item: int) -> int | None:
        """The same, among the example items alike enough for a reason to say so."""


class Catalogue(Protocol):
    """Items are numbered from 0 and keep their number for good. The catalogue only grows."""

    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> Item:
        """It is unpacked on demand, so keep arrays of what each request needs of many items."""

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        """Translate callers' ids, in order, leaving out unknown ones."""

    @property
    def publish_times(self) -> Ints:
        """By item: its publish time, else its first event or when it was added."""

    @property
    def end_times(self) -> Ints:
        """By item: when it expires, or else far ahead; far back if it is hidden or deleted."""

    @property
    def category_keys(self) -> Ints:
        """By item: a hash of its first category, or 0."""

    @property
    def appeal(self) -> Appeal | None:
        """From the items' `notes`; None while no item has any."""

    def vectors(self, items: Ints) -> Vectors:
        """Content vectors of unit length; all zeros for an item that has no content."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Turn texts into vectors to compare with those of items."""

    def likeness(self, items: Ints, weights: Floats, texts: Sequence[str] = ()) -> Likeness:
        """Compare the catalogue with some items and then some texts, each with its weight.

        Unlike a comparison of `vectors`, it matches words exactly and favours rare ones.
        """

    def search(self, texts: Sequence[str], candidates: Ints | None = None) -> list[Matches]:
        """The matches of the first ten phrases that stated interests ask for, negations aside.

        A neural encoder also scores `candidates`, or else the items nearest in meaning.
        """

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        """The `count` items most like `vector`, in any order, and their cosines.

        They may be ineligible. The search is approximate on a large catalogue.
        """
