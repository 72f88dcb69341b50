"""Which experiment a served list belongs to."""

from collections.abc import Mapping, Set

from sqlalchemy import select

from thawline.experiments.registry import Record
from thawline.store import Store, identity
from thawline.store.database import among
from thawline.store.schema import enrolments

_ENROLMENTS = select(enrolments.c.user_id, enrolments.c.experiment, enrolments.c.time).where(
    among(enrolments.c.user_id)
)


class Roster:
    """A list on which the variants differ names its experiment. One on which they agree, such as
    a matured user's, has only a variant, and counts if the user was enrolled by then."""

    def __init__(self, store: Store, records: Mapping[str, Record]) -> None:
        self._store = store
        self._records = records
        self._periods: dict[str, list[tuple[str, str, int, int]]] = {}

    def load(self, user_ids: Set[str]) -> None:
        if not (new := {user_id for user_id in user_ids if user_id not in self._periods}):
            return
        with self._store.database.snapshot(no_timeout=True) as session:
            owners = identity.owners(session, new)
            found = session.rows(_ENROLMENTS, ids={owners.get(each, each) for each in new})
        periods: dict[str, list[tuple[str, str, int, int]]] = {}
        for user_id, name, since in found:
            if record := self._records.get(name):
                period = name, record.experiment.placement, since, record.stop
                periods.setdefault(user_id, []).append(period)
        self._periods |= {each: periods.get(owners.get(each, each), []) for each in new}

    def experiment(self, user_id: str, placement: str, time: int) -> str:
        for name, tested, since, stop in self._periods[user_id]:
            if tested == placement and since <= time < stop:
                return name
        return ""
