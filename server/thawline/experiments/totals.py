"""Counts served lists towards their experiments."""

import math
from collections.abc import Mapping
from typing import Any

from thawline.experiments.enrolments import Enrolments
from thawline.experiments.registry import Record
from thawline.store import Store
from thawline.store.experiments.totals import Batch

BUCKETS_PER_DOUBLING = 16


class ListCounts(Batch):
    def __init__(self, store: Store, records: Mapping[str, Record]) -> None:
        super().__init__()
        self._enrolments = Enrolments(store, records)

    def add(self, lists: list[tuple[Any, ...]]) -> None:
        self._enrolments.load({row[0] for row in lists if not row[1]})
        for user_id, name, variant, placement, time, latency, degraded, slots in lists:
            if name:
                bucket = round(BUCKETS_PER_DOUBLING * math.log2(latency + 1e-9))
                speed = self.speeds[name, variant, bucket]
                speed[0] += 1
                speed[1] += degraded
            elif not (name := self._enrolments.experiment(user_id, placement, time)):
                continue
            total = self.totals[user_id, name, variant]
            total[0] += 1
            total[1] += slots
