"""What each enrolled user has done since, as columns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, and_, bindparam, case, func, or_, select

from thawline.config.experiments import Metric
from thawline.domain.clock import DAY
from thawline.domain.event_types import NOT_INTERACTIONS, spellings
from thawline.domain.limits import CLOCK_SKEW
from thawline.experiments.registry import Record
from thawline.experiments.statistics import Sample
from thawline.store.database import Session, among
from thawline.store.event_types import NORMALISED_TYPE, type_is_not
from thawline.store.outcomes import credits, list_totals
from thawline.store.schema import aliases, enrolments, events

RETENTION_DAY = 7
_LARGEST_VALUE = 1e15  # keeps one absurd amount from overflowing the sums

Column = NDArray[np.float64]


def _total(condition: ColumnElement[bool], amount: Any = 1) -> ColumnElement[Any]:
    return func.coalesce(func.sum(case((condition, amount))), 0)


_AGE = events.c.time - enrolments.c.time
_CREDITED = credits.c.variant == enrolments.c.variant
# An event that is credited to the user's variant counts even if the caller's clock is behind.
_COUNTS = or_(_CREDITED, and_(credits.c.variant.is_(None), _AGE >= 0))
_INTERACTION = and_(_COUNTS, type_is_not(*NOT_INTERACTIONS))
_CONVERSION = and_(
    _COUNTS, among(NORMALISED_TYPE, "conversions"), or_(_CREDITED, bindparam("anywhere") == 1)
)
_OUTCOMES = (
    select(
        enrolments.c.user_id,
        func.min(enrolments.c.variant),
        func.min(enrolments.c.time),
        func.min(enrolments.c.interactions),
        func.count(case((_CREDITED, credits.c.clicked)).distinct()),
        _total(_CONVERSION),
        _total(and_(_CONVERSION, func.abs(events.c.value) < _LARGEST_VALUE), events.c.value),
        _total(_INTERACTION),
        _total(and_(_INTERACTION, _AGE.between(RETENTION_DAY * DAY, (RETENTION_DAY + 1) * DAY))),
    )
    .outerjoin_from(
        enrolments,
        events,
        and_(
            events.c.user_id == enrolments.c.user_id,
            events.c.time >= enrolments.c.time - CLOCK_SKEW,
            events.c.time < bindparam("stop"),
        ),
    )
    .outerjoin(
        credits,
        and_(credits.c.position == events.c.position, credits.c.experiment == bindparam("name")),
    )
    .where(enrolments.c.experiment == bindparam("name"))
    .group_by(enrolments.c.user_id)
)
_TOTALS = (
    select(
        func.coalesce(aliases.c.user_id, list_totals.c.user_id),
        *list_totals.c["variant", "lists", "slots"],
    )
    .outerjoin_from(list_totals, aliases, aliases.c.alias == list_totals.c.user_id)
    .where(list_totals.c.experiment == bindparam("name"))
)


@dataclass(frozen=True)
class Cohort:
    variants: NDArray[np.str_]
    enrolled: Column
    maturity: Column
    """Interactions at enrolment."""
    lists: Column
    crossed: Column
    """1 for a user who was also served another variant, as two merged ids can have been."""
    ratios: dict[Metric, tuple[Column, Column]]
    """Each metric is one sum over another. It leaves out users whose denominator is 0."""

    def sample(self, metric: Metric, chosen: NDArray[np.bool_]) -> Sample:
        numerator, denominator = self.ratios[metric]
        chosen = chosen & (denominator > 0)
        return Sample.of(numerator[chosen], denominator[chosen])


def read_cohort(session: Session, name: str, record: Record, now: int) -> Cohort:
    rows = session.rows(
        _OUTCOMES,
        name=name,
        stop=record.stop,
        conversions=spellings(*record.experiment.conversions),
        anywhere=int(not record.experiment.attributed_only),
    )
    figures = np.array([row[2:] for row in rows], np.float64).reshape(-1, 7)
    enrolled, maturity, clicks, conversions, value, interactions, on_the_day = figures.T
    lists, slots, crossed = _served(session, name, [row[:2] for row in rows])
    days = np.maximum((min(now, record.stop) - enrolled) / DAY, 1)
    everyone = np.ones(len(rows))
    ratios: dict[Metric, tuple[Column, Column]] = {
        "click_through": (clicks, slots),
        "conversion": (np.sign(conversions), everyone),
        "value": (value, everyone),
        "interactions_per_day": (interactions, days),
        "retention": (np.sign(on_the_day), everyone * (days >= RETENTION_DAY + 1)),
    }
    variants = np.array([row[1] for row in rows], np.str_)
    return Cohort(variants, enrolled, maturity, lists, crossed, ratios)


def _served(session: Session, name: str, users: list[tuple[str, str]]) -> Column:
    served = {user_id: [0, 0, 0] for user_id, _ in users}
    own = dict(users)
    for user_id, variant, lists, slots in session.rows(_TOTALS, name=name):
        if variant == own.get(user_id):
            served[user_id][0] += lists
            served[user_id][1] += slots
        elif user_id in own:
            served[user_id][2] = 1
    return np.array(list(served.values()), np.float64).reshape(-1, 3).T
