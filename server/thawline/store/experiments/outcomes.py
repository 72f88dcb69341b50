"""What one experiment's users have been served, and have done."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, and_, bindparam, case, exists, func, or_, select

from thawline.domain.clock import DAY
from thawline.domain.event_types import NOT_INTERACTIONS, spellings
from thawline.store.database import Row, among
from thawline.store.event_types import NORMALISED_TYPE, type_is_not
from thawline.store.experiments.credits import EnrolledEvent
from thawline.store.schema import (
    aliases,
    credits,
    enrolments,
    events,
    list_speeds,
    list_totals,
    users,
)
from thawline.store.store import Store

RETENTION_DAY = 7
LOOKBACK = 28 * DAY  # how much of what a user did before enrolling CUPED goes by
_RETURN_PERIOD = 90 * DAY  # for which a return still counts after an experiment's end

_ENROLLED = enrolments.c.experiment == bindparam("name"), enrolments.c.time < bindparam("stop")
_AGE = events.c.time - enrolments.c.time
# An event that is credited to a list counts even if the caller's clock is behind.
_IS_LATER = or_(credits.c.variant.is_not(None), _AGE >= 0)
_IS_INTERACTION = type_is_not(*NOT_INTERACTIONS)


def _count(*conditions: ColumnElement[bool]) -> ColumnElement[int]:
    return func.count(case((and_(*conditions), 1)))


def _of_events(*columns: Any) -> Select[Any]:
    same_event = credits.c.position == events.c.position
    return (
        select(*columns)
        .join_from(enrolments, events, events.c.user_id == enrolments.c.user_id)
        .outerjoin(credits, and_(same_event, credits.c.experiment == bindparam("name")))
        .where(*_ENROLLED, events.c.time >= enrolments.c.time - LOOKBACK)
        .where(events.c.time < bindparam("until"))
    )


_USERS = (
    select(
        enrolments.c.user_id,
        func.coalesce(users.c.unit, enrolments.c.user_id),
        *enrolments.c["variant", "time", "interactions"],
        exists().where(aliases.c.user_id == enrolments.c.user_id),
    )
    .outerjoin_from(enrolments, users, users.c.user_id == enrolments.c.user_id)
    .where(*_ENROLLED)
)
_ACTIVITY = (
    _of_events(
        enrolments.c.user_id,
        credits.c.variant,
        func.count(credits.c.clicked.distinct()),
        _count(_IS_INTERACTION, _IS_LATER),
        _count(_AGE.between(RETENTION_DAY * DAY, (RETENTION_DAY + 1) * DAY), _IS_INTERACTION),
        _count(~_IS_LATER, _IS_INTERACTION),
    )
    .where(events.c.time >= bindparam("since"))
    .group_by(enrolments.c.user_id, credits.c.variant)
)
_EVENTS = (
    _of_events(*events.c[EnrolledEvent._fields], credits.c.variant)
    .where(among(NORMALISED_TYPE, "types"))
    .order_by(events.c.time + 0, events.c.position)
)
_TOTALS = (
    select(
        func.coalesce(aliases.c.user_id, list_totals.c.user_id),
        *list_totals.c["variant", "lists", "slots"],
    )
    .outerjoin_from(list_totals, aliases, aliases.c.alias == list_totals.c.user_id)
    .where(list_totals.c.experiment == bindparam("name"))
)
_FIRST_ENROLMENT = select(func.min(enrolments.c.time)).where(_ENROLLED[0])
_SPEEDS = select(*list_speeds.c["variant", "bucket", "lists", "degraded"]).where(
    list_speeds.c.experiment == bindparam("name")
)


class Outcomes(NamedTuple):
    users: list[Row]
    """Id, unit, variant, the time of and the interactions at enrolment, and whether merged."""
    activity: list[list[Row]]
    """For each period: user id, credited variant, clicks, and the interactions since enrolment, on
    the day of retention, and before enrolment."""
    events: list[EnrolledEvent]
    """Those of the metrics' types, in time order."""
    credited: dict[int, str]
    """By position, the variant whose list an event came from."""
    totals: list[Row]
    """User id, variant, lists, slots."""
    speeds: list[Row]
    """Variant, latency bucket, lists, degraded lists."""


def first_event_time(store: Store, name: str) -> int:
    """How far back the events go that an experiment's results are made of."""
    with store.database.snapshot(no_timeout=True) as session:
        return int(session.value(_FIRST_ENROLMENT, name=name) or 0) - LOOKBACK


def read_outcomes(
    store: Store, name: str, periods: Sequence[tuple[int, int]], event_types: Collection[str]
) -> Outcomes:
    """`periods` follow each other up to the experiment's stop."""
    stop = periods[-1][1]
    with store.database.snapshot(no_timeout=True) as session:
        activity = [
            session.rows(_ACTIVITY, name=name, stop=stop, since=since, until=until)
            for since, until in periods
        ]
        typed = session.rows(
            _EVENTS,
            name=name,
            stop=stop,
            until=stop + _RETURN_PERIOD,
            types=spellings(*event_types),
        )
        return Outcomes(
            session.rows(_USERS, name=name, stop=stop),
            activity,
            [EnrolledEvent._make(row[:-1]) for row in typed],
            {row[0]: row[-1] for row in typed if row[-1]},
            session.rows(_TOTALS, name=name),
            session.rows(_SPEEDS, name=name),
        )
