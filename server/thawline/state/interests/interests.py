"""Reads a user's taste from their history."""

from collections.abc import Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from thawline.config.interests import InterestSettings
from thawline.plugin import DAY, Catalogue, Events, Flags, Floats, History, Ints, State, Vectors
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.plugin.taste import Shift
from thawline.state.interests import collaborative, patterns
from thawline.state.interests.detector import (
    LOOKBACK,
    MIN_BEFORE,
    MIN_RUN,
    TRAINED_RUN,
    ChangePointDetector,
    Views,
)
from thawline.state.interests.topics import Topics

_NO_EMBEDDINGS = np.zeros((0, 0), np.float32)
_PATTERN_EVENTS = 128
_TIME_OF_DAY_SHARE = 0.7
_STREAK, _MIN_STREAK_ITEMS = 8, 5
_MIN_SHARE = 0.001
_MIN_SAMPLES, _MAX_SAMPLES = 100, 2_000


class Interests:
    """Without a fitted state, only changes that are clear from topics alone are found."""

    def __init__(
        self, settings: InterestSettings, catalogue: Catalogue, state: State | None = None
    ) -> None:
        self.settings = settings
        self.topics = Topics(catalogue)
        self.detector = ChangePointDetector(state or {}, settings.false_alarms)
        self._catalogue = catalogue
        self._embeddings = read_only((state or {}).get("audiences", _NO_EMBEDDINGS))
        self.audience_sizes: Ints = np.asarray((state or {}).get("audience_sizes", NO_ITEMS))
        """Each item's number of users at the fit."""
        self._since_shift: WeakKeyDictionary[History, int] = WeakKeyDictionary()
        self._streaks: WeakKeyDictionary[History, Ints] = WeakKeyDictionary()

    @staticmethod
    def fit(events: Events, catalogue: Catalogue) -> State:
        """The state depends on no setting, and holds no per-user data."""
        liked = events.liked
        samples = _samples(liked)
        sizes = {
            "audience_sizes": collaborative.audience_sizes(liked.users, liked.items, len(catalogue))
        }
        if len(samples) < _MIN_SAMPLES:
            return sizes
        # A served user's newest events are not in the SVD, so hold out the detector's too.
        kept = np.ones(len(liked), np.bool_)
        kept[np.concatenate([rows[-TRAINED_RUN:] for rows in samples])] = False
        state = {
            "audiences": collaborative.fit(liked.users[kept], liked.items[kept], len(catalogue))
        }
        views = Interests(InterestSettings(), catalogue, state).views
        return {
            **sizes,
            **state,
            **ChangePointDetector.fit(views, [liked.items[rows] for rows in samples]),
        }

    def update(self, numbers: Sequence[int]) -> None:
        """Note that these items changed."""
        if numbers:
            self.topics.update(numbers)
            self._since_shift.clear()
            self._streaks.clear()

    def taste(self, history: History) -> "UserTaste":
        return UserTaste(self, history)

    def views(self, items: Ints) -> Views:
        topics, _ = self.topics.of(items)
        return topics, self._catalogue.vectors(items), collaborative.gather(self._embeddings, items)

    def since_shift(self, history: History) -> int:
        if len(history.items) < MIN_BEFORE + MIN_RUN:
            return 0
        if (since := self._since_shift.get(history)) is None:
            since = self.detector.since(self.views(history.items[-LOOKBACK:]))
            if since and (change := self.change(history, since)[0]) and change.kind != "sudden":
                since = 0
            self._since_shift[history] = since
        return since

    def is_on_streak(self, history: History, now: int) -> bool:
        times = history.times
        return (
            len(times) >= _STREAK and now - times.item(-1) < DAY and len(self.streak(history)) > 0
        )

    def streak(self, history: History) -> Ints:
        """The topics that the latest events share."""
        if (topics := self._streaks.get(history)) is None:
            topics = self._streaks[history] = self._shared_topics(history)
        return topics

    def _shared_topics(self, history: History) -> Ints:
        """Events with one time count all or not at all."""
        times = history.times
        if len(times) < _STREAK or not self.topics.shared(history.items[-_STREAK:]).size:
            return NO_ITEMS
        items = history.items[times.searchsorted(times[-_STREAK]) :]
        return (
            self.topics.shared(items) if len(set(items.tolist())) >= _MIN_STREAK_ITEMS else NO_ITEMS
        )

    def change(self, history: History, since: int) -> tuple[patterns.Change | None, Ints]:
        topics, numbers = self.topics.of(history.items[-_PATTERN_EVENTS:])
        return patterns.classify(topics, history.times[-_PATTERN_EVENTS:], since), numbers


class UserTaste:
    """One history's `Taste`."""

    def __init__(self, interests: Interests, history: History) -> None:
        self._interests, self._history = interests, history

    @cached_property
    def recent(self) -> dict[str, float]:
        return self._named(self._recent_weights())

    @cached_property
    def long_term(self) -> dict[str, float]:
        return self._named(self._decayed(self._interests.settings.long_half_life))

    @cached_property
    def shift(self) -> Shift | None:
        if len(self._history.items) < MIN_BEFORE + MIN_RUN:
            return None
        change, numbers = self._interests.change(self._history, self.since_shift)
        if change is None:
            return None
        time = int(self._history.times[-_PATTERN_EVENTS:][change.row])
        if (summary := change.summary()) is None:
            return Shift(change.kind, "", "", time, 0.0)
        lost, gained, distance = summary
        names = self._interests.topics.names
        return Shift(change.kind, names[numbers[lost]], names[numbers[gained]], time, distance)

    @property
    def since_shift(self) -> int:
        return self._interests.since_shift(self._history)

    def continues_streak(self, items: Ints) -> Flags:
        if len(streak := self._interests.streak(self._history)):
            return self._interests.topics.have_all(items, streak)
        return np.zeros(len(items), np.bool_)

    def compare(self, items: Ints, now: int) -> tuple[Floats, Vectors]:
        own = self._history.items[-self._interests.settings.window_events :]
        topics, _ = self._interests.topics.of(np.concatenate((own, items)))
        shares = np.square(topics)
        if not len(own):
            return np.zeros(shares.shape[1]), shares
        target = _normalised(self._recent_weights() @ shares[: len(own)])
        usual = patterns.same_hours(topics[: len(own)], self._history.times[-len(own) :], now)
        if usual is not None and not self.since_shift:
            target += _TIME_OF_DAY_SHARE * (
                _normalised(shares[: len(own)][usual].sum(axis=0)) - target
            )
        return target, shares[len(own) :]

    def _recent_weights(self) -> Floats:
        settings = self._interests.settings
        weights = self._decayed(settings.half_life)[-settings.window_events :]
        times = self._history.times[-settings.window_events :]
        weights[times < times[-1:] - settings.window] = 0
        if since := self.since_shift:
            weights[:-since] *= settings.discount
        return weights

    def _decayed(self, half_life: int) -> Floats:
        times = self._history.times
        return self._history.weights * np.exp2((times - times[-1:]) / half_life)

    def _named(self, weights: Floats) -> dict[str, float]:
        """`weights` are those of the latest events."""
        items = self._history.items
        topics, numbers = self._interests.topics.of(items[len(items) - len(weights) :])
        shares = _normalised(weights @ np.square(topics))
        shares = _normalised(shares * (shares >= _MIN_SHARE))
        names, order = self._interests.topics.names, np.argsort(-shares, kind="stable")
        return {names[numbers[at]]: float(shares[at]) for at in order if shares[at]}


def _normalised(weights: Floats) -> Floats:
    return weights / float(weights.sum() or 1.0)


def _samples(events: Events) -> list[Ints]:
    """Stretches of users' histories, as rows. A long history gives a few."""
    rng, (rows, starts) = np.random.default_rng(0), events.by_user
    lengths = np.diff(starts)
    users = np.flatnonzero(lengths >= 2 * TRAINED_RUN)
    users = rng.permutation(np.repeat(users, np.minimum(1 + lengths[users] // 60, 4)))
    users = users[:_MAX_SAMPLES]
    ends = starts[users] + rng.integers(2 * TRAINED_RUN, lengths[users] + 1)
    firsts = np.maximum(starts[users], ends - LOOKBACK)
    return [rows[first:end] for first, end in zip(firsts, ends, strict=True)]
