"""From users' figures to each variant's estimate of a metric."""

import numpy as np
from numpy.typing import NDArray

from thawline.config.experiments import EventMetric, Experiment
from thawline.experiments.cohort import Cohort, Measure
from thawline.experiments.results import Comparison, Estimate, Metric
from thawline.experiments.statistics import (
    ALPHA,
    Column,
    Sample,
    compare,
    compare_paired,
    cuped,
    outlier_cap,
)

_BUILT_IN = {
    "click_through": ("click-through", "items clicked, of items shown", ".2%"),
    "conversion": ("conversion", "users who converted, net of returns", ".2%"),
    "value": ("value", "for each user, net of returns", ",.2f"),
    "interactions_per_day": ("interactions per day", "for each user", ",.2f"),
    "retention": ("7-day retention", "users active a week after enrolling", ".1%"),
}
_CONTESTED = {"click_through": "clicks", "conversion": "conversions"}


def estimate(
    experiment: Experiment,
    cohort: Cohort,
    name: str,
    chosen: NDArray[np.bool_] | bool = True,
    alpha: float = ALPHA,
) -> tuple[Metric, list[Estimate]]:
    """The metric as it was computed, and each variant's estimate among the chosen users."""
    metric, measure = _described(experiment, name), cohort.measures[name]
    chosen = chosen & (measure.denominator > 0)
    if experiment.kind == "interleaving":
        other, both = measure.numerator[chosen], measure.denominator[chosen]
        weights = _capped(both, experiment.cap, metric) / both
        return metric, _shares((both - other) * weights, other * weights)
    top, bottom, before = measure
    if name in experiment.event_metrics and not metric.is_rate:
        top = _capped(top, experiment.cap, metric)
    before = np.minimum(before, outlier_cap(before, experiment.cap))
    members = (chosen & (cohort.variants == variant) for variant in experiment.variant_names)
    groups = [Measure(top[each], bottom[each], before[each]) for each in members]
    plain = [Sample.of(group.numerator, group.denominator) for group in groups]
    control, *others = samples = cuped(groups) if experiment.cuped else plain
    if variance := sum(each.variance for each in plain):
        metric.variance_removed = max(1 - sum(each.variance for each in samples) / variance, 0)
    comparisons = [None, *(compare(control, other, alpha / len(others)) for other in others)]
    return metric, [
        _estimate(each.users, each.mean, comparison, metric.is_rate)
        for each, comparison in zip(plain, comparisons, strict=True)
    ]


def _capped(values: Column, percentile: float, metric: Metric) -> Column:
    """Notes the cap in `metric`."""
    cap = outlier_cap(values, percentile)
    if capped := int((values > cap).sum()):
        metric.cap, metric.capped_users = cap, capped
    return np.minimum(values, cap)


def _shares(control: Column, other: Column) -> list[Estimate]:
    users = len(control)
    share = float(other.sum() / (control.sum() + other.sum())) if users else 0.0
    return [
        _estimate(users, 1 - share, None, is_rate=True),
        _estimate(users, share, compare_paired(control, other), is_rate=True),
    ]


def _estimate(users: int, value: float, comparison: Comparison | None, is_rate: bool) -> Estimate:
    if comparison:
        comparison.is_rate = is_rate
    return Estimate(users=users, value=value if users else None, comparison=comparison)


def _described(experiment: Experiment, name: str) -> Metric:
    own = experiment.metrics.get(name)
    if experiment.kind == "interleaving":
        what = _CONTESTED.get(name) or name.replace("_", " ")
        wording = f"share of {what}", "on items that one variant picked", ".1%"
    else:
        wording = _own_wording(name, own) if own else _BUILT_IN[name]
    return Metric(
        title=wording[0],
        meaning=wording[1],
        format=wording[2],
        lower_is_better=bool(own and own.lower_is_better),
        is_guardrail=name in experiment.guardrails and name != experiment.primary,
    )


def _own_wording(name: str, metric: EventMetric) -> tuple[str, str, str]:
    events = " or ".join(metric.events)
    meaning = {
        "users": f"users with any {events}",
        "count": f"number of {events} for each user",
        "value": f"value of {events} for each user",
    }[metric.measure]
    return name.replace("_", " "), meaning, ".2%" if metric.measure == "users" else ",.2f"
