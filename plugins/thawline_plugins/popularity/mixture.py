"""Learns how far each board and half-life predicts the next choice.

The weights of the mixture are fitted by maximum likelihood.
"""

import numpy as np

from thawline.plugin import Counters, Events, Floats, Ints, compiled, compiled_in_place
from thawline.plugin.counters import find
from thawline_plugins.popularity.boards import NO_BOARD, PRIOR_VOTES, Leaderboards, Votes
from thawline_plugins.popularity.groups import NEWCOMER_STEPS

_PROBES = 4_000
_NEWEST_SHARE = 0.3
_PRIOR_PROBES = 10
_ROUNDS = 200
_LOOK_BACK = 512


class Past:
    """For each event, what its user had chosen before."""

    def __init__(self, liked: Events) -> None:
        rows, self._starts = liked.by_user
        self._places = np.empty_like(rows)
        self._places[rows] = np.arange(len(rows))
        self._items, self._weights = liked.items[rows], liked.weights[rows]
        self.steps = self._places - self._starts[liked.users]

    def items(self, event: int) -> Ints:
        place = self._places[event]
        return self._items[place - min(self.steps[event], _LOOK_BACK) : place]

    def amounts(self) -> Floats:
        """What each event adds, if a user's events on an item count as the strongest."""
        amounts: Floats = _increments(self._items, self._weights, self._starts)[self._places]
        return amounts


def count_and_weigh(state: Leaderboards, votes: Votes, past: Past, prior: Floats) -> Floats:
    """Count all events, stopping before some to record what each part would have predicted.

    The weights, like `prior`, are for newcomers and for others, by slot and by half-life.
    """
    samples: list[list[Floats]] = [[], []]
    done = 0
    for event in _probes(past.steps):
        seen, item = past.items(event), votes.items[event]
        if item not in seen:
            state.record(votes.between(done, event))
            done, mature = event, int(past.steps[event] >= NEWCOMER_STEPS)
            shares = _shares(state.counters, votes.boards[event], item, np.unique(seen))
            samples[mature].append(shares)
    state.record(votes.between(done))
    return np.array([_likeliest(*each) for each in zip(samples, prior, strict=True)])


def _probes(steps: Ints) -> list[int]:
    probes = []
    for group in (steps < NEWCOMER_STEPS, steps >= NEWCOMER_STEPS):
        events = np.flatnonzero(group)
        events = events[int(len(events) * (1 - _NEWEST_SHARE)) :]
        probes += events[:: len(events) // _PROBES + 1].tolist()
    return sorted(probes)


def _likeliest(samples: list[Floats], prior: Floats) -> Floats:
    """Maximise the chance of each chosen item among those that its user had not seen."""
    shares = np.array(samples).reshape(len(samples), 2, prior.size)
    chosen, unseen = shares[shares[:, 0].sum(axis=1) > 1e-12].transpose(1, 0, 2)
    weights = start = prior.ravel()
    for _ in range(_ROUNDS):
        earned, expected = 1 / (chosen @ weights) @ chosen, 1 / (unseen @ weights) @ unseen
        weights = (weights * earned + _PRIOR_PROBES * start) / (expected + _PRIOR_PROBES)
        weights /= weights.sum()
    return weights.reshape(prior.shape)


@compiled
def _shares(counters: Counters, boards: Ints, item: int, seen: Ints) -> Floats:
    """By slot and half-life: the share of `item`, and that of all items but `seen`."""
    keys, rows, totals, _, _, unit = counters
    shares = np.zeros((2, len(boards), len(unit)))
    for slot, board in enumerate(boards):
        chosen, unseen = shares[0, slot], shares[1, slot]
        if board != NO_BOARD:
            _add_counts(chosen, rows, find(keys, board, item), 1.0)
            _add_counts(unseen, totals, board, 1.0)
            for other in seen:
                _add_counts(unseen, rows, find(keys, board, other), -1.0)
        for column in range(len(unit)):
            total = totals[board, column] if board != NO_BOARD else 0.0
            prior = PRIOR_VOTES * unit[column]
            unseen[column] = max(unseen[column], chosen[column])
            for kind in range(2):
                shares[kind, slot, column] += prior * shares[kind, 0, column] if slot else 0.0
                shares[kind, slot, column] /= total + prior
    return shares


@compiled_in_place
def _add_counts(sums: Floats, table: Floats, row: int, sign: float) -> None:
    for column in range(len(sums) if row >= 0 else 0):
        sums[column] += sign * table[row, column]


@compiled
def _increments(items: Ints, weights: Floats, starts: Ints) -> Floats:
    increments, strongest = np.empty(len(items)), np.zeros(items.max() + 1 if len(items) else 0)
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            increments[at] = max(weights[at] - strongest[items[at]], 0.0)
            strongest[items[at]] += increments[at]
        for at in range(starts[user], starts[user + 1]):
            strongest[items[at]] = 0.0
    return increments
