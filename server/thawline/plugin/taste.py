"""A user's interests."""

from dataclasses import dataclass

from thawline.config.interests import InterestSettings
from thawline.plugin.catalogue import Catalogue
from thawline.plugin.history import History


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
