"""Which experiments a served list counts for."""

from collections.abc import Iterable, Iterator, Mapping

from thawline.domain.log import Participation, participations_of
from thawline.experiments.registry import Record
from thawline.store import Store
from thawline.store.experiments.credits import ServedList
from thawline.store.experiments.definitions import enrolments_of
from thawline.store.experiments.totals import CountedList

Served = ServedList | CountedList


class Enrolments:
    """A list on which the variants differ counts until the experiment stops. One on which they
    agree, such as a matured user's, counts only if the user was enrolled by then."""

    def __init__(self, store: Store, records: Mapping[str, Record]) -> None:
        self._store = store
        self._records = records
        self._by_user: dict[str, list[tuple[str, int]]] = {}

    def load(self, lists: Iterable[Served]) -> None:
        in_doubt = {
            each.user_id for each in lists if not each.experiment or len(each.participations) > 1
        }
        if new := in_doubt - self._by_user.keys():
            self._by_user |= enrolments_of(self._store, new)

    def counting(self, served: Served) -> Iterator[Participation]:
        for each in participations_of(served.experiment, served.variant, served.participations):
            for counted in (each,) if each.enrols else self._if_enrolled(served, each):
                if (record := self._records.get(counted.experiment)) and served.time < record.stop:
                    yield counted

    def _if_enrolled(self, served: Served, listed: Participation) -> Iterator[Participation]:
        for name, since in self._by_user[served.user_id]:
            if since <= served.time and (
                name == listed.experiment if listed.experiment else self._tests(name, served)
            ):
                yield listed._replace(experiment=name)

    def _tests(self, name: str, served: Served) -> bool:
        """For lists stored by 0.1.0, which name no experiment unless they enrol."""
        record = self._records.get(name)
        return record is not None and record.experiment.placement == served.placement
