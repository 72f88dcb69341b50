"""Finds the event at which a history suddenly changed: its change point.

Each of the last few events is tried as the change point. The events since are compared with
those before in three views: by topic, by content and by audience. How much each comparison
counts is learnt from the log, by telling users' own next events from a stranger's.
"""

from collections.abc import Callable, Sequence

import numpy as np

from thawline.plugin import Floats, Ints, State, Vectors, compiled

LOOKBACK = 64
LEAST_BEFORE = 5
SHORTEST, SETTLED, LONGEST = 3, 10, 20
"""Events since a change point: the fewest that prove one, the most learnt from, and tried."""

CLEAR = 2.2
"""A gap in topics, times the root of the events since, that is a shift without any training."""

_GAP, _MEASURES = 0, 7
_LENGTH_PENALTY = 0.35
"""Log odds lost for each event more or fewer than `SETTLED`: every try risks a false alarm."""
_DECAY = 0.5 ** (1 / 20)
_QUANTILES = np.linspace(0, 1, 1_001)

Views = tuple[Vectors, Vectors, Vectors]
"""Events × topics, content and audience. Rows have unit length, or are zero where unknown."""


class Detector:
    def __init__(self, state: State, false_alarms: float) -> None:
        self._weights = np.zeros((SETTLED + 1, 3 * _MEASURES + 1))
        self._threshold = np.inf
        if "weights" in state and false_alarms:
            self._weights = np.array(state["weights"])
            # Below 0, the user's own next events are more likely than a stranger's.
            self._threshold = max(np.interp(1 - false_alarms, _QUANTILES, state["usual"]), 0.0)

    @staticmethod
    def fit(views: Callable[[Ints], Views], samples: Sequence[Ints]) -> State:
        """Each sample is one user's items, of which the last `SETTLED` were held out of `views`."""
        strangers = np.random.default_rng(0).permutation(len(samples))
        spliced = [
            np.concatenate((own[:-SETTLED], samples[other][-SETTLED:]))
            for own, other in zip(samples, strangers, strict=True)
        ]
        measures = np.array([_measures_over_time(*views(items)) for items in (*samples, *spliced)])
        changed = np.arange(len(measures)) >= len(samples)
        weights = np.zeros(measures.shape[1:])
        for since in range(SHORTEST, SETTLED + 1):
            weights[since] = _logistic(measures[:, since], changed)
        usual = [_best_change_point(*views(items), weights)[1] for items in samples]
        return {"weights": weights, "usual": np.quantile(usual, _QUANTILES)}

    def since(self, views: Views) -> int:
        """How many events follow the change point; 0 if there is none."""
        since, evidence, clear_since = _best_change_point(*views, self._weights)
        since = clear_since or (since if evidence > self._threshold else 0)
        return since if since < LONGEST else 0  # an older change is no longer a shift

    def evidence(self, views: Views) -> float:
        """The log odds of a change point."""
        return _best_change_point(*views, self._weights)[1]


def _logistic(measures: Floats, changed: np.ndarray) -> Floats:
    """Ridge logistic regression by Newton's method. The last column is constant."""
    ridge = np.diag(3 * measures.var(axis=0) + 1e-6)
    weights = np.zeros(measures.shape[1])
    for _ in range(8):
        chances = 0.5 + 0.5 * np.tanh(measures @ weights / 2)
        curvature = (measures.T * chances * (1 - chances)) @ measures + ridge
        weights += np.linalg.solve(curvature, measures.T @ (changed - chances) - ridge @ weights)
    return weights


@compiled
def _best_change_point(
    topics: Vectors, content: Vectors, audience: Vectors, weights: Floats
) -> tuple[int, float, int]:
    """The likeliest change point, the evidence for any, and one that topics alone make clear."""
    measures = _measures(topics, content, audience, LONGEST)
    best, best_odds, evidence, clearest, clarity = 0, -np.inf, -np.inf, 0, CLEAR
    for since in range(SHORTEST, len(measures)):
        odds = 0.0
        for column in range(measures.shape[1]):
            odds += measures[since, column] * weights[min(since, SETTLED), column]
        if odds > best_odds:
            best, best_odds = since, odds
        evidence = max(evidence, odds - _LENGTH_PENALTY * abs(since - SETTLED))
        gap = measures[since, _GAP]
        if gap * np.sqrt(min(since, SETTLED)) > CLEAR and gap * np.sqrt(since) > clarity:
            clearest, clarity = since, gap * np.sqrt(since)
    return best, evidence if best < LONGEST else min(evidence, 0.0), clearest


@compiled
def _measures_over_time(topics: Vectors, content: Vectors, audience: Vectors) -> Floats:
    """The measures of a change point `SETTLED` events back, after each event since."""
    measures = np.zeros((SETTLED + 1, 3 * _MEASURES + 1))
    for since in range(SHORTEST, SETTLED + 1):
        end = len(topics) - SETTLED + since
        latest = _measures(topics[:end], content[:end], audience[:end], since)
        for column in range(latest.shape[1]):
            measures[since, column] = latest[since, column]
    return measures


@compiled
def _measures(topics: Vectors, content: Vectors, audience: Vectors, longest: int) -> Floats:
    """Row `n` compares the last `n` events with those before. The last column is constant."""
    rows = max(min(longest, len(topics) - LEAST_BEFORE), 0) + 1
    measures = np.zeros((rows, 3 * _MEASURES + 1))
    for place, view in enumerate((topics, content, audience)):
        _contrast(view, measures, place * _MEASURES)
    measures[:, -1] = 1
    return measures


@compiled
def _contrast(view: Vectors, measures: Floats, offset: int) -> None:
    """One pass, in which each event moves from the sum of later events to that of earlier ones."""
    size, width = view.shape
    earlier, later = np.zeros(width, np.float32), np.zeros(width, np.float32)
    known, first = np.zeros(size, np.bool_), size - len(measures) + 1
    count, mass, square = 0, 0.0, 0.0
    for row in range(size):
        length = np.float32(0)
        for column in range(width):
            length += view[row, column] * view[row, column]
        known[row] = length > 0
        if row >= first and known[row]:
            count += 1
            for column in range(width):
                later[column] += view[row, column]
    for row in range(size):
        if row >= first and count >= SHORTEST and mass > 2.5:
            old = new = both = np.float32(0)
            for column in range(width):
                old += earlier[column] * earlier[column]
                new += later[column] * later[column]
                both += earlier[column] * later[column]
            # Mean cosines between two distinct events: earlier, later, and one of each.
            within_old = (old - square) / (mass * mass - square)
            within_new = (new - count) / (count * (count - 1))
            across = both / (mass * count)
            gap = within_old + within_new - 2 * across
            cells = measures[size - row, offset:]
            cells[_GAP], cells[1], cells[2] = gap, across, within_new
            cells[3] = gap / (abs(within_old + within_new) + 0.02)
            cells[4] = both / np.sqrt(old * new + 1e-9)
            cells[5], cells[6] = 1 / count, 1 / mass
        if known[row]:
            mass, square = mass * _DECAY + 1, square * _DECAY**2 + 1
            for column in range(width):
                earlier[column] = earlier[column] * np.float32(_DECAY) + view[row, column]
            if row >= first:
                count -= 1
                for column in range(width):
                    later[column] -= view[row, column]
