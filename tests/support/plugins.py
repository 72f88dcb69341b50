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
