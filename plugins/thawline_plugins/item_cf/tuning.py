"""Chooses the params that best predicts the newest part of the log, replayed with live updates."""

import time
from dataclasses import replace

import numpy as np

from thawline.plugin import (
    HOUR,
    Counters,
    Events,
    Flags,
    Floats,
    Ints,
    Vectors,
    compiled,
    first_choices,
    user_tags,
)
from thawline_plugins.item_cf.building import Histories, build
from thawline_plugins.item_cf.graph import Graph, Hyperparameters, learn, new_pending
from thawline_plugins.item_cf.scoring import gather, new_scratch

_GRID = {
    "half_life": [*(HOUR * 3.0**step for step in range(11)), np.inf],
    "trend": [0.0, 0.3, 3.0, 30.0, 300.0],
    "recency": [0.25, 0.4, 0.55, 0.7, 0.8, 0.9, 0.97],
    "backward": [0.05, 0.15, 0.4, 1.0],
    "target_damping": [0.0, 0.15, 0.3, 0.45, 0.6],
    "nearness": [0.35, 0.5, 0.65, 0.8, 0.9, 1.0],
    "power": [0.55, 0.7, 0.85, 1.0, 1.2],
    "source_damping": [0.0, 0.25, 0.5, 0.75, 1.0],
    "shrink": [3.0, 12.0, 50.0, 200.0],
}
_MEMORIES = {1e-5: 0.9, 0.001: 0.93, 0.01: 0.96, 0.1: 1.0}
"""With a handicap each: a replay says little of the users and items that return after long."""

_EVENTS, _REPLAYED, _ASKED, _FEWEST = 1_000_000, 40_000, 8_000, 200
_PER_USER = 50
_DEPTH = 20
_ROUNDS = 2


def tune(
    liked: Events, params: Hyperparameters, fixed: set[str], seconds: float
) -> Hyperparameters:
    trial = Trial(liked.take(slice(-_EVENTS, None)))
    if trial.asked.sum() < _FEWEST:
        return params
    params = _climb(trial, params._replace(memory=0.0), fixed, seconds)
    if params.half_life == np.inf:
        return params
    trials = [params._replace(memory=memory) for memory in _MEMORIES]
    return max(trials, key=lambda each: trial.gains(each).mean() * _MEMORIES[each.memory])


def _climb(
    trial: "Trial", params: Hyperparameters, fixed: set[str], seconds: float
) -> Hyperparameters:
    """Move one setting at a time, for as long as a step gains more than its standard error."""
    best, tried = trial.gains(params), {params}
    deadline = time.monotonic() + seconds  # from here, as the first trial may wait for Numba
    for name in [name for name in _GRID if name not in fixed] * _ROUNDS:
        while steps := [step for step in _steps(params, name, trial.span) if step not in tried]:
            if time.monotonic() > deadline:
                return params
            tried.add(steps[0])
            lead = (gains := trial.gains(steps[0])) - best
            if lead.mean() > lead.std() / np.sqrt(len(lead)):
                params, best = steps[0], gains
    return params


def _steps(params: Hyperparameters, name: str, span: int) -> list[Hyperparameters]:
    values, value = _GRID[name], getattr(params, name)
    lower, higher = [v for v in values if v < value], [v for v in values if v > value]
    if name == "half_life":
        # A half-life near the log's length changes too little to be noticed, so look past it.
        lower = [v for v in lower if v < span / 2][-3 if value == np.inf else -1 :][::-1]
        return [params._replace(half_life=v) for v in lower + higher[:1]]
    return [params._replace(**{name: v}) for v in lower[-1:] + higher[:1]]


class Trial:
    def __init__(self, liked: Events) -> None:
        distinct, items = np.unique(liked.items, return_inverse=True)
        liked, cut = replace(liked, items=items), len(liked) - min(len(liked) // 5, _REPLAYED)
        rows, starts = liked.by_user
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows))
        self._columns = liked.items[rows], liked.times[rows], liked.weights[rows]
        self._places, self._starts = places[cut:], starts[liked.users[cut:]]
        self._users, self._first = user_tags(liked)[cut:], first_choices(liked)[cut:]
        self._past = Histories.of(liked.take(slice(cut)))
        self._scratch = new_scratch(len(distinct))
        self.span = int(np.ptp(liked.times)) if len(liked) else 0

        # Nobody asks between the lines of one invoice, and repeats are scored by another rule.
        times = self._columns[1]
        asked = (self._places > self._starts) & (times[self._places] > times[self._places - 1])
        asked &= self._first
        # A few heavy users must not decide for everyone.
        asked &= starts[liked.users[cut:] + 1] - self._places <= _PER_USER
        self.asked = asked & (asked.cumsum() % (asked.sum() // _ASKED + 1) == 0)

    def gains(self, params: Hyperparameters) -> Floats:
        graph = build(self._past, params).grown(len(self._scratch), params)
        events = (*self._columns, self._places, self._starts, self._users, self._first, self.asked)
        gains = _replay(graph, new_pending(), params, self._scratch, *events, _DEPTH)
        return gains.compress(self.asked)


@compiled
def _replay(
    graph: Graph,
    pending: Counters,
    params: Hyperparameters,
    scratch: Vectors,
    items: Ints,
    times: Ints,
    weights: Floats,
    places: Ints,
    starts: Ints,
    users: Ints,
    first: Flags,
    asked: Flags,
    depth: int,
) -> Floats:
    """The discounted gain of each event that is asked about."""
    gains = np.zeros(len(places))
    for event, at in enumerate(places):
        start = max(starts[event], at - 512)
        history, item = items[start:at], items[at]
        if asked[event]:
            found, scores, sources, links = gather(
                graph,
                params,
                scratch,
                history,
                weights[start:at],
                times[at - 1],
                0.0,
                0,
                depth,
            )
            own, rank = np.inf, 0
            for row in range(len(links)):
                own = scores[row] if found[row] == item else own
            for row in range(len(links)):
                rank += scores[row] >= own and sources[row] != found[row]
            gains[event] = 1 / np.log2(rank + 1) if 0 < rank <= depth else 0.0
        if first[event]:
            earlier = history, times[start:at]
            learn(graph, pending, params, *earlier, users[event], item, times[at], weights[at])
    return gains
