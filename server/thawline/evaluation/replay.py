"""The one walk through held-out events, for evaluation, training examples, checks and tuning."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby

import numpy as np

from thawline.config import Config, Placement, Route
from thawline.domain.log import Entries
from thawline.domain.model import Part
from thawline.evaluation.log import Log, UsersAsOf
from thawline.evaluation.splits import Split
from thawline.pipeline import Engine, Request, RequestContext, registry
from thawline.pipeline.recommend import compose
from thawline.pipeline.retrieval import queries_for, rank
from thawline.plugin import Events, Flags, Ints, Query, Ranking, Strategy, contains
from thawline.plugin.arrays import NO_ITEMS, compiled_in_place
from thawline.state import User

_BATCH_SIZE = 50
_ENOUGH = 600
_EVENTS_AT_ONCE = 5_000
_WARM_UP = 100_000
"""What a plugin with neither a fit nor snapshots sees of the past, as after a restart."""


class Step:
    """Held-out events with no learning between them, which are answered as one batch.

    It is valid until the replay moves on.
    """

    def __init__(self, engine: Engine, future: Events, rows: list[int], count: int) -> None:
        self.engine, self.rows = engine, rows
        self.users: list[User] = []
        self.clocks: list[int] = []
        self._future, self._count = future, count
        self._contexts: dict[object, list[RequestContext]] = {}

    async def shown(self, placement: Placement) -> list[Ints]:
        """What the placement would serve outside any experiment, unless no strategy had a part."""
        contexts = [context.under(placement) for context in self._shared(placement)]
        await compose(contexts)
        return [
            each.ranking.items
            if any(each.rankings.get(name, True) for name in (each.route.use, *placement.fallback))
            else NO_ITEMS
            for each in contexts
        ]

    def proposed(self, placement: Placement, items: Sequence[Ints]) -> list[float]:
        """After `shown`: the share of each request's `items` that any of its sources proposed."""
        shares = []
        for context, wanted in zip(self._shared(placement), items, strict=True):
            names = self.engine.asked_by(placement.route(context.user.history.count).use)
            asked = [context.rankings[each].items for each in names if each in context.rankings]
            shares.append(_share_among(wanted, np.concatenate([NO_ITEMS, *asked])))
        return shares

    async def queries(
        self, placement: Placement, strategy: str, wanted: Flags | None = None
    ) -> list[tuple[int, Query]]:
        """What a strategy with sources is asked, by row, for the rows that are `wanted`."""
        pairs = zip(self.rows, self._shared(placement), strict=True)
        if not (asked := [pair for pair in pairs if wanted is None or wanted[pair[0]]]):
            return []
        rows, contexts = zip(*asked, strict=True)
        queries = await queries_for(contexts, strategy, all_sources=True)
        return list(zip(rows, map(_without_working_arrays, queries), strict=True))

    async def prefetch(self, placement: Placement, strategy: str) -> None:
        """Let a slow strategy finish its work, as it would between a click and the next request."""
        for context in self._begin(placement, prefetch=True):
            await rank([context], strategy)
            while tasks := self.engine.plugins[strategy].plugin.host.tasks:
                await asyncio.wait(tasks)

    def _shared(self, placement: Placement) -> list[RequestContext]:
        """Placements with the same eligibility share contexts, so each strategy is asked once."""
        if (key := placement.eligibility) not in self._contexts:
            self._contexts[key] = self._begin(placement)
        return self._contexts[key]

    def _begin(self, placement: Placement, prefetch: bool = False) -> list[RequestContext]:
        future, contexts = self._future, []
        for row, user, clock in zip(self.rows, self.users, self.clocks, strict=True):
            fields = future.context_values[future.contexts.item(row)]
            request = Request(user.user_id, self._count, context=fields, prefetch=prefetch)
            now = future.times.item(row)
            contexts.append(RequestContext(self.engine, request, user, now, placement=placement))
            contexts[-1].begin().query.clock = clock or now
        return contexts


@compiled_in_place
def _share_among(items: Ints, candidates: Ints) -> float:
    found = 0
    for item in items:
        found += contains(candidates, item)
    return found / max(len(items), 1)


def _without_working_arrays(query: Query) -> Query:
    """Reasons and the memo hold the sources' working arrays, too large to keep by the thousand."""
    rankings = [Ranking(ranking.items, ranking.scores) for ranking in query.table.rankings]
    return replace(query, memo={}, _table=replace(query.table, rankings=rankings))


def replay(
    engine: Engine,
    split: Split,
    rows: Ints,
    count: int = 10,
    seconds: float = math.inf,
    patience: float = math.inf,
) -> Iterator[Step]:
    """Stop before these rows of the future, with only what came earlier learnt.

    It ends after `seconds` of work or, once it has enough rows, `patience` seconds by the clock.
    """
    past, future = split.past, split.future
    # A model that has seen part of the future skips that part by itself; histories must not.
    readers = [each for each in engine.plugins.values() if each.learns and each.plugin.reads_events]
    engine.state.position = min([len(past), *(each.position for each in readers if each.ready)])
    feeder = _EventFeeder(engine, UsersAsOf(past, engine.state.position))
    engine.state.clock = int(past.events.times[: engine.state.position].max(initial=0))
    feeder.apply(past, engine.state.position, len(past), learn=True)
    # Where no plugin can block, CPU time is the fairer limit: a busy host then costs no requests.
    inline = all(each.inline for each in engine.plugins.values())
    timer = time.thread_time if inline else time.monotonic
    applied, asked, started, deadline = 0, 0, time.monotonic(), timer() + seconds
    for batch in _batches(split, rows, _BATCH_SIZE if inline else 1):
        if timer() > deadline or (asked >= _ENOUGH and time.monotonic() > started + patience):
            return
        if asked <= _BATCH_SIZE:  # the first requests may wait for Numba
            started = time.monotonic()
        asked += len(batch)
        step = Step(engine, future.events, batch, count)
        for row in batch:
            feeder.apply(future, applied, applied := split.known.item(row), learn=split.online)
            step.users.append(feeder.user(future, future.events.users.item(row)))
            step.clocks.append(engine.state.clock)
        yield step


def _batches(split: Split, rows: Ints, size: int) -> Iterator[list[int]]:
    """Runs of rows with no learning between them."""
    for _, run in groupby(rows.tolist(), lambda row: split.online and split.known.item(row)):
        together = list(run)
        yield from (together[first : first + size] for first in range(0, len(together), size))


@contextmanager
def engine_for(config: Config, split: Split, parts: Mapping[str, Part]) -> Iterator[Engine]:
    start = max(len(split.past) - _WARM_UP, 0)
    items, snapshot = split.past.items.for_catalogue()
    with closing(Engine(config, items, parts, catalogue=snapshot, start=start)) as engine:
        yield engine


def alone(placement: Placement, strategy: str, rerank: bool = False) -> Placement:
    """One strategy for all users, under a placement's rules and with no fallback."""
    routes = (Route(name="all", use=strategy),)
    changes = {"routes": routes, "fallback": (), "rerank": placement.rerank if rerank else ()}
    return placement.model_copy(update=changes)


def replayable(placement: Placement) -> Placement:
    """The log holds no candidate lists, so a placement that only reorders ranks every item."""
    if not placement.candidates_only:
        return placement
    return placement.model_copy(update={"candidates_only": False, "repeats": True})


def narrowed(config: Config, placements: Iterable[Placement]) -> Config:
    """A config in which only these placements are in use, so that nothing else is loaded."""
    named = {str(number): placement for number, placement in enumerate(placements)}
    return config.model_copy(update={"placements": named, "experiments": {}})


def slow_strategies(config: Config, names: Iterable[str]) -> list[str]:
    """Those among these strategies and their sources that wait for a service, such as an LLM."""
    plugins = {name: registry.resolve(config, name)[0] for name in config.with_sources(names)}
    return [name for name, cls in plugins.items() if issubclass(cls, Strategy) and cls.prefetches]


class _EventFeeder:
    def __init__(self, engine: Engine, earlier: UsersAsOf) -> None:
        self._engine = engine
        self._earlier = earlier

    def user(self, log: Log, user: int) -> User:
        users, user_id = self._engine.state.users, log.events.user_ids[user]
        if (found := users.get(user_id)) is None:
            users.put(user_id, found := self._earlier[user])
        return found

    def apply(self, log: Log, start: int, end: int, learn: bool) -> None:
        engine = self._engine
        for first in range(start, end, _EVENTS_AT_ONCE):
            rows = slice(first, min(first + _EVENTS_AT_ONCE, end))
            events = log.logged(rows, after=engine.state.position)
            users = [self.user(log, user) for user in set(log.events.users[rows].tolist())]
            entries = Entries(events[-1].position, events[-1].position, events=events)
            apply = engine.apply if learn else engine.state.apply
            apply(entries, {user.user_id: user for user in users})
            engine.wait_for_learning()
