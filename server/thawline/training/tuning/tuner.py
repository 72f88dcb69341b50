"""Searches on one stretch of the log and confirms on the next. Test events are never used."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from thawline.config import Config, Placement
from thawline.evaluation import metrics
from thawline.evaluation.lists import ReplayedLists
from thawline.evaluation.log import Log
from thawline.evaluation.metrics import Estimate
from thawline.evaluation.replay import alone, narrowed, replayable, slow_strategies
from thawline.evaluation.splits import Protocol
from thawline.pipeline import registry
from thawline.plugin import Strategy
from thawline.training import trial
from thawline.training.fitting import Progress
from thawline.training.tuning import thresholds
from thawline.training.tuning.search import SearchResult, search
from thawline.training.tuning.space import Choice, choices, with_options
from thawline.training.tuning.thresholds import Threshold

_CONFIRMING_SHARE = 0.15
_REQUESTS = 10_000
_WHOLE = "placement:"


@dataclass(frozen=True)
class Advice:
    found: dict[str, SearchResult]
    gain: Estimate | None
    """Of all that was found together, on the whole placement. None if nothing was."""
    thresholds: list[Threshold]

    def toml(self, name: str, placement: Placement) -> str:
        """The changes that help significantly, as lines of a config."""
        tables = []
        for strategy, found in self.found.items():
            if found.options and thresholds.is_significant(self.gain):
                tables.append("\n".join([f"[strategies.{strategy}]", *_pairs(found.options)]))
        advised = {threshold.route: threshold.advised for threshold in self.thresholds}
        routes = [
            {**route.model_dump(), "below": advised.get(route.name, route.below)}
            for route in placement.routes
        ]
        rows = "".join(f"  {{ {', '.join(_pairs(route))} }},\n" for route in routes)
        return "\n\n".join([*tables, f"[placements.{name}]\nroutes = [\n{rows}]"])


def tune(
    config: Config,
    log: Log,
    protocol: Protocol,
    placement: str,
    strategies: Sequence[str],
    budget: float,
    progress: Progress,
) -> Advice:
    started = time.monotonic()
    named = trial.placements_to_score(config, placement, strategies, rerank=False, slow=False)
    names = [
        n
        for n in named
        if n in config.strategies and _exploited(config, n) == n and choices(config, n)
    ]
    whole = _exploiting(config, replayable(config.placements[placement]))
    log = protocol.split(log).past

    progress("Scoring the current options")
    before = _confirm(config, log, protocol, whole, _CONFIRMING_SHARE * budget)
    deadline = started + budget - (time.monotonic() - started)  # room to do that once more
    found = {}
    for done, name in enumerate(names):
        if (seconds := (deadline - time.monotonic()) / (len(names) - done)) > 0:
            progress(f"Searching the options of {name}")
            earlier = replace(protocol, validation=True)
            found[name] = search(config, log, earlier, name, whole, seconds)

    lists, gain = before, None
    if changes := {name: each.options for name, each in found.items() if each.options}:
        progress("Scoring the best options together")
        tuned = with_options(config, changes)
        after = _confirm(tuned, log, protocol, whole, _CONFIRMING_SHARE * budget)
        gain = metrics.mean(after.ndcg(_WHOLE) - before.ndcg(_WHOLE), after.users)
        lists = after if thresholds.is_significant(gain) else before
    return Advice(found, gain, _thresholds(whole, lists))


def _exploited(config: Config, name: str) -> str:
    """A replay sees only the cost of exploring, and asks no LLM: their first source stands in."""
    plugin, _ = registry.resolve(config, name)
    explores = issubclass(plugin, Strategy) and plugin.counts_served
    sources = config.strategies[name].sources
    if sources and (explores or slow_strategies(config, [name])):
        return _exploited(config, sources[0])
    return name


def _exploiting(config: Config, placement: Placement) -> Placement:
    routes = tuple(
        r.model_copy(update={"use": _exploited(config, r.use)}) for r in placement.routes
    )
    fallback = tuple(_exploited(config, name) for name in placement.fallback)
    return placement.model_copy(update={"routes": routes, "fallback": fallback})


def _confirm(
    config: Config, log: Log, protocol: Protocol, whole: Placement, budget: float
) -> ReplayedLists:
    placements = {_WHOLE: whole} | {route.use: alone(whole, route.use) for route in whole.routes}
    # Narrowed, each route's strategy is trained on all users, as it would be if the routes moved.
    config = narrowed(config, placements.values())
    return trial.run(config, log, protocol, placements, budget, _REQUESTS).lists


def _thresholds(placement: Placement, lists: ReplayedLists) -> list[Threshold]:
    found: list[Threshold] = []
    for route, following in pairwise(placement.routes):
        bounds = found[-1].advised if found else 0, route.below or 0, following.below or math.inf
        found.append(thresholds.compare(lists, route.name, route.use, following.use, bounds))
    return found


def _pairs(table: dict[str, Choice]) -> list[str]:
    return [f"{key} = {json.dumps(value)}" for key, value in table.items() if value is not None]
