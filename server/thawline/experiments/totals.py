"""Counts served lists towards their experiments."""

import math
from collections.abc import Mapping

from thawline.experiments.enrolments import Enrolments
from thawline.experiments.registry import Record
from thawline.store import Store
from thawline.store.experiments.totals import Batch, CountedList

BUCKETS_PER_DOUBLING = 16


class ListCounts(Batch):
    def __init__(self, store: Store, records: Mapping[str, Record]) -> None:
        super().__init__()
        self._enrolments = Enrolments(store, records)

    def add(self, lists: list[CountedList]) -> None:
        self._enrolments.load(lists)
        for served in lists:
            for name, variant, enrols in self._enrolments.counting(served):
                if enrols:
                    bucket = round(BUCKETS_PER_DOUBLING * math.log2(served.latency + 1e-9))
                    speed = self.speeds[name, variant, bucket]
                    speed[0] += 1
                    speed[1] += served.degraded
                total = self.totals[served.user_id, name, variant]
                total[0] += 1
                total[1] += served.slots
