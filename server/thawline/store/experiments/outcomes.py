"""What one experiment's users have been served, and have done."""

from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, and_, bindparam, case, func, or_, select

from thawline.config.experiments import Experiment
from thawline.domain.clock import DAY
from thawline.domain.event_types import NOT_INTERACTIONS, spellings
from thawline.domain.limits import CLOCK_SKEW
from thawline.store.database import Row, among
from thawline.store.event_types import NORMALISED_TYPE, type_is_not
from thawline.store.schema import aliases, credits, enrolments, events, list_speeds, list_totals
from thawline.store.store import Store

RETENTION_DAY = 7
_LARGEST_VALUE = 1e15  # keeps one absurd amount from overflowing the sums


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
_SPEEDS = select(*list_speeds.c["variant", "bucket", "lists", "degraded"]).where(
    list_speeds.c.experiment == bindparam("name")
)


class Outcomes(NamedTuple):
    users: list[Row]
    """Id, variant, time of and interactions at enrolment; then, since: clicks, conversions, their
    value, interactions, and interactions on the day of retention."""
    totals: list[Row]
    """User id, variant, lists, slots."""
    speeds: list[Row]
    """Variant, latency bucket, lists, degraded lists."""


def read_outcomes(store: Store, name: str, experiment: Experiment, stop: int) -> Outcomes:
    with store.database.snapshot(no_timeout=True) as session:
        users = session.rows(
            _OUTCOMES,
            name=name,
            stop=stop,
            conversions=spellings(*experiment.conversions),
            anywhere=int(not experiment.attributed_only),
        )
        return Outcomes(users, session.rows(_TOTALS, name=name), session.rows(_SPEEDS, name=name))
