"""What a report holds. Shares, rates and lifts are fractions."""

import math
from datetime import datetime
from typing import Literal

from pydantic import BaseModel

from thawline.config.experiments import Kind

Verdict = Literal[
    "winner", "no difference", "not enough data", "guardrail breached", "not trustworthy"
]


class Metric(BaseModel):
    title: str
    meaning: str
    format: str
    lower_is_better: bool = False
    is_guardrail: bool = False
    cap: float | None = None
    """The most that one user counts for, if anyone was above it."""
    capped_users: int = 0
    variance_removed: float = 0
    """By CUPED."""

    @property
    def is_rate(self) -> bool:
        return self.format.endswith("%")

    @property
    def adjustments(self) -> list[str]:
        found = []
        if self.capped_users:
            users = f"{self.capped_users:,} user{'s' * (self.capped_users > 1)}"
            found.append(f"capped at {self.cap:,.2f} for {users}")
        if self.variance_removed >= 0.005:
            found.append(f"{self.variance_removed:.0%} less variance by CUPED")
        return found

    def judge(self, comparison: "Comparison | None") -> int:
        """1 if the variant is significantly better, -1 if significantly worse, else 0."""
        return comparison.sign * (-1 if self.lower_is_better else 1) if comparison else 0


class Interval(BaseModel):
    low: float
    high: float


class Comparison(BaseModel):
    """A variant against the control."""

    difference: float
    interval: Interval
    """Of the difference. Valid at every look, and for all the variants at once."""
    lift: float | None
    lift_interval: Interval | None
    """None while the control's own figure could be 0."""
    fixed_interval: Interval
    fixed_p_value: float
    """With `fixed_interval`, Welch's test: valid for one look, at a time chosen beforehand."""
    is_rate: bool = False

    @property
    def sign(self) -> int:
        """1 if the variant is significantly higher, -1 if significantly lower, else 0."""
        return (self.interval.low > 0) - (self.interval.high < 0)

    def __str__(self) -> str:
        if self.lift is not None and (lift := self.lift_interval):
            return f"{self.lift:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})"
        return self.absolute

    @property
    def absolute(self) -> str:
        span = f"{self.spell(self.interval.low)} to {self.spell(self.interval.high)}"
        return f"{self.spell(self.difference)}{' points' * self.is_rate} ({span})"

    def spell(self, difference: float) -> str:
        """With as many decimals as the interval's width calls for."""
        scale = 100 if self.is_rate else 1
        width = scale * (self.interval.high - self.interval.low)
        decimals = min(max(1 - math.floor(math.log10(width or 1)), 1), 6)
        return f"{scale * difference:+,.{decimals}f}"


class Estimate(BaseModel):
    users: int
    value: float | None
    comparison: Comparison | None = None
    """None for the control, and while there are too few users or outcomes."""


class VariantResult(BaseModel):
    name: str
    changes: list[str] = []
    share: float
    """Of users, as configured."""
    users: int
    crossed_users: int = 0
    lists: int = 0
    own_share: float | None = None
    """Of the lists on which the variants differ, those served with no fallback or failure."""
    latency_p50_ms: float | None = None
    latency_p99_ms: float | None = None
    metrics: dict[str, Estimate]


class Segment(BaseModel):
    interactions: str
    """At enrolment, such as "1 to 9"."""
    primary: dict[str, Estimate]
    """By variant."""


class Report(BaseModel):
    experiment: str
    placement: str
    kind: Kind
    state: Literal["scheduled", "running", "paused", "ended"]
    note: str
    """Why its results were closed, if an edit, an upgrade or event retention did that."""
    traffic: float
    start: datetime | None
    end: datetime | None
    users: int
    first_enrolment: datetime | None
    through: datetime
    primary: str
    metrics: dict[str, Metric]
    split_p_value: float
    variants: list[VariantResult]
    """The control comes first."""
    segments: list[Segment]
    verdict: Verdict
    winner: str | None
    summary: str

    def estimates(self, metric: str) -> list[Estimate]:
        return [variant.metrics[metric] for variant in self.variants]

    @property
    def metric_estimates(self) -> list[Estimate]:
        return [each for variant in self.variants for each in variant.metrics.values()]

    @property
    def segment_estimates(self) -> list[Estimate]:
        return [each for segment in self.segments for each in segment.primary.values()]
