"""An A/B test: who takes part, what each variant changes, and how it is judged."""

import math
from collections.abc import Mapping
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from thawline.config.base import Duration, EventType, Moment, Settings, refusal
from thawline.config.placements import Placement
from thawline.domain import clock

Metric = Literal["click_through", "conversion", "value", "interactions_per_day", "retention"]

DEFAULT_WINDOW = clock.DAY

Choices = Annotated[
    tuple[str | bool | float, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]


class Variant(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    weight: float = Field(50, gt=0, le=1e6)
    """Its share of the experiment's users, relative to the other weights."""
    placement: str | None = None
    """Another placement that serves in place of the experiment's."""
    use: dict[str, str] = Field(default_factory=dict)
    """By route name, the strategy that answers."""
    below: dict[str, int] = Field(default_factory=dict)
    """By route name, the threshold."""
    fallback: tuple[str, ...] | None = None
    """Replaces the placement's fallback."""
    rerank: tuple[str, ...] | None = None
    """Replaces the placement's rerankers."""

    def applied_to(self, base: Placement, key: str) -> Placement:
        routes = {route.name: dict(route) for route in base.routes}
        for field, changes in ("use", self.use), ("below", self.below):
            for route, value in changes.items():
                if route not in routes:
                    raise ValueError(f"{key}.{field}: no route {route!r}, only {', '.join(routes)}")
                routes[route][field] = value
        try:
            checked = Placement.model_validate({"routes": list(routes.values())})
        except ValidationError as error:
            raise ValueError(str(refusal(error, key, "below"))) from None
        lists = self.model_dump(include={"fallback", "rerank"}, exclude_none=True)
        return base.model_copy(update={"routes": checked.routes, **lists})


class Target(Settings):
    profile: dict[str, Choices] = Field(default_factory=dict)
    """For each key, the values of which the user's profile must have one."""
    context: dict[str, Choices] = Field(default_factory=dict)
    """For each key, the values of which the request's context must have one."""

    @field_validator("context")
    @classmethod
    def _only_text(cls, context: dict[str, Choices]) -> dict[str, Choices]:
        if not all(isinstance(value, str) for values in context.values() for value in values):
            raise ValueError("a request's context holds text, so put each value in quotes")
        return context


class Experiment(Settings):
    placement: str = "default"
    """The placement under test."""
    variants: tuple[Variant, ...] = Field(min_length=2, max_length=20)
    """The first is the control, which the others are compared with."""
    traffic: float = Field(100, ge=0, le=100)
    """The percentage of users who take part. It can be raised without moving anyone."""
    target: Target = Target()
    """Limits it to some users or requests."""
    start: Moment | None = None
    """A date or a time, in UTC unless it has an offset."""
    end: Moment | None = None
    """From then on the placement serves as configured, and outcomes no longer count."""
    primary: Metric = "click_through"
    """The metric that decides the verdict."""
    margin: float = Field(5, gt=0, le=100)
    """The change in the primary metric, in percent, below which there is "no difference"."""
    conversions: tuple[EventType, ...] = Field(("purchase",), min_length=1)
    """The event types behind `conversion` and `value`."""
    attributed_only: bool = False
    """Counts a conversion only if it is credited to a list, not wherever it happens."""
    window: Duration = DEFAULT_WINDOW
    """How long after a list an event without a `request_id` is still credited to it."""

    @field_serializer("window")
    def _as_written(self, window: int) -> str:
        return f"{window / clock.SECOND:f}s"

    @field_validator("variants")
    @classmethod
    def _named_once(cls, variants: tuple[Variant, ...]) -> tuple[Variant, ...]:
        if len({variant.name for variant in variants}) < len(variants):
            raise ValueError("two variants have the same name")
        return variants

    @model_validator(mode="after")
    def _ends_after_start(self) -> Self:
        if self.start and self.end and self.end <= self.start:
            raise ValueError("`end` must be after `start`")
        return self

    @property
    def shares(self) -> list[float]:
        total = sum(variant.weight for variant in self.variants)
        return [variant.weight / total for variant in self.variants]

    @property
    def period(self) -> tuple[float, float]:
        return (
            clock.from_datetime(self.start) if self.start else -math.inf,
            clock.from_datetime(self.end) if self.end else math.inf,
        )

    def resolve(self, name: str, placements: Mapping[str, Placement]) -> dict[str, Placement]:
        """The placement as each variant has it."""
        own = _placement(f"experiments.{name}", self.placement, placements)
        resolved = {}
        for variant in self.variants:
            key = f"experiments.{name}.variants.{variant.name}"
            base = _placement(key, variant.placement, placements) if variant.placement else own
            resolved[variant.name] = variant.applied_to(base, key)
        return resolved


def check_overlaps(experiments: Mapping[str, Experiment]) -> None:
    for (name, one), (later_name, other) in combinations(experiments.items(), 2):
        starts, ends = zip(one.period, other.period, strict=True)
        if one.placement == other.placement and max(starts) < min(ends):
            raise ValueError(
                f"experiments.{later_name}: experiments.{name} runs on the placement "
                f"{one.placement!r} at the same time; give one an `end` and the other a `start`"
            )


def _placement(key: str, name: str, placements: Mapping[str, Placement]) -> Placement:
    if name not in placements:
        known = ", ".join(placements)
        raise ValueError(f"{key}.placement: [placements] has no {name!r}, only {known}")
    return placements[name]
