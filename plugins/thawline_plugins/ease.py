"""Lasting taste: what goes with a user's whole history, in whatever order."""

import time
from collections.abc import Callable
from functools import cache

import numpy as np
from pydantic import Field
from scipy.sparse import csr_array

from thawline.plugin import (
    Events,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    compiled,
    compiled_in_place,
    first_choices,
    top_k,
)
from thawline_plugins.shared import ease

_PER_USER = 500
"""Only a user's latest items are learnt from, since the work grows with their square."""
_MAX_EVENTS = 20_000_000
_SHORT, _PICKS = 10, 5
"""A history of fewer items has weights of its own: it is best served by a far higher penalty."""
_PENALTIES, _STEP, _MAX_STEPS = (2_700.0, 300.0), 3.0, 3
_TUNING_USERS, _MIN_TUNING_USERS, _TUNING_EVENTS, _TUNING_EXACT = 2_000, 50, 500_000, 2_048
_HELD_SHARE = 0.2
_DISCOUNTS = 1 / np.log2(np.arange(2, 52))


class EaseOptions(Options):
    penalty: float | None = Field(
        None,
        ge=1,
        description="The L2 penalty. A higher one favours popular items. Unset, it is learnt, "
        "for short and for long histories.",
    )
    history: int = Field(128, ge=1, le=512, description="How many of the latest items count.")
    reason: str = Field("Fits your taste", description="The reason given for every item.")


class Ease(Strategy):
    """What goes with the user's whole history, by a linear model of all items on each other."""

    options: EaseOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self._short = self._long = ease.Rows.of(csr_array((0, 0), dtype=np.float32))
        self._scratch = np.zeros(0)

    def fit(self, data: TrainingData) -> State:
        liked, size = _latest(data.events.liked), len(self.catalogue)
        if self.options.penalty:
            penalties = [self.options.penalty] * 2
        elif data.catching_up and data.previous:
            penalties = data.previous["penalties"]
        elif data.overdue:
            penalties = list(_PENALTIES)
        else:
            penalties = _tune(liked, size, self.options.history, data.seconds / 2)
        (short, long), rows = penalties, _matrix(liked, size)
        state = {"penalties": penalties, "long": ease.solve(rows, long)}
        return state if short == long else state | {"short": ease.solve(rows, short)}

    def load(self, state: State) -> None:
        self._long = ease.Rows.of(state["long"])
        self._short = ease.Rows.of(state.get("short", state["long"]))
        self._scratch = np.zeros(state["long"].shape[1])

    def recommend(self, query: Query) -> Ranking:
        return query.top(*self._scored(query), self.options.reason)

    def score(self, query: Query, items: Ints) -> Floats:
        return _look_up(*self._scored(query), items, self._scratch)

    def _scored(self, query: Query) -> tuple[Ints, Floats]:
        if self.name not in query.memo:
            history, latest = query.history, self.options.history
            weights = self._short if len(history.items) < _SHORT else self._long
            query.memo[self.name] = _gather(
                weights, history.items, history.weights, latest, self._scratch
            )
        scored: tuple[Ints, Floats] = query.memo[self.name]
        return scored


def _latest(liked: Events) -> Events:
    """Each user's latest items, each once, with the weight of its strongest event."""
    liked = liked.take(slice(-_MAX_EVENTS, None))
    liked = liked.take(np.argsort(-liked.weights, kind="stable"))
    liked = liked.take(first_choices(liked))
    liked = liked.take(np.lexsort((liked.times, liked.users)))
    return liked.take(_remaining(liked) <= _PER_USER)


def _remaining(events: Events) -> Ints:
    """For events that stand user by user: how many of the user's are left, with this one."""
    remaining: Ints = events.by_user[1][events.users + 1] - np.arange(len(events))
    return remaining


def _matrix(events: Events, items: int) -> csr_array:
    cells = np.log2(1 + events.weights), (events.users, events.items)
    return csr_array(cells, shape=(len(events.user_ids), items))


def _tune(liked: Events, size: int, history: int, seconds: float) -> list[float]:
    """The penalties that best predict users' latest fifth, from a few of the rest and from all."""
    liked = liked.take(slice(_TUNING_EVENTS))
    starts, scratch = liked.by_user[1], np.zeros(size)
    lengths = np.diff(starts)
    users = np.flatnonzero(lengths >= 1 / _HELD_SHARE)
    users = users[:: len(users) // _TUNING_USERS + 1]
    if len(users) < _MIN_TUNING_USERS:
        return list(_PENALTIES)
    held, asked = np.zeros_like(lengths), users.tolist()
    held[users] = _HELD_SHARE * lengths[users]
    past = _matrix(liked.take(_remaining(liked) > held[liked.users]), size)

    def gain(weights: ease.Rows, user: int, most: int) -> float:
        start, cut, end = starts[user], starts[user + 1] - held[user], starts[user + 1]
        given = np.arange(start, cut, -((start - cut) // most))
        items, scores = _gather(weights, liked.items[given], liked.weights[given], history, scratch)
        scores[np.isin(items, liked.items[start:cut], kind="table")] = np.nan
        hits = (items[top_k(scores, len(_DISCOUNTS)), None] == liked.items[cut:end]).any(axis=1)
        return float(hits @ _DISCOUNTS[: len(hits)] / _DISCOUNTS[: end - cut].sum())

    @cache
    def gains(penalty: float) -> Floats:
        weights = ease.Rows.of(ease.solve(past, penalty, exact=_TUNING_EXACT))
        return np.array([[gain(weights, u, most) for u in asked] for most in (_PICKS, _PER_USER)])

    gains(_PENALTIES[0])
    deadline = time.monotonic() + seconds  # from here, as the first trial may wait for Numba
    return [_climb(gains, row, start, deadline) for row, start in enumerate(_PENALTIES)]


def _climb(gains: Callable[[float], Floats], row: int, start: float, deadline: float) -> float:
    """Step for as long as a step gains more than its standard error."""
    penalty = start
    for step in 1 / _STEP, _STEP:
        for _ in range(_MAX_STEPS):
            if time.monotonic() > deadline:
                return penalty
            lead = gains(penalty * step)[row] - gains(penalty)[row]
            if lead.mean() <= lead.std() / np.sqrt(len(lead)):
                break
            penalty *= step
        if penalty != start:
            break
    return penalty


@compiled
def _gather(
    weights: ease.Rows, history: Ints, interest: Floats, latest: int, scratch: Floats
) -> tuple[Ints, Floats]:
    """The items with a positive score, and those scores. It leaves `scratch` all zeros."""
    starts, columns, _ = weights
    sources, amounts, size, cells = np.empty(latest, np.int64), np.empty(latest), 0, 0
    for at in range(len(history) - 1, -1, -1):
        item = history[at]
        if item < len(scratch) and size < latest:
            if not scratch[item]:
                sources[size], size = item, size + 1
                cells += starts[item + 1] - starts[item]
            scratch[item] = max(scratch[item], interest[at])
    sources = sources[:size]
    for at, item in enumerate(sources):
        amounts[at], scratch[item] = np.log2(1 + scratch[item]), 0
    ease.add_scores(weights, sources, amounts, scratch)

    room = min(cells, len(scratch)) + 1
    items, scores, size = np.empty(room, np.int64), np.empty(room), 0
    if cells > len(scratch):  # then one pass over all items is the shorter way
        for item in range(len(scratch)):
            size = _move(item, scratch, items, scores, size)
    else:
        for source in sources:
            for column in columns[starts[source] : starts[source + 1]]:
                size = _move(column, scratch, items, scores, size)
    return items[:size], scores[:size]


@compiled_in_place
def _move(item: int, scratch: Floats, items: Ints, scores: Floats, size: int) -> int:
    # Unsigned indices spare Numba's check for negative ones.
    row, score = np.uint64(size), scratch[np.uint64(item)]
    items[row], scores[row], scratch[np.uint64(item)] = item, score, 0
    return size + int(score > 0)


@compiled
def _look_up(items: Ints, scores: Floats, asked: Ints, scratch: Floats) -> Floats:
    found = np.full(len(asked), np.nan)
    for at, item in enumerate(items):
        scratch[item] = scores[at]
    for at, item in enumerate(asked):
        if item < len(scratch) and scratch[item]:
            found[at] = scratch[item]
    for item in items:
        scratch[item] = 0
    return found
