"""Short ways to define an experiment and to fill a store with its traffic."""

import itertools

import numpy as np

from thawline import config, experiments
from thawline.domain.clock import DAY, SECOND
from thawline.domain.log import Exposure
from thawline.domain.records import Event, ItemPatch
from thawline.domain.writes import RecordEvents, UpsertItems
from thawline.pipeline import Request
from thawline.plugin import History
from thawline.state import User

T0 = 20_000 * DAY + 1
VARIANTS = '[{ name = "control" }, { name = "new", use = { cold = "popular" } }]'


def configured(extra="", variants=VARIANTS):
    return config.parse(f"[experiments.trial]\nvariants = {variants}\n{extra}")


def assign(assigner, user_id="ann", interactions=0, now=T0, profile=None, **fields):
    user = User(user_id, user_id, profile or {})
    if interactions:
        user = user._replace(history=History.of((n, n, 1, 0, True) for n in range(interactions)))
    return assigner.assign(Request(user_id, **fields), user, now)


class Trial:
    """Item N has the id `str(N)`, and times are seconds after T0."""

    def __init__(self, store, extra="", variants=VARIANTS):
        self.store = store
        self.config = configured(extra, variants)
        self._ids = map(str, itertools.count())
        store.write([UpsertItems([ItemPatch(str(number)) for number in range(20)])])
        experiments.register(self.config, store, T0)

    def exposure(self, user, variant, at=0, items=(0, 1, 2, 3), enrols=True, **fields):
        return Exposure(
            next(self._ids),
            T0 + int(at * SECOND),
            user,
            np.array(items, np.int64),
            "default",
            "cold",
            "bandit",
            "",
            False,
            0.002,
            0,
            "trial" if enrols else "",
            variant,
        )._replace(**fields)

    def serve(self, *arguments, **fields):
        exposure = self.exposure(*arguments, **fields)
        self.append([exposure])
        return exposure.request_id

    def append(self, exposures):
        self.store.exposures.append(exposures, "test")

    def event(self, user, item, at=1, request="", type="click", value=None):
        return Event(next(self._ids), user, str(item), type, T0 + int(at * SECOND), value, request)

    def act(self, *arguments, **fields):
        self.record([self.event(*arguments, **fields)])

    def record(self, events):
        (outcome,) = self.store.write([RecordEvents(events)])
        assert outcome.accepted == len(events)

    def report(self, at=100):
        return experiments.report(self.config, self.store, "trial", T0 + int(at * SECOND))

    def values(self, metric, at=100):
        return [variant.metrics[metric].value for variant in self.report(at).variants]
