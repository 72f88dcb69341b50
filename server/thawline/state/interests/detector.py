"""Finds the event at which a history suddenly changed: its change point.

Each of the last few events is tried as the change point. The events since are compared with
those before in three views: topics, content and collaborative embeddings. A logistic regression
weighs the comparisons. It is trained to tell users' own next events from another user's.
"""

from collections.abc import Callable, Sequence

import numpy as np

from thawline.plugin import Floats, Ints, State, Vectors, compiled

LOOKBACK = 64
MIN_BEFORE = 5
MIN_RUN, TRAINED_RUN, MAX_RUN = 3, 10, 20
"""Run lengths (events since a change point): the least, the most trained on, the most tried."""

UNTRAINED_THRESHOLD = 2.2
"""A squared MMD of topics × √(run length) above this is a shift, even without training."""

_MMD, _FEATURES = 0, 7
_LENGTH_PENALTY = 0.35
"""Log odds lost for each event more or fewer than `TRAINED_RUN`: every try risks a false alarm."""
_DECAY = 0.5 ** (1 / 20)
_QUANTILES = np.linspace(0, 1, 1_001)

Views = tuple[Vectors, Vectors, Vectors]
"""Events × topics, content and embedding. Rows have unit length, or are zero where unknown."""


class ChangePointDetector:
    def __init__(self, state: State, false_alarms: float) -> None:
        self._weights = np.zeros((TRAINED_RUN + 1, 3 * _FEATURES + 1))
        self._threshold = np.inf
        if "weights" in state and false_alarms:
            self._weights = np.array(state["weights"])
            # Below 0, the user's own next events are more likely than another user's.
            self._threshold = max(np.interp(1 - false_alarms, _QUANTILES, state["usual"]), 0.0)

    @staticmethod
    def fit(views: Callable[[Ints], Views], samples: Sequence[Ints]) -> State:
        """Each sample is one user's items. Its last `TRAINED_RUN` were held out of `views`."""
        other_users = np.random.default_rng(0).permutation(len(samples))
        spliced = [
            np.concatenate((own[:-TRAINED_RUN], samples[other][-TRAINED_RUN:]))
            for own, other in zip(samples, other_users, strict=True)
        ]
        features = np.array([_features_over_time(*views(items)) for items in (*samples, *spliced)])
        changed = np.arange(len(features)) >= len(samples)
        weights = np.zeros(features.shape[1:])
        for since in range(MIN_RUN, TRAINED_RUN + 1):
            weights[since] = _logistic_regression(features[:, since], changed)
        usual = [_best_change_point(*views(items), weights)[1] for items in samples]
        return {"weights": weights, "usual": np.quantile(usual, _QUANTILES)}

    def since(self, views: Views) -> int:
        """How many events follow the change point; 0 if there is none."""
        since, evidence, clear_since = _best_change_point(*views, self._weights)
        since = clear_since or (since if evidence > self._threshold else 0)
        return since if since < MAX_RUN else 0  # an older change is no longer a shift

    def evidence(self, views: Views) -> float:
        """The log odds of a change point."""
        return _best_change_point(*views, self._weights)[1]


def _logistic_regression(features: Floats, changed: np.ndarray) -> Floats:
    """Ridge logistic regression by Newton's method. The last column is constant."""
    ridge = np.diag(3 * features.var(axis=0) + 1e-6)
    weights = np.zeros(features.shape[1])
    for _ in range(8):
        probabilities = 0.5 + 0.5 * np.tanh(features @ weights / 2)
        hessian = (features.T * probabilities * (1 - probabilities)) @ features + ridge
        weights += np.linalg.solve(
            hessian, features.T @ (changed - probabilities) - ridge @ weights
        )
    return weights


@compiled
def _best_change_point(
    topics: Vectors, content: Vectors, collaborative: Vectors, weights: Floats
) -> tuple[int, float, int]:
    """The likeliest change point, the evidence for any, and one that topics alone make clear."""
    features = _features(topics, content, collaborative, MAX_RUN)
    best, best_odds, evidence, clearest, clarity = 0, -np.inf, -np.inf, 0, UNTRAINED_THRESHOLD
    for since in range(MIN_RUN, len(features)):
        odds = 0.0
        for column in range(features.shape[1]):
            odds += features[since, column] * weights[min(since, TRAINED_RUN), column]
        if odds > best_odds:
            best, best_odds = since, odds
        evidence = max(evidence, odds - _LENGTH_PENALTY * abs(since - TRAINED_RUN))
        mmd = features[since, _MMD]
        if (
            mmd * np.sqrt(min(since, TRAINED_RUN)) > UNTRAINED_THRESHOLD
            and mmd * np.sqrt(since) > clarity
        ):
            clearest, clarity = since, mmd * np.sqrt(since)
    return best, evidence if best < MAX_RUN else min(evidence, 0.0), clearest


@compiled
def _features_over_time(topics: Vectors, content: Vectors, collaborative: Vectors) -> Floats:
    """The measures of a change point `TRAINED_RUN` events back, after each event since."""
    features = np.zeros((TRAINED_RUN + 1, 3 * _FEATURES + 1))
    for since in range(MIN_RUN, TRAINED_RUN + 1):
        end = len(topics) - TRAINED_RUN + since
        latest = _features(topics[:end], content[:end], collaborative[:end], since)
        for column in range(latest.shape[1]):
            features[since, column] = latest[since, column]
    return features


@compiled
def _features(topics: Vectors, content: Vectors, collaborative: Vectors, longest: int) -> Floats:
    """Row `n` compares the last `n` events with those before. The last column is constant."""
    rows = max(min(longest, len(topics) - MIN_BEFORE), 0) + 1
    features = np.zeros((rows, 3 * _FEATURES + 1))
    for place, view in enumerate((topics, content, collaborative)):
        _contrast(view, features, place * _FEATURES)
    features[:, -1] = 1
    return features


@compiled
def _contrast(view: Vectors, features: Floats, offset: int) -> None:
    """One pass, in which each event moves from the sum of later events to that of earlier ones."""
    size, width = view.shape
    earlier, later = np.zeros(width, np.float32), np.zeros(width, np.float32)
    known, first = np.zeros(size, np.bool_), size - len(features) + 1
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
        if row >= first and count >= MIN_RUN and mass > 2.5:
            old = new = both = np.float32(0)
            for column in range(width):
                old += earlier[column] * earlier[column]
                new += later[column] * later[column]
                both += earlier[column] * later[column]
            # Mean cosines between two distinct events: earlier, later, and one of each.
            within_old = (old - square) / (mass * mass - square)
            within_new = (new - count) / (count * (count - 1))
            across = both / (mass * count)
            mmd = within_old + within_new - 2 * across
            cells = features[size - row, offset:]
            cells[_MMD], cells[1], cells[2] = mmd, across, within_new
            cells[3] = mmd / (abs(within_old + within_new) + 0.02)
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
