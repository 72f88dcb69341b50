"""A business rule boosts, buries or pins the items that match a filter."""

from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from thawline.config.base import Moment, Settings
from thawline.domain import limits

Slots = Annotated[
    tuple[Annotated[int, Field(ge=1, le=limits.FEED_LENGTH, strict=True)], ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(max_length=limits.FIELDS),
]


class Rule(Settings):
    name: str = Field("", max_length=limits.ID_LENGTH)
    """What `explain` calls it."""
    filter: str = Field(min_length=1)
    """The items that it is about."""
    boost: float | None = Field(None, ge=1e-6, le=1e6)
    """Divides their ranks: 5 lifts the 20th to 4th place, and 0.5 lowers the 4th to 8th."""
    bury: bool = False
    """Shows them last, and only if nothing else is eligible."""
    pin: Slots = ()
    """A slot of the feed, from 1, or a list of them. The user's best matches stand there."""
    reason: str = Field("", max_length=limits.TITLE_LENGTH)
    """Replaces the `reason` of what it boosts or pins, as with "Sponsored"."""
    start: Moment | None = None
    """A date or a time, in UTC unless it has an offset."""
    end: Moment | None = None
    """From then on it does nothing."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        if bool(self.boost) + self.bury + bool(self.pin) != 1:
            raise ValueError("a rule takes exactly one of `boost`, `bury` and `pin`")
        if self.start and self.end and self.end <= self.start:
            raise ValueError("a rule must end after it starts")
        return self

    @property
    def action(self) -> str:
        if self.pin:
            return f"pin at {', '.join(map(str, self.pin))}"
        return "bury" if self.bury else f"boost by {self.boost:g}"
