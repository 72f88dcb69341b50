"""Which experiment a served list belongs to."""

from collections.abc import Mapping, Set

from thawline.experiments.registry import Record
from thawline.store import Store
from thawline.store.experiments.definitions import enrolments_of


class Enrolments:
    """A list on which the variants differ names its experiment. One on which they agree, such as
    a matured user's, has only a variant, and counts if the user was enrolled by then."""

    def __init__(self, store: Store, records: Mapping[str, Record]) -> None:
        self._store = store
        self._records = records
        self._by_user: dict[str, list[tuple[str, int]]] = {}

    def load(self, user_ids: Set[str]) -> None:
        if new := {user_id for user_id in user_ids if user_id not in self._by_user}:
            self._by_user |= enrolments_of(self._store, new)

    def experiment(self, user_id: str, placement: str, time: int) -> str:
        for name, since in self._by_user[user_id]:
            record = self._records.get(name)
            if record and record.experiment.placement == placement and since <= time < record.stop:
                return name
        return ""
