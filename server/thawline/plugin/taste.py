"""A user's interests."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from thawline.config.interests import InterestSettings
from thawline.plugin.catalogue import Catalogue
from thawline.plugin.history import History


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


@dataclass(frozen=True)
class Taste:
    recent: dict[str, float]
    long_term: dict[str, float]
    shift: None = None

    @classmethod
    def of(cls, history: History, catalogue: Catalogue, settings: InterestSettings) -> "Taste":
        totals: dict[str, float] = {}
        for item in history.items.tolist():
            for category in catalogue[item].categories:
                totals[category] = totals.get(category, 0) + 1
        total = sum(totals.values())
        shares = {name: count / total for name, count in totals.items()}
        return cls(shares, shares)
