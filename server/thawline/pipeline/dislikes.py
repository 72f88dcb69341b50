"""What resembles a user's dislikes gives way: their near neighbours, and most of a topic."""

import time
from weakref import WeakKeyDictionary

import numpy as np

from thawline.plugin import Catalogue, Floats, History, Ints, Likeness, Ranking, Vectors, compiled
from thawline.state.interests.topics import Topics

_TOPIC_DISLIKES, _TOPIC_LIKES = 32, 64
_FREE_DISLIKES, _FULL_DISLIKES = 2, 5
"""A topic keeps all its slots up to the first number of dislikes, and none from the second."""
_LOWEST_RATINGS = 0.3
"""A low rating above this share of the scale is half a dislike."""

_COMPARED_DISLIKES, _COMPARED_LIKES = 12, 16
_NEIGHBOURS, _NEAR = 64, 0.25
_LIKENESS, _MARGIN = 0.42, 1.5
"""How like the dislikes an item must be: outright, and as a multiple of its likeness to likes."""
_THEME_LIKENESS = 0.08
_CACHED_ITEMS, _CACHE_SECONDS = 4_096, 60
_BACKGROUND = np.linspace(0, 1, 16, endpoint=False)


class Dislikes:
    def __init__(self, catalogue: Catalogue, topics: Topics, rating_scale: float) -> None:
        self._catalogue, self._topics, self._rating_scale = catalogue, topics, rating_scale
        self._shares: WeakKeyDictionary[History, dict[str, float]] = WeakKeyDictionary()
        self._neighbours: dict[int, dict[int, float]] = {}
        self._stale_from = np.inf

    def catalogue_changed(self) -> None:
        self._stale_from = min(self._stale_from, time.monotonic() + _CACHE_SECONDS)

    def refused(self, history: History, ranking: Ranking, count: int) -> set[int]:
        """The items that should give way, in a ranking of which `count` are shown."""
        refused = self._alike(history, set(ranking.items.tolist()))
        refused.update(self._on_theme(history, ranking.items).tolist())
        if shares := self._kept_shares(history):
            matrix, numbers = self._topics.of(ranking.items.copy())
            names = self._topics.names
            kept = np.array([shares.get(names[number], 1.0) for number in numbers.tolist()])
            members = matrix[:, kept < 1] > 0
            quotas = np.floor(members[:count].sum(axis=0) * kept[kept < 1] + 0.25)
            beyond = (members & (members.cumsum(axis=0) > quotas)).any(axis=1)
            refused.update(ranking.items[beyond].tolist())
            # A pinned item would stand in the list from any row, so it gets no part of a quota.
            refused |= ranking.pinned.keys() & ranking.items[members.any(axis=1)].tolist()
        return refused

    def _alike(self, history: History, items: set[int]) -> set[int]:
        """The items that are much like recent dislikes, and more so than like recent likes."""
        if len(self._neighbours) > _CACHED_ITEMS or time.monotonic() > self._stale_from:
            self._neighbours, self._stale_from = {}, np.inf
        disliked, squares = history.refusals[0][-_COMPARED_DISLIKES:].tolist(), dict[int, float]()
        for dislike in disliked:
            neighbours = self._neighbours_of(dislike)
            for item in neighbours.keys() & items:
                squares[item] = squares.get(item, 0.0) + neighbours[item] ** 2
        found = [item for item, square in squares.items() if square > _LIKENESS**2]
        if found and len(liked := history.items[-_COMPARED_LIKES:]):
            likeness = self._catalogue.likeness(liked, np.ones(len(liked))).of(np.array(found))
            pairs = zip(found, np.nan_to_num(likeness).tolist(), strict=True)
            found = [item for item, like in pairs if min(squares[item], 1) ** 0.5 > _MARGIN * like]
        # Where a whole topic looks alike, one or two dislikes must not remove it.
        return set(sorted(found, key=lambda item: -squares[item])[: 2 + len(disliked) ** 2])

    def _on_theme(self, history: History, items: Ints) -> Ints:
        """Without categories, topics are coarse. What the latest dislikes share is a finer one."""
        disliked, times = (column[-_FULL_DISLIKES:] for column in history.refusals[:2])
        if len(disliked) < _FULL_DISLIKES or self._catalogue[disliked.item(-1)].categories:
            return items[:0]
        likeness = self._catalogue.likeness(disliked, np.ones(len(disliked)))
        low, high = self._quartiles(likeness)
        bar = high + 2 * (high - low) + _THEME_LIKENESS
        liked_since = history.items[history.times.searchsorted(times[-1], "right") :]
        if np.count_nonzero(likeness.of(liked_since) > bar) > 1:
            return items[:0]
        return items[likeness.of(items) > bar]

    def _quartiles(self, likeness: Likeness) -> list[float]:
        """Of a sample of the catalogue, since embeddings make any two items somewhat alike."""
        sample = likeness.of((_BACKGROUND * len(self._catalogue)).astype(np.int64))
        ordered = np.sort(np.nan_to_num(sample)).tolist()
        return [ordered[len(ordered) // 4], ordered[len(ordered) * 3 // 4 - 1]]

    def _neighbours_of(self, item: int) -> dict[int, float]:
        if item not in self._neighbours:
            likeness = self._catalogue.likeness(np.array([item]), np.ones(1))
            items, scores = likeness.nearest(_NEIGHBOURS)
            zero = min(self._quartiles(likeness)[0], 0.9)
            pairs = zip(items.tolist(), ((scores - zero) / (1 - zero)).tolist(), strict=True)
            self._neighbours[item] = {other: score for other, score in pairs if score > _NEAR}
        return self._neighbours[item]

    def _kept_shares(self, history: History) -> dict[str, float]:
        """For each topic that the user has turned against, the share of its slots that it keeps."""
        if len(history.refusals[0]) <= _FREE_DISLIKES:
            return {}
        if (shares := self._shares.get(history)) is None:
            items, times, ratings = (column[-_TOPIC_DISLIKES:] for column in history.refusals)
            weights = np.where(ratings > _LOWEST_RATINGS * self._rating_scale, 0.5, 1.0)
            liked, liked_times = history.items[-_TOPIC_LIKES:], history.times[-_TOPIC_LIKES:]
            matrix, numbers = self._topics.of(np.concatenate((items, liked)))
            totals = _standing_dislikes(matrix, weights, liked_times.searchsorted(times, "right"))
            self._shares[history] = shares = {
                self._topics.names[number]: max(_FULL_DISLIKES - total, 0)
                / (_FULL_DISLIKES - _FREE_DISLIKES)
                for number, total in zip(numbers.tolist(), totals.tolist(), strict=True)
                if total >= _FREE_DISLIKES + 1
            }
        return shares


@compiled
def _standing_dislikes(topics: Vectors, weights: Floats, likes_before: Ints) -> Floats:
    """By topic, the dislikes' weights, each halved by every later like in that topic.

    `topics` has a row for each dislike and then for each like, both oldest first.
    """
    dislikes = len(weights)
    totals, factors = np.zeros(topics.shape[1]), np.ones(topics.shape[1])
    like = len(topics) - dislikes
    for dislike in range(dislikes - 1, -1, -1):
        while like > likes_before[dislike]:
            like -= 1
            for topic in range(len(totals)):
                factors[topic] *= 0.5 if topics[dislikes + like, topic] else 1.0
        for topic in range(len(totals)):
            totals[topic] += weights[dislike] * factors[topic] * (topics[dislike, topic] > 0)
    return totals
