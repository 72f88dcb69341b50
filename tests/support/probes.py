"""Plugins that tell a test, through their reasons, what a worker process knows."""

import asyncio
import json
import os
import time
from pathlib import Path

import numpy as np

from thawline.plugin import Strategy


class Tally(Strategy):
    """Counts what it learns. `replayed` is the part that it has learnt since it was loaded."""

    inline = True
    counts_served = True

    def setup(self):
        self.counts = {"events": 0, "views": 0, "replayed": 0}

    def load(self, state):
        self.counts = dict(state, replayed=0)

    def snapshot(self):
        return dict(self.counts)

    def update(self, changes):
        self.counts["events"] += len(changes.events)
        self.counts["replayed"] += len(changes.events)
        self.counts["views"] += sum(sum(served.views) for served in changes.served)

    def recommend(self, query):
        every = np.arange(len(self.catalogue))
        return query.top(every, -every, json.dumps(self.counts))


class Naming(Strategy):
    """Gives as its reason the id that an item had in training, newest items first."""

    inline = True
    needs_fit = True

    def fit(self, data):
        if orders := os.environ.get("FIT_WAITS_FOR"):
            with Path(orders).with_suffix(".pids").open("a") as pids:
                print(os.getpid(), os.getppid(), file=pids)
            while not Path(orders).exists():
                time.sleep(0.05)
        return {"ids": list(self.catalogue.ids), "padding": np.zeros(1_000)}

    def load(self, state):
        self.ids = state["ids"]

    def recommend(self, query):
        known = np.arange(len(self.ids))
        return query.top(known, known, lambda item: f"trained as {self.ids[item]}")


class Obedient(Strategy):
    """Holds the event loop until the file `block` exists, or raises the variable `leak`."""

    inline = True

    def recommend(self, query):
        if name := query.context.get("leak"):
            raise RuntimeError(f"the key is {os.environ[name]}")
        if file := query.context.get("block"):
            Path(file).with_suffix(".entered").touch()
            while not Path(file).exists():
                time.sleep(0.01)
        every = np.arange(len(self.catalogue))
        return query.top(every, -every)


class Patient(Strategy):
    """Answers once the file `until` exists, and holds nothing up meanwhile."""

    timeout = 600

    async def recommend(self, query):
        file = Path(query.context["until"])
        file.with_suffix(f".entered-{query.user_id}").touch()
        while not file.exists():
            await asyncio.sleep(0.02)
        every = np.arange(len(self.catalogue))
        return query.top(every, -every)


class Barrier(Strategy):
    """Answers once `calls` calls are in progress at the same time."""

    timeout = 600
    barrier = None

    async def recommend(self, query):
        self.barrier = self.barrier or asyncio.Barrier(int(query.context["calls"]))
        await self.barrier.wait()
        every = np.arange(len(self.catalogue))
        return query.top(every, -every)
