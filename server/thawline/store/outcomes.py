"""The tables of experiments: their definitions, and what outlives their exposures."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Column, Integer, Table, Text, bindparam, select

from thawline.store.database import Session, among
from thawline.store.schema import Id, RowKey, enrolments, events, metadata

NEVER = 2**62


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


experiments = Table(
    "experiments",
    metadata,
    _key("name", Id),
    Column("definition", Text, nullable=False),  # JSON
    Column("stop", BigInteger, nullable=False),  # its end, or when it left the config
)

# A merge leaves these rows alone, and readers follow the alias.
list_totals = Table(
    "list_totals",
    metadata,
    _key("user_id", Id),
    _key("experiment", Id),
    _key("variant", Id),
    Column("lists", BigInteger, nullable=False),
    Column("slots", BigInteger, nullable=False),
)

# A histogram of latency, over the lists where the variants differ.
list_speeds = Table(
    "list_speeds",
    metadata,
    _key("experiment", Id),
    _key("variant", Id),
    _key("bucket", Integer),
    Column("lists", BigInteger, nullable=False),
    Column("degraded", BigInteger, nullable=False),
)

# The events that came from an experiment's lists.
credits = Table(
    "credits",
    metadata,
    _key("position", RowKey),
    Column("experiment", Id, nullable=False),
    Column("variant", Id, nullable=False),
    Column("clicked", Id),  # names the list and item, if the event is a sign of interest
)

_ERASE = (
    credits.delete().where(
        credits.c.position.in_(select(events.c.position).where(among(events.c.user_id)))
    ),
    list_totals.delete().where(among(list_totals.c.user_id)),
)
_STOPPED = select(experiments.c.name).where(experiments.c.stop <= bindparam("now"))
_RUNNING = select(enrolments.c.experiment).where(
    enrolments.c.user_id == bindparam("user"), enrolments.c.experiment.not_in(_STOPPED)
)


def erase(session: Session, user_ids: Collection[str]) -> None:
    """Comes before the users' events are deleted."""
    for statement in _ERASE:
        session.run(statement, ids=user_ids)


def is_under_test(session: Session, user_id: str, now: int) -> bool:
    return bool(session.rows(_RUNNING, user=user_id, now=now))
