"""How much each kind of event says about a user's interest."""

import math
from functools import cached_property

from pydantic import Field, field_validator

from thawline.config.base import EventType, Settings
from thawline.domain.event_types import SYNONYMS, UNDOES, normalised, standard_type
from thawline.domain.records import DWELL, IMPRESSION, PURCHASE, RATING, RETURN, WATCH

WEIGHED_BY_VALUE = (RATING, DWELL, WATCH)

_FULL_DWELL_SECONDS = 30
_DEFAULT_WEIGHTS = {
    "like": 2.0,
    "bookmark": 2.0,
    "share": 2.0,
    "comment": 2.0,
    "add_to_cart": 2.0,
    "checkout": 2.0,
    PURCHASE: 3.0,
    "dislike": -1.0,
    RETURN: -1.0,
    "skip": 0.0,
    IMPRESSION: 0.0,
}


class EventSettings(Settings):
    weights: dict[EventType, float] = _DEFAULT_WEIGHTS
    """By [event type](events.md); any other weighs 1. A negative weight counts against the item."""
    rating_scale: float = Field(5.0, gt=0)
    """The best rating. Ratings up to half of it count against the item."""
    watch_scale: float = Field(100.0, gt=0)
    """The `value` of a complete `watch`: 100 for percentages, 1 for fractions."""
    conversions: tuple[EventType, ...] = Field((PURCHASE,), min_length=1)
    """The event types that the [console](console.md) and experiments count as conversions."""

    @field_validator("weights")
    @classmethod
    def _keep_meanings(cls, weights: dict[str, float]) -> dict[str, float]:
        weights = _DEFAULT_WEIGHTS | weights
        if weights[IMPRESSION] != 0 or weights[RETURN] > 0:
            raise ValueError("an impression weighs 0, and a return at most 0")
        return weights

    def knows(self, event_type: str) -> bool:
        """Whether the type is a standard one, a synonym of one, or has a weight of its own."""
        return standard_type(event_type) in SYNONYMS or normalised(event_type) in self._normalised

    def weigh(self, kind: str, value: float | None) -> float:
        standard = standard_type(kind)
        if standard == IMPRESSION:
            return 0.0
        inherited = self.weights.get(standard, 0.0 if standard in UNDOES else 1.0)
        weight = self._normalised.get(normalised(kind), inherited)
        if value is None:
            return weight
        if standard == RATING:
            share = min(value / self.rating_scale, 1.0)
            return weight * (share - 0.5) / 0.3 if share > 0.5 else -1.0
        if standard == DWELL:
            fullness = math.log1p(max(value, 0.0)) / math.log1p(_FULL_DWELL_SECONDS)
            return weight * min(max(fullness, 0.1), 1.5)
        if standard == WATCH:
            # A power law keeps the ratio of two watches, even if their unit is not the scale's.
            return weight * min(max(math.sqrt(max(value, 0.0) / self.watch_scale), 0.01), 1.5)
        return weight

    @cached_property
    def _normalised(self) -> dict[str, float]:
        return {normalised(name): weight for name, weight in self.weights.items()}
