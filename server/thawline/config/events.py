"""How much each kind of event says about a user's interest."""

import math

from pydantic import Field, field_validator

from thawline.config.base import EventType, Settings
from thawline.domain.records import DWELL, IMPRESSION, RATING, RETURN

_FULL_DWELL_SECONDS = 30
_DEFAULT_WEIGHTS = {
    "like": 2.0,
    "bookmark": 2.0,
    "share": 2.0,
    "comment": 2.0,
    "add_to_cart": 2.0,
    "purchase": 3.0,
    "dislike": -1.0,
    RETURN: -1.0,
    IMPRESSION: 0.0,
}


class EventSettings(Settings):
    weights: dict[EventType, float] = _DEFAULT_WEIGHTS
    """By event type; any other type weighs 1. A negative weight counts against the item."""
    rating_scale: float = Field(5.0, gt=0)
    """The best rating. Ratings up to half of it count against the item."""

    @field_validator("weights")
    @classmethod
    def _keep_meanings(cls, weights: dict[str, float]) -> dict[str, float]:
        weights = _DEFAULT_WEIGHTS | weights
        if weights[IMPRESSION] != 0 or weights[RETURN] > 0:
            raise ValueError("an impression weighs 0, and a return at most 0")
        return weights

    def weigh(self, kind: str, value: float | None) -> float:
        weight = self.weights.get(kind, 1.0)
        if value is None:
            return weight
        if kind == RATING:
            share = min(value / self.rating_scale, 1.0)
            return weight * (share - 0.5) / 0.3 if share > 0.5 else -1.0
        if kind == DWELL:
            fullness = math.log1p(max(value, 0.0)) / math.log1p(_FULL_DWELL_SECONDS)
            return weight * min(max(fullness, 0.1), 1.5)
        return weight
