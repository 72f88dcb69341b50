"""Every step of a training that runs a plugin's code. It lives in a process of its own."""

import asyncio
import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from thawline.config import Config, Placement
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.evaluation.lists import ReplayedLists, collect
from thawline.evaluation.log import Log
from thawline.evaluation.replay import Step, alone, engine_for, narrowed, replay
from thawline.evaluation.splits import PICKS
from thawline.pipeline import Engine, registry
from thawline.pipeline.host import LocalHost
from thawline.plugin import Example, Ints, Query, State, TrainingData
from thawline.state import Catalogue
from thawline.state.content import ContentIndex
from thawline.state.interests import Interests
from thawline.training.examples import LaterChoices
from thawline.training.plan import Plan
from thawline.training.smoke_test import smoke_test

Queries = list[tuple[int, Query]]
"""Replayed requests, each with its row of the held-out events."""


class Job(NamedTuple):
    name: str
    final: bool
    """On the whole log, and not only on what lies before the cut."""
    seconds: float
    previous: State | None
    overdue: bool = False
    patience: float = math.inf
    """That of the replay for its examples."""


@dataclass
class FitWorker:
    config: Config
    log: Log
    plan: Plan | None
    replay_seconds: float
    seed: int = 0
    parts: dict[str, Part] = field(default_factory=dict)
    """The content vectors, and what has been fitted before the cut."""
    _queries: dict[str, Queries] = field(default_factory=dict)
    _check_queries: dict[str, Queries] = field(default_factory=dict)
    _latest: tuple[Log, Catalogue] | None = None

    def keep(self, name: str, part: Part) -> None:
        self.parts[name] = part

    def log_for(self, final: bool) -> Log:
        return self.plan.split.past if self.plan and not final else self.log

    def fit(self, job: Job) -> State:
        if job.name == CONTENT_PART:
            return ContentIndex.fit(self.config.content, self.log.items, job.previous, job.seconds)
        log = self.log_for(job.final)
        # A composite strategy looks up the items in its examples, which come after the cut.
        catalogue = self._catalogue(self.log if depth(self.config, job.name) else log)
        if job.name == INTERESTS_PART:
            return Interests.fit(log.events, catalogue)
        plugin = registry.create(self.config, job.name, catalogue, LocalHost())
        data = TrainingData(
            log.events,
            job.seconds,
            self.seed,
            job.previous,
            profiles={user_id: user.profile for user_id, user in log.profiles.items()},
            catching_up=job.final and job.name in self.parts,
            served=log.served,
            examples=_Lazy(partial(self._examples, job)),
            picks=_Lazy(partial(self._picks, job)),
            before_examples=self.log_for(False).events,
            overdue=job.overdue,
            user_share=log.user_share or 1.0,
            erased_users=self.log.erased_users,
        )
        return dict(plugin.fit(data))

    def smoke_test(self, names: Sequence[str], final: Mapping[str, Part] | None) -> dict[str, str]:
        """Test the `final` parts, or else those from before the cut."""
        log, parts = self.log_for(bool(final)), _read_only(final or self.parts)
        return asyncio.run(smoke_test(self.config, log, parts, names, self.replay_seconds))

    def replay(
        self,
        placements: Mapping[str, Placement],
        rows: Ints,
        other: Mapping[str, Part] | None,
        patience: float,
    ) -> ReplayedLists:
        """Answer held-out requests with an `other` model, or else with ours, keeping examples."""
        assert self.plan
        queries: dict[str, Queries] = {}
        if other is None:
            queries = self._check_queries = {n: [] for n in self._queries if n in placements}
        parts, visit = _read_only(other or self.parts), partial(self._gather, queries=queries)
        split, seconds = self.plan.split, self.replay_seconds
        return collect(
            self.config,
            split,
            parts,
            placements,
            rows,
            seconds=seconds,
            patience=patience,
            visit=visit,
        )

    def _catalogue(self, log: Log) -> Catalogue:
        if self._latest is None or self._latest[0] is not log:
            content = self.parts[CONTENT_PART].state if CONTENT_PART in self.parts else None
            items, snapshot = log.items.for_catalogue()
            self._latest = log, Catalogue(items, self.config.content, content, snapshot)
        return self._latest[1]

    def _examples(self, job: Job) -> list[Example]:
        plan, name = self.plan, job.name
        if not (plan and name in plan.traffic and depth(self.config, name)):
            return []
        if name not in self._queries:
            # Strategies of one depth share a replay. A deeper one needs them fitted first.
            level = depth(self.config, name)
            peers = [peer for peer in plan.traffic if depth(self.config, peer) == level]
            self._queries |= asyncio.run(self._replay_queries(plan, peers, job.patience))
        queries = self._queries[name] + self._check_queries.get(name, [])
        return _later_choices(plan, job).examples(queries)

    def _picks(self, job: Job) -> list[Example]:
        plan, name = self.plan, job.name
        if not (plan and name in plan.traffic and depth(self.config, name)):
            return []
        traffic = plan.traffic[name]
        if not traffic.rows[plan.split.lengths <= PICKS].any():
            return []
        with self._engine(plan, [name]) as engine:
            return asyncio.run(_later_choices(plan, job).picks(engine, traffic.placement, name))

    def _engine(self, plan: Plan, names: Sequence[str]) -> AbstractContextManager[Engine]:
        placements = [alone(plan.traffic[name].placement, name) for name in names]
        return engine_for(narrowed(self.config, placements), plan.split, _read_only(self.parts))

    async def _replay_queries(
        self, plan: Plan, names: Sequence[str], patience: float
    ) -> dict[str, Queries]:
        queries: dict[str, Queries] = {name: [] for name in names}
        with self._engine(plan, names) as engine:
            for step in replay(
                engine,
                plan.split,
                plan.example_rows,
                seconds=self.replay_seconds,
                patience=patience,
            ):
                await self._gather(step, queries)
        return queries

    async def _gather(self, step: Step, queries: Mapping[str, Queries]) -> None:
        assert self.plan
        for name, found in queries.items():
            traffic = self.plan.traffic[name]
            found += await step.queries(traffic.placement, name, traffic.rows)


def _later_choices(plan: Plan, job: Job) -> LaterChoices:
    """A model that is yet to be checked must not learn from the events that check it."""
    is_checked = len(plan.check_rows) and not job.final
    end = plan.split.known[plan.check_rows[0]] if is_checked else len(plan.split.future)
    return LaterChoices(plan.split, int(end))


def depth(config: Config, name: str) -> int:
    """0 for a plugin without sources; otherwise one more than the deepest source's."""
    sources = config.strategies[name].sources if name in config.strategies else ()
    return max((1 + depth(config, source) for source in sources), default=0)


def _read_only(parts: Mapping[str, Part]) -> dict[str, Part]:
    """A server maps arrays read-only, but pickling makes them writable."""
    for part in parts.values():
        for value in part.state.values():
            for array in (value.data, value.indices, value.indptr) if issparse(value) else (value,):
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False
    return dict(parts)


class _Lazy(Sequence[Example]):
    """Examples that cost a replay only if the plugin looks at them."""

    def __init__(self, make: Callable[[], list[Example]]) -> None:
        self._examples = cache(make)

    def __len__(self) -> int:
        return len(self._examples())

    def __getitem__(self, index: Any) -> Any:
        return self._examples()[index]
