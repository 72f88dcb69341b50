"""Each experiment's definition, and who is enrolled."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from sqlalchemy import exists, select

from thawline.store import identity
from thawline.store.database import Session, among
from thawline.store.schema import enrolments, experiments
from thawline.store.store import Store

NEVER = 2**62

_HAS_USERS = exists().where(enrolments.c.experiment == experiments.c.name)
_DEFINITIONS = select(experiments, _HAS_USERS).order_by(experiments.c.name)
_ENROLMENTS = select(*enrolments.c["user_id", "experiment", "time"]).where(
    among(enrolments.c.user_id)
)


class Definition(NamedTuple):
    name: str
    json: str
    stop: int
    history: str
    has_users: bool = False
    """Read, and never written."""


def read(store: Store) -> list[Definition]:
    with store.database.reading() as session:
        return _read(session)


def update(store: Store, changes: Callable[[list[Definition]], Sequence[Definition]]) -> None:
    """Stores what `changes` makes of the current definitions, under the write lock."""
    with store.database.writing() as session:
        session.replace(experiments, [each[:4] for each in changes(_read(session))])


def enrolments_of(store: Store, user_ids: Collection[str]) -> dict[str, list[tuple[str, int]]]:
    """For every id, through its alias: (experiment, time of enrolment)."""
    with store.database.snapshot(no_timeout=True) as session:
        owners = identity.owners(session, user_ids)
        rows = session.rows(_ENROLMENTS, ids={owners.get(each, each) for each in user_ids})
    found: dict[str, list[tuple[str, int]]] = {}
    for user_id, name, time in rows:
        found.setdefault(user_id, []).append((name, time))
    return {each: found.get(owners.get(each, each), []) for each in user_ids}


def _read(session: Session) -> list[Definition]:
    return list(map(Definition._make, session.rows(_DEFINITIONS)))
