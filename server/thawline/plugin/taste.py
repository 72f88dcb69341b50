"""A user's interests."""

from typing import Literal, NamedTuple, Protocol

from thawline.plugin.arrays import Flags, Floats, Ints, Vectors


class Shift(NamedTuple):
    """A change of interest."""

    kind: Literal["fluctuation", "drift", "sudden"]
    before: str
    """The topic that lost most. Empty if the items have no topics."""
    after: str
    """The topic that gained most."""
    time: int
    """Of the first event that follows the new interest, in microseconds since 1970."""
    distance: float
    """Jensen-Shannon divergence between the old and the new topics, from 0 to 1."""


class Taste(Protocol):
    """A topic is a category or, for an item without any, a cluster of similar items.

    Everything here is worked out when first read, from the user's events and their times.
    """

    @property
    def recent(self) -> dict[str, float]:
        """Topics and their shares of the latest events, largest first."""

    @property
    def long_term(self) -> dict[str, float]:
        """Topics and their shares of the whole history, largest first."""

    @property
    def shift(self) -> Shift | None:
        """The change that the user is going through, if any."""

    @property
    def since_shift(self) -> int:
        """How many of `history.items` follow a fresh sudden shift; 0 without one."""

    def continues_streak(self, items: Ints) -> Flags:
        """Which items have all the topics that the user's latest eight events share."""

    def compare(self, items: Ints, now: int) -> tuple[Floats, Vectors]:
        """The user's topics as shares, for this time of day, and items × the same topics.

        An item's row sums to 1, or to 0 if it has no topic.
        """
