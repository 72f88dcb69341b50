"""Load a model as a server would and ask it for lists, however small the log."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from scipy.sparse import issparse

from thawline.config import Config, Placement
from thawline.domain.model import Part
from thawline.evaluation.log import Log, UsersAsOf
from thawline.evaluation.replay import alone, narrowed, slow_strategies
from thawline.evaluation.splits import sample
from thawline.pipeline import Engine, Request, RequestContext, recommend, registry
from thawline.pipeline.host import LocalHost
from thawline.state import User
from thawline.training.process import Failure

_USERS = 20


async def smoke_test(
    config: Config, log: Log, parts: Mapping[str, Part], names: Sequence[str], seconds: float
) -> dict[str, str]:
    """What is wrong with each of these plugins, if anything. An LLM is never asked."""
    placements = {name: each for name in names if (each := _placement(config, name))}
    deadline, now = time.monotonic() + seconds, int(log.events.times.max(initial=0))
    asked, failures, answered = 0, Counter[str](), set()
    needed, (items, snapshot) = narrowed(config, placements.values()), log.items.for_catalogue()
    with closing(Engine(needed, items, parts, catalogue=snapshot)) as engine:
        engine.state.clock, runners = now, engine.plugins
        for request, user in _requests(log):
            for runner in runners.values():
                runner.plugin.host.counts.clear()
            for placement in placements.values():
                context = RequestContext(engine, request, user, now, placement=placement)
                await recommend([context])
                answered |= {name for name, ranking in context.rankings.items() if len(ranking)}
                answered |= set(placement.rerank if len(context.ranking) else ())
            failures.update(n for n in runners if runners[n].plugin.host.counts["failures"])
            asked += 1
            if time.monotonic() > deadline:
                break
    errors = failing({name: failures[name] for name in names}, asked)
    for name in (name for name in names if name in parts):
        # An empty list alone is no fault: `content` has none on a catalogue without text.
        if name in placements and name not in answered and _has_diverged(parts[name].state):
            errors[name] = "its model holds NaN or infinity, and gives no list"
        # The engine hides a failure to load, and leaves out what rests on an LLM.
        if parts[name].state if name not in runners else runners[name].problem:
            try:
                registry.create(config, name, engine.catalogue, LocalHost()).load(parts[name].state)
            except Exception as error:
                errors[name] = f"its model does not load: {Failure.of(error)}"
    return errors


def failing(failures: Mapping[str, int], requests: int) -> dict[str, str]:
    """The plugins that failed more often than not. Rarer failures are what fallbacks are for."""
    return {
        name: f"it raised or timed out {count:,} times in {requests:,} requests; see the log"
        for name, count in failures.items()
        if 2 * count > requests
    }


def _placement(config: Config, name: str) -> Placement | None:
    """A placement that asks this plugin, under the rules of the first that uses it."""
    for _, placement in config.all_placements():
        used = config.with_sources(placement.strategies)
        usable = [each for each in used if not slow_strategies(config, [each])]
        if name in usable:
            return alone(placement, name)
        if name in placement.rerank and usable:
            return alone(placement.model_copy(update={"rerank": (name,)}), usable[0], rerank=True)
    return None


def _requests(log: Log) -> list[tuple[Request, User]]:
    events, users = log.events, UsersAsOf(log, len(log))
    requests = [(Request(), User.unknown(""))]
    for row in sample(np.arange(len(log)), _USERS).tolist():
        user, context = users[events.users.item(row)], events.context_values[events.contexts[row]]
        requests.append((Request(user.user_id, context=context), user))
    return requests


def _has_diverged(value: Any) -> bool:
    if issparse(value):
        return _has_diverged(value.data)
    if isinstance(value, dict | list):
        return any(map(_has_diverged, value.values() if isinstance(value, dict) else value))
    if isinstance(value, bytes) or (array := np.asarray(value)).dtype.kind != "f":
        return False
    # A single infinity is often meant, as in a half-life.
    return bool(np.isnan(array).any() or (array.size > 1 and np.isinf(array).all()))
