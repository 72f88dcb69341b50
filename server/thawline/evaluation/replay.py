"""The one walk through held-out events, for evaluation, teaching, checking and tuning."""

import asyncio
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace

from thawline.config import Config, Placement, Route
from thawline.domain.log import Entries
from thawline.domain.model import Part
from thawline.evaluation.log import Log, Users
from thawline.evaluation.splits import Split
from thawline.pipeline import Engine, Request, registry, stages
from thawline.pipeline.run import Run
from thawline.plugin import Example, Ints, Ranking, Strategy
from thawline.state import User

_BATCH = 5_000
_WARM_UP = 100_000
"""What a plugin with neither a fit nor snapshots sees of the past, as after a restart."""


@dataclass(slots=True)
class Moment:
    """The instant before a held-out event. It is good until the replay moves on."""

    engine: Engine
    row: int
    user: User
    request: Request
    now: int
    item: int
    """What the user went on to choose."""
    runs: dict[tuple[object, ...], Run]

    async def shown(self, placement: Placement) -> Ints:
        """The list that the placement would serve, outside any experiment."""
        strategy = placement.route(self.user.history.count).use
        page, _ = await stages.compose(self._run(placement), placement, strategy)
        return page.items

    async def example(self, placement: Placement, strategy: str) -> Example:
        query = await self._run(placement).query_for(strategy)
        # Reasons and the memo hold the sources' working arrays, too large to keep by the thousand.
        rankings = [Ranking(ranking.items, ranking.scores) for ranking in query.table.rankings]
        table = replace(query.table, rankings=rankings)
        return Example(replace(query, memo={}, _table=table), self.item)

    async def prefetch(self, placement: Placement, strategy: str) -> None:
        """Let a slow strategy finish its work, as it would between a click and the next request."""
        request = replace(self.request, prefetch=True)
        await self.engine.begin(request, placement, self.user, self.now).rank(strategy)
        while tasks := self.engine.nodes[strategy].plugin.host.tasks:
            await asyncio.wait(tasks)

    def _run(self, placement: Placement) -> Run:
        # Placements with the same rules share a run, in which each strategy is asked once.
        rules = placement.filter, placement.max_age, placement.repeats, placement.bare_items
        key = (*rules, placement.one_per)
        if key not in self.runs:
            self.runs[key] = self.engine.begin(self.request, placement, self.user, self.now)
        return self.runs[key]


def replay(
    engine: Engine, split: Split, rows: Ints, count: int = 10, seconds: float = math.inf
) -> Iterator[Moment]:
    """Stop before each of these rows of the future, with only what came earlier applied."""
    past, future = split.past, split.future
    # A model that has seen part of the future skips that part by itself; histories must not.
    learnt = [node.position for node in engine.nodes.values() if node.learns and node.ready]
    engine.state.position = min([len(past), *learnt])
    feed = _Feed(engine, Users(past, engine.state.position))
    engine.state.clock = int(past.events.times[: engine.state.position].max(initial=0))
    feed.apply(past, engine.state.position, len(past), learn=True)
    applied, events = 0, future.events
    # Where no plugin can block, CPU time is the fairer limit: a busy host then costs no requests.
    watch = time.thread_time if engine.direct else time.monotonic
    deadline = watch() + seconds
    for row in rows.tolist():
        if watch() > deadline:
            return
        feed.apply(future, applied, applied := int(split.known[row]), learn=split.online)
        user = feed.user(future, int(events.users[row]))
        request = Request(user.user_id, count, context=events.context_values[events.contexts[row]])
        yield Moment(engine, row, user, request, int(events.times[row]), int(events.items[row]), {})


@contextmanager
def engine_for(config: Config, split: Split, parts: Mapping[str, Part]) -> Iterator[Engine]:
    start = max(len(split.past) - _WARM_UP, 0)
    with closing(Engine(config, split.past.items, parts, start=start)) as engine:
        yield engine


def alone(placement: Placement, strategy: str, rerank: bool = False) -> Placement:
    """One strategy for all users, under a placement's rules and with no fallback."""
    routes = (Route(name="all", use=strategy),)
    changes = {"routes": routes, "fallback": (), "rerank": placement.rerank if rerank else ()}
    return placement.model_copy(update=changes)


def narrowed(config: Config, placements: Iterable[Placement]) -> Config:
    """A config in which only these placements are in use, so that nothing else is loaded."""
    named = {str(number): placement for number, placement in enumerate(placements)}
    return config.model_copy(update={"placements": named, "experiments": {}})


def slow_strategies(config: Config, names: Iterable[str]) -> list[str]:
    """Those among these strategies and their sources that wait for a service, such as an LLM."""
    plugins = {name: registry.resolve(config, name)[0] for name in config.with_sources(names)}
    return [name for name, cls in plugins.items() if issubclass(cls, Strategy) and cls.prefetches]


class _Feed:
    def __init__(self, engine: Engine, earlier: Users) -> None:
        self._engine = engine
        self._earlier = earlier

    def user(self, log: Log, user: int) -> User:
        users, user_id = self._engine.state.users, log.events.user_ids[user]
        if (found := users.get(user_id)) is None:
            users.put(user_id, found := self._earlier[user])
        return found

    def apply(self, log: Log, start: int, end: int, learn: bool) -> None:
        engine = self._engine
        for first in range(start, end, _BATCH):
            rows = slice(first, min(first + _BATCH, end))
            events = log.logged(rows, after=engine.state.position)
            users = [self.user(log, user) for user in set(log.events.users[rows].tolist())]
            entries = Entries(events[-1].position, events[-1].position, events=events)
            apply = engine.apply if learn else engine.state.apply
            apply(entries, {user.user_id: user for user in users})
