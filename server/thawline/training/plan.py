"""Which held-out requests become examples for composite strategies, and which check the model."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from thawline.config import Config, Placement
from thawline.evaluation.log import Log
from thawline.evaluation.replay import replayable, slow_strategies
from thawline.evaluation.splits import Protocol, Split, sample
from thawline.plugin import Flags, Ints
from thawline.training import resources

SECONDS_PER_REQUEST = 0.0015

_BUDGET_SHARE = 0.25
_ALWAYS_AFFORDABLE = 2_000
_MIN_LIKED_SHARE = 0.2
_MIN_OWN_REQUESTS = 100
"""A strategy whose routes have fewer is better off with everyone's."""
_EXAMPLE_SHARE = 2 / 3
_EVENTS_PER_REQUEST = 5
"""More events are held out than asked about, so that rare kinds of user are found among them."""


@dataclass(frozen=True)
class Traffic:
    """The requests that a strategy serves."""

    placement: Placement
    """The first that reaches it, whose rules it is replayed under."""
    rows: Flags
    """The held-out events whose users the routes send to it, and whose items it may show them."""


@dataclass(frozen=True)
class Plan:
    split: Split
    example_rows: Ints
    check_rows: Ints
    traffic: dict[str, Traffic]
    """For each strategy that is replayed, which excludes an LLM and all that rests on it."""

    @property
    def requests(self) -> int:
        return len(self.example_rows) + len(self.check_rows)

    def is_after(self, position: int) -> bool:
        """Whether a model that knows the log up to there has seen no held-out event."""
        return bool((self.split.future.positions > position).all())

    def unchecked(self) -> "Plan":
        """Every request becomes an example."""
        rows = np.concatenate((self.example_rows, self.check_rows))
        return replace(self, example_rows=rows, check_rows=rows[:0])


def plan(
    config: Config,
    log: Log,
    protocol: Protocol,
    budget: float,
    newest: int | None = None,
    routed: Config | None = None,
    fewest: int = 60,
) -> Plan | None:
    """None with under `fewest` requests, which are too few to learn from or to check on.

    `newest` caps the events held out. `routed` has the real routes, if `config` is narrowed.
    """
    budget *= min(resources.cpu_quota(), 1)
    affordable = max(round(_BUDGET_SHARE * budget / SECONDS_PER_REQUEST), _ALWAYS_AFFORDABLE)
    requests = min(config.training.held_out, affordable)
    # Impressions can outnumber the events that are asked about many times over.
    share = max((log.events.weights > 0).sum() / max(len(log), 1), _MIN_LIKED_SHARE)
    most, routed = round(_EVENTS_PER_REQUEST * requests / share), routed or config
    split = protocol.split(log, min(most, newest or most))
    real = _traffic(routed, split)
    traffic = {name: real.get(name, own) for name, own in _traffic(config, split).items()}
    rows = split.under(each.placement for each in traffic.values()).asked()
    rows = _balanced(rows, split, routed, requests)
    if len(rows) < fewest or not len(split.past) or not traffic:
        return None
    for name, each in traffic.items():
        showable = split.under([each.placement]).targets
        own = each.rows & showable
        traffic[name] = replace(
            each, rows=own if own[rows].sum() >= _MIN_OWN_REQUESTS else showable
        )
    cut = round(_EXAMPLE_SHARE * len(rows))
    return Plan(split, rows[:cut], rows[cut:], traffic)


def _traffic(config: Config, split: Split) -> dict[str, Traffic]:
    traffic: dict[str, Traffic] = {}
    for _, placement in config.all_placements():
        reached = dict.fromkeys(placement.fallback, np.ones(len(split.future), np.bool_))
        least = 0
        for route in placement.routes:
            rows = (least <= split.lengths) & (split.lengths < (route.below or np.inf))
            # The papers' protocols send every user through every strategy.
            reached[route.use] = reached.get(route.use, not split.online) | rows
            least = route.below or 0
        for top, rows in reached.items():
            for name in config.with_sources([top]):
                known = traffic.get(name, Traffic(replayable(placement), rows))
                traffic[name] = Traffic(known.placement, known.rows | rows)
    return {name: each for name, each in traffic.items() if not slow_strategies(config, [name])}


def _balanced(rows: Ints, split: Split, config: Config, left: int) -> Ints:
    """A capped sample, shared evenly between the routes' bands of history length."""
    bounds = {route.below for _, each in config.all_placements() for route in each.routes}
    edges = [0, *sorted(bound for bound in bounds if bound), np.inf]
    lengths = split.lengths[rows]
    bands = sorted((rows[(a <= lengths) & (lengths < b)] for a, b in pairwise(edges)), key=len)
    chosen = []
    for done, band in enumerate(bands):
        chosen.append(sample(band, left // (len(bands) - done), split.future.positions))
        left -= len(chosen[-1])
    return np.sort(np.concatenate(chosen))
