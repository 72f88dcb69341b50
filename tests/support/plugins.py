"""Plugins that misbehave, named in configs as `support.plugins:Class`."""

import asyncio
import threading
from typing import Literal

import numpy as np

from thawline.plugin import Options, Ranking, Reranker, Strategy

Fault = Literal["raise", "junk", "none", "empty", "ragged", "label", "everything", "hang"]


class FaultOptions(Options):
    fault: Fault


def misbehave(fault, catalogue):
    every = np.arange(len(catalogue))
    match fault:
        case "raise":
            raise RuntimeError("a secret")
        case "junk":
            items = np.array([0, 0, 1, -1, 10**9, len(catalogue), 2, 3])
            return Ranking(items, np.array([1, 1, np.nan, 1, 1, 1, np.inf, 0]), pinned={-1: 0})
        case "empty":
            return Ranking.empty()
        case "ragged":
            return Ranking(every, np.zeros(len(every) + 1))
        case "label":
            return Ranking(every, -every, reason=lambda item: 1 / 0)
        case "everything":
            return Ranking(every.tolist(), every.tolist(), pinned={0: 3, 1: 3, 2: 999})
        case "hang":
            threading.Event().wait()
    return None


class Faulty(Strategy):
    options: FaultOptions

    def recommend(self, query):
        return misbehave(self.options.fault, self.catalogue)


class Freezing(Faulty):
    inline = True


class FaultyReranker(Reranker):
    options: FaultOptions

    def rerank(self, query, ranking):
        ranking.items[:] = 0
        return misbehave(self.options.fault, self.catalogue)


class Sleepy(Strategy):
    async def recommend(self, query):
        await asyncio.sleep(3600)


class InOrder(Strategy):
    """Ranks by item number, and pins the last item to the third slot."""

    inline = True

    def recommend(self, query):
        every = np.arange(len(self.catalogue))
        last = query.top(every[-1:], [0.0])
        ranking = query.top(every, -every, "in order").then(last)
        ranking.pinned = dict.fromkeys(last.items, 2)
        return ranking


class Reverse(Reranker):
    def rerank(self, query, ranking):
        return query.top(ranking.items, ranking.items)


class Together(Strategy):
    inline = True

    def setup(self):
        self.batches = []

    def recommend(self, query):
        if query.user_id == "bad":
            raise KeyError(query.user_id)
        return query.top(np.arange(20), np.zeros(20), query.user_id)

    def recommend_many(self, queries):
        self.batches.append(len(queries))
        return [Together.recommend(self, query) for query in queries]


class TogetherOnAThread(Together):
    inline = False


class Overriding(Together):
    def recommend(self, query):
        return query.top(np.arange(20), np.zeros(20), "overridden")


class Gated(Strategy):
    def setup(self):
        self.entered, self.gate = threading.Event(), threading.Event()

    def recommend(self, query):
        self.entered.set()
        self.gate.wait()
        return query.top(np.arange(20), np.zeros(20))


class RuleOptions(Options):
    fails: bool = False
    word: str = "beer"


class NoAlcohol(Reranker):
    options: RuleOptions
    inline = True

    def rerank(self, query, ranking):
        if self.options.fails:
            raise RuntimeError
        return ranking.take(
            np.array([self.options.word not in self.catalogue[i].title for i in ranking.items])
        )


class PushesBeer(Reranker):
    inline = True

    def rerank(self, query, ranking):
        beers = self.catalogue.numbers(["i0", "i299"])
        pushed = query.top(beers, np.zeros(len(beers)))
        longer = pushed.then(ranking)
        longer.pinned = {item: slot for slot, item in enumerate(pushed.items.tolist())}
        return longer


class Meddling(Strategy):
    """Does what the request's context says."""

    inline = True

    def recommend(self, query):
        ranking = query.top(np.arange(20), np.zeros(20))
        exec(query.context["does"], {"query": query, "ranking": ranking, "self": self})
        return ranking


class SlowLearner(Strategy):
    """Learns and takes snapshots only while its gate is open."""

    def setup(self):
        self.learnt, self.gate = 0, threading.Event()

    def update(self, changes):
        self.gate.wait()
        self.learnt += len(changes.events)

    def snapshot(self):
        return {"learnt": self.learnt}

    def recommend(self, query):
        return query.top(np.arange(20), np.zeros(20), str(self.learnt))


class Unloadable(Together):
    def fit(self, data):
        return {"weights": 1}

    def load(self, state):
        raise KeyError("a secret")


class LearntRule(NoAlcohol):
    required = True

    def fit(self, data):
        return {"known": True}


class TiringRule(NoAlcohol):
    """Fails on a long ranking, as one that calls a service would time out."""

    def rerank(self, query, ranking):
        if len(ranking) > 100:
            raise TimeoutError
        return super().rerank(query, ranking)


class Cut(Reranker):
    inline = True

    def rerank(self, query, ranking):
        return ranking.take(slice(query.count))
