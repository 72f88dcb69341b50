"""One experiment's results, as of now."""

import json
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from thawline.config import Config
from thawline.config.experiments import Experiment
from thawline.config.variants import thresholds
from thawline.domain import clock
from thawline.domain.errors import NotFound, quoted
from thawline.experiments import nesting, registry
from thawline.experiments.cohort import Cohort, read_cohort
from thawline.experiments.diagnosis import why_nobody
from thawline.experiments.estimates import estimate
from thawline.experiments.results import Metric, Report, Segment, VariantResult
from thawline.experiments.rollup import roll_up
from thawline.experiments.statistics import ALPHA, split_p_value
from thawline.experiments.totals import BUCKETS_PER_DOUBLING
from thawline.experiments.verdict import Decision, decide
from thawline.pipeline.assignment import INTERLEAVED
from thawline.store import Store
from thawline.store.experiments.definitions import NEVER

_FINAL = "These results are final, since their events have passed storage.event_retention."


class Analysis(NamedTuple):
    metrics: dict[str, Metric]
    variants: list[VariantResult]
    split_p_value: float
    decision: Decision


def report(config: Config, store: Store, name: str, now: int | None = None) -> Report:
    now = now or clock.now()
    roll_up(config, store, now)
    return read_report(config, store, name, now)


def read_report(
    config: Config, store: Store, name: str, now: int, untrained: Sequence[str] = ()
) -> Report:
    """Of what has been rolled up. It writes nothing, and so waits for no lock."""
    records = registry.known(config, store)
    if name not in records:
        known = ", ".join(records) or "there are none"
        raise NotFound(f"no experiment is named {quoted(name)} ({known})")
    record = records[name]
    note = _note(record, is_served=name in config.unshipped_experiments, now=now)
    if final := record.history.final_report:
        return Report.model_validate(json.loads(final) | {"note": f"{note} {_FINAL}".strip()})
    experiment, stop = record.experiment, record.stop
    state = _state(record, now)
    if starved := state == "running" and _why_starved(config, store, name, records, now):
        state, note = "paused", f"It is served to nobody: {starved}."
    cohort = read_cohort(store, name, record, now)
    metrics, variants, split, decision = analyse(experiment, cohort, ended=stop <= now)
    if not (users := len(cohort.enrolled)):
        why = starved or why_nobody(config, store, name, record, untrained, now)
        decision = decision._replace(summary=f"Nobody is enrolled: {why}.")
    return Report(
        experiment=name,
        placement=experiment.placement,
        kind=experiment.kind,
        state=state,
        note=note,
        traffic=experiment.traffic / 100,
        start=experiment.start,
        end=None if stop == NEVER else clock.to_datetime(stop),
        users=users,
        first_enrolment=clock.to_datetime(int(cohort.enrolled.min())) if users else None,
        through=clock.to_datetime(min(now, stop)),
        primary=experiment.primary,
        metrics=metrics,
        split_p_value=split,
        variants=variants,
        segments=[] if experiment.kind == "interleaving" else _segments(config, experiment, cohort),
        **decision._asdict(),
    )


def analyse(experiment: Experiment, cohort: Cohort, ended: bool = False) -> Analysis:
    found = {name: estimate(experiment, cohort, name) for name in cohort.measures}
    interleaved, variants = experiment.kind == "interleaving", []
    for index, variant in enumerate(experiment.variants):
        served = INTERLEAVED if interleaved else variant.name
        group = cohort.variants == served
        result = VariantResult(
            name=variant.name,
            changes=variant.changes,
            share=experiment.shares[index],
            users=group.sum(),
            crossed_users=cohort.crossed[group].sum(),
            lists=cohort.lists[group].sum(),
            metrics={name: estimates[index] for name, (_, estimates) in found.items()},
            **_serving([row[1:] for row in cohort.speeds if row[0] == served]),
        )
        variants.append(result)
    metrics = {name: metric for name, (metric, _) in found.items()}
    split = split_p_value([each.users for each in variants], experiment.shares)
    return Analysis(metrics, variants, split, decide(experiment, metrics, variants, split, ended))


def _state(record: registry.Record, now: int) -> Literal["ended", "scheduled", "paused", "running"]:
    if record.stop <= now:
        return "ended"
    if now < record.experiment.period[0]:
        return "scheduled"
    return "paused" if record.experiment.paused else "running"


def _why_starved(
    config: Config, store: Store, name: str, records: Mapping[str, registry.Record], now: int
) -> str:
    if name not in config.experiments:
        return ""
    began = next((time for time, _ in records[name].history.traffic), now)
    past = {other: each.experiment for other, each in records.items() if each.stop > began}
    return nesting.why_starved(config, store, name, past, now)


def _note(record: registry.Record, is_served: bool, now: int) -> str:
    experiment, cause = record.experiment, record.history.closed_because
    if not cause or not record.stop <= now or record.stop == experiment.period[1]:
        return ""
    note = f"The results end at {clock.to_datetime(record.stop):%Y-%m-%d %H:%M} UTC: {cause}."
    if is_served and now < experiment.period[1]:
        note += " Users keep their variants until you remove it. To measure again, rename it."
    return note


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
    segments = []
    for label, members in bands.items():
        _, found = estimate(experiment, cohort, experiment.primary, members, ALPHA / len(bands))
        primary = dict(zip(experiment.variant_names, found, strict=True))
        segments.append(Segment(interactions=label, primary=primary))
    return segments


def _band(low: float, high: float) -> str:
    if high == np.inf:
        return f"{low} or more"
    return f"{low}" if high == low + 1 else f"{low} to {high - 1}"
