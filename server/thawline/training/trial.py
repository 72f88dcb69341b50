"""A training on the past alone, judged on what followed. Nothing is published."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from thawline.config import Config, Placement
from thawline.domain.errors import InvalidInput, quoted
from thawline.evaluation.lists import ReplayedLists, collect
from thawline.evaluation.log import Log
from thawline.evaluation.replay import alone, narrowed, replayable, slow_strategies
from thawline.evaluation.splits import Protocol, Split, sample
from thawline.plugin import Ints
from thawline.training.fitting import BrokenPlugins, Fitted, Fitter, Progress
from thawline.training.plan import plan
from thawline.training.smoke_test import failing


@dataclass(frozen=True)
class Result:
    protocol: Protocol
    count: int
    fitted: Fitted
    lists: ReplayedLists
    training_seconds: float
    replay_seconds: float

    def report(self) -> dict[str, Any]:
        return {
            "split": self.protocol.kind,
            "same_time": self.protocol.same_time,
            "validation": self.protocol.validation,
            "count": self.count,
            "seconds": {"training": self.training_seconds, "replay": self.replay_seconds},
            "fits": {name: {"seconds": spent} for name, spent in self.fitted.seconds.items()},
            "failures": self.lists.failures,
            "requests": len(self.lists.rows),
            "strategies": self.lists.report(),
            "differences": self.lists.differences(),
        }


def run(
    config: Config,
    log: Log,
    protocol: Protocol,
    placements: Mapping[str, Placement],
    budget: float | None = None,
    most: int | None = None,
    count: int = 10,
    progress: Progress = lambda _: None,
) -> Result:
    """`most` caps the requests that are scored."""
    started, split = time.monotonic(), protocol.test(log)
    rows = requests(split, placements, most)
    budget = budget or config.training.budget
    fitted = fit_past(config, split, protocol, placements, budget, progress)
    trained = time.monotonic()
    progress(f"Replaying {len(rows):,} held-out events")
    lists = collect(config, split, fitted.parts, placements, rows, count=count)
    if errors := failing(lists.failures, len(lists.rows)):
        raise BrokenPlugins(errors)
    return Result(protocol, count, fitted, lists, trained - started, time.monotonic() - trained)


def requests(split: Split, placements: Mapping[str, Placement], most: int | None) -> Ints:
    rows = split.under(placements.values()).asked()
    if not len(split.future):
        raise InvalidInput("there are too few events to hold any out: import more first")
    if not len(split.past):
        raise InvalidInput("most events have one and the same time: try --same-time")
    if not len(rows):
        raise InvalidInput("no held-out event shows interest in an item that its user may be shown")
    return sample(rows, most)


def placements_to_score(
    config: Config, placement: str, strategies: Sequence[str], rerank: bool, slow: bool
) -> dict[str, Placement]:
    """The named strategies; by default the placement as it serves, and each one that it reaches."""
    _require("--placement", [placement], config.placements)
    _require("--strategy", strategies, config.strategies)
    whole = replayable(config.placements[placement])
    if not slow and (waiting := slow_strategies(config, strategies)):
        raise InvalidInput(f"{waiting[0]} calls a service for each request: cap them with --sample")
    names = strategies or config.with_sources(whole.strategies)
    found = {name: alone(whole, name, rerank) for name in names}
    if not strategies:
        found[f"placement:{placement}"] = whole
    return {n: p for n, p in found.items() if slow or not slow_strategies(config, p.strategies)}


def fit_past(
    config: Config,
    split: Split,
    protocol: Protocol,
    placements: Mapping[str, Placement],
    budget: float,
    progress: Progress = lambda _: None,
) -> Fitted:
    """Fit what these placements reach, as `train` would have on the past."""
    needed = narrowed(config, placements.values())
    held = None
    if any(spec.sources for spec in needed.plugins_in_use().values()):
        held = plan(needed, split.past, protocol.training, budget, routed=config)
    with Fitter(needed, split.past, held and held.unchecked(), budget, progress) as fitter:
        fitter.before_cut({})
        fitted = fitter.catch_up()
    if fitted.errors:
        raise BrokenPlugins(fitted.errors)
    return fitted


def _require(flag: str, names: Sequence[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise InvalidInput(f"{flag}: {quoted(name)} is not one of {', '.join(known)}")
