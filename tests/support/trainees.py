"""Small plugins whose fits can be told to go wrong, by a file, since options change a digest."""

import os
import signal
import time
from pathlib import Path

import numpy as np

from thawline.plugin import Options, Ranking, Strategy

BROKEN = {
    "unstorable": "cannot be stored",
    "unloadable": "does not load: ValueError: told not to load",
    "writing": "does not load: ValueError: .*read-only",
    "nan": "NaN",
    "unanswering": "raised or timed out",
}
"""Orders that let `Follower`'s fit return, with the cause that must then be reported."""


def spec(name, **options):
    pairs = {"plugin": f"support.trainees:{name}", **options}
    return ", ".join(f"{key} = {value!r}" for key, value in pairs.items())


class FollowerOptions(Options):
    orders: str = ""
    reach: int = 1


class Follower(Strategy):
    """Recommends what came `reach` steps after the user's last item."""

    options: FollowerOptions
    inline = True
    needs_fit = True

    def fit(self, data):
        orders = Path(self.options.orders)
        order = orders.read_text() if orders.is_file() else ""
        if order == "raise":
            raise ValueError("told to fail")
        if order == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if order == "hang":
            orders.with_suffix(".pid").write_text(str(os.getpid()))
            time.sleep(120)
        events, reach = data.events.liked, self.options.reach
        rows, _ = events.by_user
        users, items = events.users[rows], events.items[rows]
        same = users[reach:] == users[:-reach]
        counts = np.zeros((len(self.catalogue),) * 2)
        np.add.at(counts, (items[:-reach][same], items[reach:][same]), 1)
        readers = {events.user_ids[user] for user in users.tolist()}
        return {
            "counts": counts * {"nonsense": -1, "nan": np.nan}.get(order, 1),
            "order": order,
            "readers": sorted(readers.union(data.previous["readers"] if data.previous else ())),
            "fits": data.previous["fits"] + 1 if data.previous else 1,
            "odd": {1, 2} if order == "unstorable" else None,
        }

    def load(self, state):
        self.counts, self.order = state["counts"], state["order"]
        if self.order == "unloadable":
            raise ValueError("told not to load")
        if self.order == "writing":
            self.counts += 1
        if self.order == "crash on load":
            os.kill(os.getpid(), signal.SIGKILL)

    def recommend(self, query):
        if self.order == "unanswering" or (self.order == "flaky" and query.history.count == 7):
            raise ValueError("told not to answer")
        if self.order == "silent":
            return Ranking.empty()
        last = query.history.items[-1:]
        if not len(last) or last[0] >= len(self.counts):
            return Ranking.empty()
        return query.top(np.arange(len(self.counts)), self.counts[last[0]])


class Latest(Strategy):
    """Recommends the items of the newest events that it has heard of, by fit or by update."""

    inline = True

    def setup(self):
        self.items = []

    def fit(self, data):
        return {"items": data.events.items}

    def load(self, state):
        self.items = state["items"].tolist()

    def update(self, changes):
        self.items += [event.item for event in changes.events]

    def recommend(self, query):
        return query.top(self.items[-10:], np.arange(len(self.items[-10:])))


class Online(Latest):
    fit = Strategy.fit
    load = Strategy.load


class Recorder(Strategy):
    """Keeps a summary of its examples."""

    inline = True
    needs_sources = True

    def fit(self, data):
        return {
            "lengths": [example.query.history.count for example in data.examples],
            "found": [example.item in example.query.table.items for example in data.examples],
        }

    def recommend(self, query):
        return query.table.rankings[0]


class CallerOptions(Options):
    calls: str


class Caller(Strategy):
    """Stands for an LLM: it answers only once its background call has finished."""

    options: CallerOptions
    prefetches = True

    def setup(self):
        self.answered = set()

    async def recommend(self, query):
        key = query.user_id, query.history.count
        if query.prefetch:
            self.host.spawn(self._call(key))
        Path(self.options.calls).touch()
        return query.table.rankings[0] if key in self.answered else Ranking.empty()

    async def _call(self, key):
        self.answered.add(key)


class PartnerOptions(Options):
    folder: str
    partner: str


class Partner(Latest):
    """Its fit ends only once its partner's has begun."""

    options: PartnerOptions

    def fit(self, data):
        import ray

        folder = Path(self.options.folder)
        (folder / f"{self.name}-{len(data.events)}").touch()
        while not (folder / f"{self.options.partner}-{len(data.events)}").exists():
            time.sleep(0.1)
        return {**super().fit(data), "node": ray.get_runtime_context().get_node_id()}
