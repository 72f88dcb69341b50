"""An experiment: who takes part, in which variants, and how it is judged."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from thawline.config.base import Duration, EventType, Moment, Settings
from thawline.config.placements import Placement
from thawline.config.variants import RANKING_KEYS, Variant
from thawline.domain import clock

Kind = Literal["ab", "interleaving", "holdout"]
BUILT_IN_METRICS = "click_through", "conversion", "value", "interactions_per_day", "retention"

DEFAULT_WINDOW = clock.DAY

MetricName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9_]{0,63}$")]
Choices = Annotated[
    tuple[str | bool | float, ...],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Field(min_length=1),
]


class EventMetric(Settings):
    events: tuple[EventType, ...] = Field(min_length=1)
    measure: Literal["users", "count", "value"] = "users"
    """The share of users with such an event, or their number or summed value for each user."""
    lower_is_better: bool = False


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
    kind: Kind = "ab"
    variants: tuple[Variant, ...] = Field(min_length=2, max_length=20)
    """The first is the control, which the others are compared with."""
    traffic: float = Field(100, ge=0, le=100)
    """The percentage of users who take part. Changing it moves nobody to another variant."""
    traffic_from: float | None = Field(None, ge=0, lt=100)
    """Where its range begins among the placement's users, who are lined up from 0 to 100."""
    paused: bool = False
    """The placement serves as configured, and what users do meanwhile does not count."""
    ship: str | None = None
    """Ends the experiment, and makes this variant the placement's config."""
    assigned_by: str | None = Field(None, min_length=1)
    """The key of a request's context in which the caller names the variant."""
    target: Target = Target()
    """Limits it to some users or requests."""
    start: Moment | None = None
    """A date or a time, in UTC unless it has an offset."""
    end: Moment | None = None
    """From then on the placement serves as configured, and outcomes no longer count."""
    metrics: dict[MetricName, EventMetric] = Field(default_factory=dict, max_length=20)
    """Beside the built-in ones."""
    primary: str = "click_through"
    """The metric that decides the verdict."""
    guardrails: tuple[str, ...] = ("conversion",)
    """A variant that harms one of these metrics does not win."""
    cap: float = Field(99, ge=50, le=100)
    """The percentile at which a user's value or count is capped."""
    cuped: bool = True
    """Takes out the variance that users' earlier behaviour explains."""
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

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if taken := self.metrics.keys() & BUILT_IN_METRICS:
            raise ValueError(f"`metrics`: {taken.pop()} is built in")
        for key, given, known in (
            ("primary", [self.primary], self.metric_names),
            ("guardrails", self.guardrails, self.metric_names),
            ("ship", [self.ship] if self.ship is not None else [], self.variant_names),
        ):
            if unknown := [name for name in given if name not in known]:
                raise ValueError(f"`{key}`: there is no {unknown[0]!r}, only {', '.join(known)}")
        if (self.traffic_from or 0) + self.traffic > 100:
            raise ValueError("`traffic_from` and `traffic` add up to more than 100")
        if self.kind != "ab" and len(self.variants) != 2:
            raise ValueError(f"`kind`: {self.kind} needs two variants")
        if self.kind == "holdout" and (self.variants[1].changes or self.ship):
            raise ValueError("a holdout's second variant is the live placement: change that")
        if self.kind == "interleaving" and (self.assigned_by or len(set(self.shares)) > 1):
            raise ValueError("interleaving shows everyone both variants, so none can be favoured")
        return self

    @property
    def variant_names(self) -> list[str]:
        return [variant.name for variant in self.variants]

    @property
    def event_metrics(self) -> dict[str, EventMetric]:
        return {
            "conversion": EventMetric(events=self.conversions),
            "value": EventMetric(events=self.conversions, measure="value"),
        } | self.metrics

    @property
    def metric_names(self) -> list[str]:
        if self.kind == "interleaving":  # only what can be credited to an item
            return ["click_through", *self.event_metrics]
        return [*BUILT_IN_METRICS, *self.metrics]

    @property
    def live_traffic(self) -> float:
        """As a fraction."""
        return 0.0 if self.paused else self.traffic / 100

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
        if self.kind == "interleaving":
            control, other = (each.model_dump(exclude=RANKING_KEYS) for each in resolved.values())
            for key in (key for key in control if control[key] != other[key]):
                raise ValueError(f"experiments.{name}: interleaved variants need the same `{key}`")
        return resolved


def _placement(key: str, name: str, placements: Mapping[str, Placement]) -> Placement:
    if name not in placements:
        known = ", ".join(placements)
        raise ValueError(f"{key}.placement: [placements] has no {name!r}, only {known}")
    return placements[name]
