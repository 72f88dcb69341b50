"""What each enrolled user has done since, as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.config.experiments import EventMetric
from thawline.domain.clock import DAY
from thawline.domain.event_types import REVERSALS, normalised, spellings, standard_type
from thawline.experiments.registry import Record
from thawline.experiments.returns import amount, changed_values
from thawline.experiments.statistics import Column
from thawline.pipeline.assignment import entry
from thawline.store import Store
from thawline.store.experiments.credits import EnrolledEvent
from thawline.store.experiments.outcomes import RETENTION_DAY, Outcomes, read_outcomes

_Table = tuple[NDArray[np.int64], NDArray[np.str_], Column]
"""Users' row numbers, variants, and columns of figures."""


class Measure(NamedTuple):
    """A metric is one sum over another, and leaves out users whose denominator is 0.

    Under interleaving, those are what the second variant was credited with, and what both were.
    """

    numerator: Column
    denominator: Column
    before: Column
    """The like before enrolment, as CUPED's covariate."""


@dataclass(frozen=True)
class Cohort:
    variants: NDArray[np.str_]
    enrolled: Column
    maturity: Column
    """Interactions at enrolment."""
    lists: Column
    crossed: Column
    """1 for a user who was also served another variant, as two merged ids can have been."""
    measures: dict[str, Measure]
    speeds: Sequence[tuple[Any, ...]] = ()


def read_cohort(store: Store, name: str, record: Record, now: int) -> Cohort:
    experiment, stop = record.experiment, record.stop
    steps = [(time, traffic) for time, traffic in record.history.traffic if time < stop]
    if all(earlier[1] <= later[1] for earlier, later in pairwise(steps)):
        steps = [(0, 1.0)]  # nobody was ever dropped
    edges = [0, *sorted(time for time, _ in steps[1:]), stop]
    types = {kind for metric in experiment.event_metrics.values() for kind in metric.events}
    outcomes = read_outcomes(store, name, list(pairwise(edges)), {*types, *REVERSALS})
    entries = np.zeros(len(outcomes.users))
    if len(steps) > 1:
        entries[:] = [entry(name, experiment, row[1]) for row in outcomes.users]
    taking_part = entries[:, None] < np.array([traffic for _, traffic in steps])
    return _Builder(record, outcomes, np.array(edges), taking_part).build(min(now, stop))


class _Builder:
    def __init__(
        self,
        record: Record,
        outcomes: Outcomes,
        edges: NDArray[np.int64],
        taking_part: NDArray[np.bool_],
    ) -> None:
        """`taking_part` has a row for each user, and a column for each period between `edges`."""
        self._experiment, self._outcomes = record.experiment, outcomes
        self._edges, self._taking_part = edges, taking_part
        self._rows = {user[0]: row for row, user in enumerate(outcomes.users)}
        self._variants = np.array([user[2] for user in outcomes.users], np.str_)
        self._enrolled = np.array([user[3] for user in outcomes.users], np.int64)
        self._maturity = np.array([user[4] for user in outcomes.users], np.float64)
        self._everyone = np.ones(len(self._rows))

    def build(self, until: int) -> Cohort:
        outcomes = self._outcomes
        totals = [row for row in outcomes.totals if row[0] in self._rows]
        rows, served, figures = self._columns(totals, 2)
        is_own = served == self._variants[rows]
        lists, slots = (self._sum(rows, each * is_own) for each in figures)
        measures = self._activity(slots, until)
        gained = self._gained_a_past(measures["click_through"].before)
        credited = outcomes.credited.get
        events = [(e.user_id, credited(e.position), e.time, amount(e)) for e in outcomes.events]
        table = self._columns(events, 2)
        for name, metric in self._experiment.event_metrics.items():
            measures[name] = self._event_metric(metric, table)
        for name, (_, _, before) in measures.items():
            own = 0 if name in self._experiment.event_metrics else self._maturity
            measures[name] = measures[name]._replace(
                before=np.where(gained, np.minimum(before, own), before)
            )
        return Cohort(
            self._variants,
            self._enrolled.astype(np.float64),
            self._maturity,
            lists,
            np.sign(self._sum(rows, ~is_own)),
            {name: measures[name] for name in self._experiment.metric_names},
            outcomes.speeds,
        )

    def _gained_a_past(self, earlier_interactions: Column) -> NDArray[np.bool_]:
        """Whose earlier events came with a merge after enrolment.

        A variant that sells more makes more visitors sign in. CUPED would take their accounts'
        purchases for old habits, and subtract the variant's effect.
        """
        is_merged = np.array([user[5] for user in self._outcomes.users], np.bool_)
        return is_merged & (earlier_interactions > self._maturity)

    def _activity(self, slots: Column, until: int) -> dict[str, Measure]:
        activity = self._outcomes.activity
        periods = np.repeat(np.arange(len(activity)), list(map(len, activity)))
        rows, credited, figures = self._columns([row for each in activity for row in each], 4)
        clicks, interactions, on_the_day, earlier = figures
        before = self._sum(rows, earlier)
        if self._experiment.kind == "interleaving":
            return {"click_through": self._contest(rows, credited, clicks)}
        is_own = credited == self._variants[rows]
        counts = is_own | ((credited == "") & self._taking_part[rows, periods])
        day = self._enrolled + RETENTION_DAY * DAY
        had_the_day = self._time_in(day, np.minimum(day + DAY, until)) >= DAY
        days = np.maximum(self._time_in(self._enrolled, np.full_like(day, until)) / DAY, 1)
        retained = np.sign(self._sum(rows, on_the_day * counts))
        return {
            "click_through": Measure(self._sum(rows, clicks * is_own), slots, before),
            "interactions_per_day": Measure(self._sum(rows, interactions * counts), days, before),
            "retention": Measure(retained, self._everyone * had_the_day, np.sign(before)),
        }

    def _event_metric(self, metric: EventMetric, table: _Table) -> Measure:
        """`table` has the time and the value of each of the outcomes' events."""
        events, (rows, credited, (times, values)) = self._outcomes.events, table
        wanted = _is_of(events, metric.events) & (times < self._edges[-1])
        net = values.copy()
        if not any(standard_type(kind) in REVERSALS for kind in metric.events):
            related = np.flatnonzero(_is_of(events, (*metric.events, *REVERSALS))).tolist()
            left = changed_values([events[at] for at in related])
            net[related] = [left.get(events[at].position, values[at]) for at in related]
        stands = wanted & ~np.isnan(net)
        gross = wanted * (values if metric.measure == "value" else 1.0)
        amounts = np.where(stands, net if metric.measure == "value" else 1.0, 0)
        if self._experiment.kind == "interleaving":
            return self._contest(rows, credited, amounts)
        counts = credited == self._variants[rows]
        is_earlier = (credited == "") & (times < self._enrolled[rows])
        if not self._experiment.attributed_only:
            periods = np.searchsorted(self._edges[1:-1], times, "right")
            counts |= (credited == "") & ~is_earlier & self._taking_part[rows, periods]
        # The covariate ignores returns, since a variant can have caused those.
        after, before = self._sum(rows, amounts * counts), self._sum(rows, gross * is_earlier)
        if metric.measure == "users":
            after, before = np.sign(after), np.sign(before)
        return Measure(after, self._everyone, before)

    def _contest(
        self, rows: NDArray[np.int64], credited: NDArray[np.str_], amounts: Column
    ) -> Measure:
        control, other = (
            self._sum(rows, amounts * (credited == name)) for name in self._experiment.variant_names
        )
        return Measure(other, control + other, np.zeros(len(other)))

    def _time_in(self, since: NDArray[np.int64], until: NDArray[np.int64]) -> Column:
        """For each user, how much of their span they took part in the experiment."""
        starts = np.maximum(self._edges[:-1], since[:, None])
        lengths = np.maximum(np.minimum(self._edges[1:], until[:, None]) - starts, 0)
        total: Column = (lengths * self._taking_part).sum(axis=1, dtype=np.float64)
        return total

    def _columns(self, found: Sequence[tuple[Any, ...]], width: int) -> _Table:
        """From rows of a user id, a variant and `width` figures."""
        return (
            np.array([self._rows[row[0]] for row in found], np.int64),
            np.array([row[1] or "" for row in found], np.str_),
            np.array([row[2:] for row in found], np.float64).reshape(-1, width).T,
        )

    def _sum(self, rows: NDArray[np.int64], amounts: NDArray[Any]) -> Column:
        return np.bincount(rows, amounts, len(self._rows)).astype(np.float64)


def _is_of(events: Sequence[EnrolledEvent], types: Iterable[str]) -> NDArray[np.bool_]:
    wanted = set(spellings(*types))
    return np.array([normalised(event.type) in wanted for event in events], np.bool_)
