"""One experiment's results, as of now."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from thawline.config import Config
from thawline.config.experiments import Experiment
from thawline.domain import clock
from thawline.domain.errors import NotFound, quoted
from thawline.experiments import registry
from thawline.experiments.cohort import Cohort, cohort_of
from thawline.experiments.results import METRICS, Estimate, Report, Segment, VariantResult
from thawline.experiments.rollup import roll_up
from thawline.experiments.statistics import ALPHA, Sample, compare, split_p_value
from thawline.experiments.totals import BUCKETS_PER_DOUBLING
from thawline.experiments.verdict import decide
from thawline.pipeline.assignment import thresholds
from thawline.store import Store
from thawline.store.experiments.outcomes import read_outcomes


def report(config: Config, store: Store, name: str, now: int | None = None) -> Report:
    now = now or clock.now()
    records = registry.known(config, store)
    if name not in records:
        known = ", ".join(records) or "there are none"
        raise NotFound(f"no experiment is named {quoted(name)} ({known})")
    roll_up(config, store, now)
    experiment, stop = records[name]
    outcomes = read_outcomes(store, name, experiment, stop)
    cohort = cohort_of(outcomes, min(now, stop))
    variants = variant_results(experiment, cohort, outcomes.speeds)
    split = split_p_value([each.users for each in variants], experiment.shares)
    first = int(cohort.enrolled.min()) if len(cohort.enrolled) else None
    return Report(
        experiment=name,
        placement=experiment.placement,
        state="ended" if stop <= now else "scheduled" if now < experiment.period[0] else "running",
        traffic=experiment.traffic / 100,
        first_enrolment=None if first is None else clock.to_datetime(first),
        through=clock.to_datetime(min(now, stop)),
        primary=experiment.primary,
        split_p_value=split,
        variants=variants,
        segments=_segments(config, experiment, cohort),
        **decide(experiment, variants, split, stop <= now)._asdict(),
    )


def variant_results(
    experiment: Experiment, cohort: Cohort, speeds: Sequence[tuple[Any, ...]] = ()
) -> list[VariantResult]:
    groups = [cohort.variants == variant.name for variant in experiment.variants]
    estimates = {
        metric: _estimates([cohort.sample(metric, group) for group in groups], ALPHA)
        for metric in METRICS
        if metric in cohort.ratios
    }
    return [
        VariantResult(
            name=variant.name,
            share=experiment.shares[index],
            users=group.sum(),
            crossed_users=cohort.crossed[group].sum(),
            lists=cohort.lists[group].sum(),
            metrics={metric: each[index] for metric, each in estimates.items()},
            **_serving([row[1:] for row in speeds if row[0] == variant.name]),
        )
        for index, (variant, group) in enumerate(zip(experiment.variants, groups, strict=True))
    ]


def _estimates(samples: Sequence[Sample], alpha: float) -> list[Estimate]:
    control, *others = samples
    comparisons = [None, *(compare(control, other, alpha / len(others)) for other in others)]
    return [
        Estimate(users=each.users, value=each.mean if each.users else None, comparison=comparison)
        for each, comparison in zip(samples, comparisons, strict=True)
    ]


def _serving(histogram: Sequence[tuple[Any, ...]]) -> dict[str, Any]:
    if not histogram:
        return {}
    buckets, lists, degraded = np.array(histogram).T
    milliseconds = 1000 * 2.0 ** (buckets / BUCKETS_PER_DOUBLING)
    p50, p99 = np.quantile(milliseconds, [0.5, 0.99], weights=lists, method="inverted_cdf")
    own_share = 1 - degraded.sum() / lists.sum()
    return {"own_share": own_share, "latency_p50_ms": p50, "latency_p99_ms": p99}


def _segments(config: Config, experiment: Experiment, cohort: Cohort) -> list[Segment]:
    """Users with no history, and then those between each pair of thresholds."""
    tested = [each for name, each in config.placements.items() if name == experiment.placement]
    moved = [below for variant in experiment.variants for below in variant.below.values()]
    edges = [*sorted({0, 1, *thresholds(tested), *moved}), np.inf]
    bands = {
        _band(low, high): members
        for low, high in pairwise(edges)
        if (members := (low <= cohort.maturity) & (cohort.maturity < high)).any()
    }
    names = [variant.name for variant in experiment.variants]
    segments = []
    for label, members in bands.items():
        groups = (members & (cohort.variants == name) for name in names)
        samples = [cohort.sample(experiment.primary, group) for group in groups]
        primary = dict(zip(names, _estimates(samples, ALPHA / len(bands)), strict=True))
        segments.append(Segment(interactions=label, primary=primary))
    return segments


def _band(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low} or more"
    return f"{low}" if high == low + 1 else f"{low} to {high - 1}"
