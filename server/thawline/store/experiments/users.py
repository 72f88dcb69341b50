"""What an erasure and a merge need of the experiments' tables."""

from collections.abc import Collection

from sqlalchemy import bindparam, select

from thawline.store.database import Session, among
from thawline.store.schema import credits, enrolments, events, experiments, list_totals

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


def is_enrolled(session: Session, user_id: str, now: int) -> bool:
    """In any experiment that has not stopped."""
    return bool(session.rows(_RUNNING, user=user_id, now=now))
