"""What a report holds. Shares, rates and lifts are fractions."""

from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel

from thawline.config.experiments import Metric

Verdict = Literal["winner", "no difference", "not enough data", "not trustworthy"]


class Wording(NamedTuple):
    title: str
    meaning: str
    format: str


METRICS: dict[Metric, Wording] = {
    "click_through": Wording("click-through", "items clicked, of items shown", ".2%"),
    "conversion": Wording("conversion", "users who converted", ".2%"),
    "value": Wording("value", "conversions' value for each user", ",.2f"),
    "interactions_per_day": Wording("interactions per day", "for each user", ",.2f"),
    "retention": Wording("7-day retention", "users active a week after enrolling", ".1%"),
}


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

    @property
    def sign(self) -> int:
        """1 if the variant is significantly higher, -1 if significantly lower, else 0."""
        return (self.interval.low > 0) - (self.interval.high < 0)

    def __str__(self) -> str:
        if self.lift is not None and (lift := self.lift_interval):
            return f"{self.lift:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})"
        span = f"{self.interval.low:+.3g} to {self.interval.high:+.3g}"
        return f"{self.difference:+.3g} absolute ({span})"


class Estimate(BaseModel):
    users: int
    value: float | None
    comparison: Comparison | None = None
    """None for the control, and while there are too few users or outcomes."""


class VariantResult(BaseModel):
    name: str
    share: float
    """Of users, as configured."""
    users: int
    crossed_users: int = 0
    lists: int = 0
    own_share: float | None = None
    """Of the lists on which the variants differ, those served with no fallback or failure."""
    latency_p50_ms: float | None = None
    latency_p99_ms: float | None = None
    metrics: dict[Metric, Estimate]


class Segment(BaseModel):
    interactions: str
    """At enrolment, such as "1 to 9"."""
    primary: dict[str, Estimate]
    """By variant."""


class Report(BaseModel):
    experiment: str
    placement: str
    state: Literal["scheduled", "running", "ended"]
    traffic: float
    first_enrolment: datetime | None
    through: datetime
    primary: Metric
    split_p_value: float
    variants: list[VariantResult]
    """The control comes first."""
    segments: list[Segment]
    verdict: Verdict
    winner: str | None
    summary: str
