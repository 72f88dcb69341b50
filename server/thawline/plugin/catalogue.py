"""The items, as plugins see them."""

from collections.abc import Sequence
from typing import Protocol

from thawline.domain.log import Item
from thawline.plugin.arrays import Floats, Ints, Vectors
from thawline.plugin.vectors import Likeness


class Catalogue(Protocol):
    """Items are numbered from 0 and keep their number for good. The catalogue only grows."""

    def __len__(self) -> int: ...

    def __getitem__(self, number: int) -> Item: ...

    def numbers(self, item_ids: Sequence[str]) -> Ints:
        """Translate callers' ids, in order, leaving out unknown ones."""

    @property
    def publish_times(self) -> Ints:
        """By item: its publish time, else its first event or when it was added."""

    def vectors(self, items: Ints) -> Vectors:
        """Content vectors of unit length; all zeros for an item that has no content."""

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Turn texts into vectors to compare with those of items."""

    def likeness(self, items: Ints, weights: Floats, texts: Sequence[str] = ()) -> Likeness:
        """Compare the catalogue with some items and then some texts, each with its weight.

        Unlike a comparison of `vectors`, it matches words exactly and favours rare ones.
        """

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        """The `count` items most like `vector`, in any order, and their cosines.

        They may be ineligible. The search is approximate on a large catalogue.
        """
