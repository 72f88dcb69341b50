"""Every step of a training that runs a plugin's code. It lives in a process of its own."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from thawline.config import Config, Placement
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.evaluation.lists import Lists, collect
from thawline.evaluation.log import Log
from thawline.evaluation.replay import Step, alone, engine_for, narrowed, replay
from thawline.pipeline import registry
from thawline.pipeline.host import LocalHost
from thawline.plugin import Example, Ints, State, TrainingData
from thawline.state import Catalogue
from thawline.state.content import ContentIndex
from thawline.state.interests import Interests
from thawline.training.plan import Plan


class Job(NamedTuple):
    name: str
    final: bool
    """On the whole log, and not only on what lies before the cut."""
    seconds: float
    previous: State | None


@dataclass
class Workshop:
    config: Config
    log: Log
    plan: Plan | None
    replay_seconds: float
    parts: dict[str, Part] = field(default_factory=dict)
    """The content vectors, and what has been fitted before the cut."""
    _teaching: dict[str, list[Example]] = field(default_factory=dict)
    _checking: dict[str, list[Example]] = field(default_factory=dict)
    _latest: tuple[Log, Catalogue] | None = None

    def keep(self, name: str, part: Part) -> None:
        self.parts[name] = part

    def fit(self, job: Job) -> State:
        if job.name == CONTENT_PART:
            return ContentIndex.fit(self.config.content, self.log.items, job.previous, job.seconds)
        log = self.plan.split.past if self.plan and not job.final else self.log
        # A parent must be able to look up the items in its examples, which come after the cut.
        catalogue = self._catalogue(self.log if depth(self.config, job.name) else log)
        if job.name == INTERESTS_PART:
            return Interests.fit(log.events, catalogue)
        plugin = registry.create(self.config, job.name, catalogue, LocalHost())
        data = TrainingData(
            log.events,
            job.seconds,
            previous=job.previous,
            profiles={user_id: user.profile for user_id, user in log.profiles.items()},
            catching_up=job.final and self.plan is not None,
            served=log.served,
            examples=_Lazy(lambda: self._examples(job.name)),
        )
        return dict(plugin.fit(data))

    def check(self, placements: Mapping[str, Placement]) -> Lists:
        """Answer the requests held out for the check, and keep them for the parents' last fit."""
        assert self.plan
        self._checking = {name: [] for name in self._teaching if name in placements}
        return collect(
            self.config,
            self.plan.split,
            self.parts,
            placements,
            self.plan.checking,
            seconds=self.replay_seconds,
            visit=lambda step: self._gather(step, self._checking),
        )

    def challenge(
        self, parts: Mapping[str, Part], placements: Mapping[str, Placement], rows: Ints
    ) -> Lists:
        """Have another model answer held-out requests."""
        assert self.plan
        split, seconds = self.plan.split, self.replay_seconds
        return collect(self.config, split, parts, placements, rows, seconds=seconds)

    def _catalogue(self, log: Log) -> Catalogue:
        if self._latest is None or self._latest[0] is not log:
            content = self.parts[CONTENT_PART].state if CONTENT_PART in self.parts else None
            self._latest = log, Catalogue(log.items, self.config.content, content)
        return self._latest[1]

    def _examples(self, name: str) -> list[Example]:
        if not (self.plan and name in self.plan.audiences and depth(self.config, name)):
            return []
        if name not in self._teaching:
            # Parents of one depth share a replay. A deeper one needs them fitted first.
            level = depth(self.config, name)
            peers = [peer for peer in self.plan.audiences if depth(self.config, peer) == level]
            self._teaching |= asyncio.run(self._rehearse(self.plan, peers))
        return self._teaching[name] + self._checking.get(name, [])

    async def _rehearse(self, plan: Plan, parents: Sequence[str]) -> dict[str, list[Example]]:
        examples: dict[str, list[Example]] = {name: [] for name in parents}
        placements = [alone(plan.audiences[name].placement, name) for name in parents]
        with engine_for(narrowed(self.config, placements), plan.split, self.parts) as engine:
            for step in replay(engine, plan.split, plan.teaching, seconds=self.replay_seconds):
                await self._gather(step, examples)
        return examples

    async def _gather(self, step: Step, examples: Mapping[str, list[Example]]) -> None:
        assert self.plan
        for name, found in examples.items():
            audience = self.plan.audiences[name]
            found += await step.examples(audience.placement, name, audience.rows)


def depth(config: Config, name: str) -> int:
    """0 for a leaf or a reranker; otherwise one more than the deepest source's."""
    sources = config.strategies[name].sources if name in config.strategies else ()
    return max((1 + depth(config, source) for source in sources), default=0)


class _Lazy(Sequence[Example]):
    """Examples that cost a replay only if the plugin looks at them."""

    def __init__(self, make: Callable[[], list[Example]]) -> None:
        self._make = make

    @cached_property
    def _examples(self) -> list[Example]:
        return self._make()

    def __len__(self) -> int:
        return len(self._examples)

    def __getitem__(self, index: Any) -> Any:
        return self._examples[index]
