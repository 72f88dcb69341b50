"""The plugins' part of one request: each is asked once, and nothing it returns is trusted."""

import time
from collections.abc import Mapping

import numpy as np

from thawline.pipeline.eligibility import Eligibility
from thawline.pipeline.lockstep import give_way
from thawline.pipeline.node import Node
from thawline.pipeline.trace import Trace
from thawline.plugin import Floats, Ints, Query, Ranking, Table


class Run:
    __slots__ = ("_nodes", "_queries", "_rankings", "degraded", "query", "rules", "trace")

    def __init__(
        self,
        nodes: Mapping[str, Node],
        query: Query,
        rules: Eligibility,
        degraded: list[str],
        trace: Trace | None,
    ) -> None:
        self._nodes = nodes
        self.query = query
        self.rules = rules
        self.degraded = degraded
        self.trace = trace
        self._rankings: dict[str, Ranking] = {}
        self._queries: dict[str, Query] = {}
        """For each strategy that answered, the query that it was asked."""

    async def rank(self, name: str) -> Ranking:
        """A strategy's answer; an empty one, with the cause noted, if it fails."""
        if name in self._rankings:
            return self._rankings[name]
        node = self._nodes[name]
        if not node.ready:
            self.degraded.append(f"{name} is not trained")
            return self._rankings.setdefault(name, Ranking.empty())
        query = await self.query_for(name) if node.sources else self.query
        await give_way()
        started = time.perf_counter()
        try:
            ranking = await self._ask(node, query)
            self._queries[name] = query
        except Exception as error:
            ranking = Ranking.empty()
            self.degraded.append(node.failed(error))
        if self.trace:
            self.trace.source(name, time.perf_counter() - started, ranking)
        self._rankings[name] = ranking
        return ranking

    async def query_for(self, name: str) -> Query:
        """The query with the table of a strategy's sources."""
        node = self._nodes[name]
        rankings = [await self.rank(source) for source in node.sources]
        await give_way()
        table = Table.of(node.sources, rankings)
        if node.plugin.cross_scores and len(table.items):
            for column, source in enumerate(node.sources):
                if self._nodes[source].scores and source in self._queries:
                    await self._fill(table, column, self._nodes[source])
        return self.query.with_table(table)

    async def rerank(self, name: str, ranking: Ranking) -> Ranking:
        """A reranker's order; the given one, with the cause noted, if it fails."""
        node, query = self._nodes[name], self.query
        if not node.ready:
            self.degraded.append(f"{name} is not trained")
            return ranking
        await give_way()
        try:
            given = Ranking(
                ranking.items.copy(), ranking.scores.copy(), ranking.reason, ranking.source
            )
            result = await node.call(node.plugin.rerank, query.deadline, query, given)
            result = self.rules.clean(result, 2 * query.limit)
            pinned = {**_pins(result), **ranking.pinned} if result.pinned else ranking.pinned
        except Exception as error:
            self.degraded.append(node.failed(error))
            return ranking
        short = len(result.items) < min(query.count, len(ranking.items))
        if short or not _holds_all(result, ranking.pinned):
            result = self.rules.clean(result.then(ranking), 4 * query.limit)
        if result.source is not ranking.source or result.reason is not ranking.reason:
            result.keep_labels(ranking, name)
        result.pinned = pinned
        return result

    async def _ask(self, node: Node, query: Query) -> Ranking:
        ranking: Ranking = await node.call(node.plugin.recommend, query.deadline, query)
        # What `top` made is clean. Should a plugin have altered it since, later stages clean again.
        if not self.rules.is_from_top(ranking):
            ranking = self.rules.clean(ranking, 2 * query.limit)
        ranking.source = ranking.source or node.name
        short = len(ranking.items) < query.count
        if short and node.scores and (pool := self.rules.sample()) is not None:
            scored = query.top(pool, await self._score(node, query, pool))
            scored.source = node.name
            ranking = ranking.then(scored)
        if ranking.pinned:
            ranking.pinned = _pins(ranking)
        return ranking

    async def _score(self, node: Node, query: Query, items: Ints) -> Floats:
        scores = await node.call(node.plugin.score, query.deadline, query, items.copy())
        return np.asarray(scores, np.float64)

    async def _fill(self, table: Table, column: int, node: Node) -> None:
        try:
            table.fill(column, await self._score(node, self._queries[node.name], table.items))
        except Exception as error:
            self.degraded.append(node.failed(error))


def _pins(ranking: Ranking) -> dict[int, int]:
    return {int(item): max(int(slot), 0) for item, slot in ranking.pinned.items()}


def _holds_all(ranking: Ranking, items: Mapping[int, int]) -> bool:
    return not items or items.keys() <= set(ranking.items.tolist())
