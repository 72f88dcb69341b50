"""A fitted model at request time, without torch."""

import math
from typing import NamedTuple

import numpy as np

from thawline.plugin import Catalogue, Floats, History, Ints, State, VectorIndex, Vectors, compiled
from thawline_plugins.sequential import gaps

_ALL_ITEMS = 30_000  # up to here every item is scored, so that no filter leaves a list short
_MOST_SEEN = 1_000  # that a search makes room for
_NEWEST = 100  # of the items added since the fit, which are proposed as well
_FORGETTING = 0.95  # per step, of the chance that an event is repeated


class Forecast(NamedTuple):
    """One user's likeliest next items, with the log of each one's probability."""

    items: Ints
    scores: Floats
    user: Vectors
    offset: float
    """Turns an unseen item's inner product with `user` into its score."""


class Model:
    def __init__(self, state: State, catalogue: Catalogue, window: int) -> None:
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = settings.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(
            state["graph"], settings, ["CPUExecutionProvider"]
        )
        self._catalogue, self._window, self._index = catalogue, window, VectorIndex(state)
        self._vectors: Vectors = np.asarray(state["vectors"])
        self._from_content: Vectors = np.asarray(state["weights_from_content"])
        self._stranger: Vectors = np.asarray(state["stranger"])
        self._repeat_share: float = state["repeat_share"]

    def forecast(self, history: History, now: int, count: int) -> Forecast:
        user, fitted, size = self._user(history, now), len(self._vectors), len(self._catalogue)
        wanted = fitted if fitted <= _ALL_ITEMS else 2 * count + min(len(history.seen), _MOST_SEEN)
        items, logits = self._index.search(user, wanted)
        if size > fitted:
            late = np.arange(max(fitted, size - _NEWEST), size)
            items = np.concatenate((items, late))
            logits = np.concatenate((logits, self._late_logits(late, user)))
        if fitted > _ALL_ITEMS:
            order = np.argsort(items)
            items, logits = items[order], logits[order]
        again = _places(items, history.seen)
        logits[again] = -np.inf
        offset = math.log1p(-self._repeat_share) - _log_sum_exp(logits)
        logits += offset
        logits[again] = _repeats(items[again], history.items, self._repeat_share)
        return Forecast(items, logits, user, offset)

    def score(self, forecast: Forecast, history: History, items: Ints) -> Floats:
        scores = (self._embed(items) @ forecast.user).astype(np.float64) + forecast.offset
        again = history.seen.take(history.seen.searchsorted(items), mode="clip") == items
        if again.any():
            seen, places = np.unique(items[again], return_inverse=True)
            scores[again] = _repeats(seen, history.items, self._repeat_share)[places]
        return scores

    def _user(self, history: History, now: int) -> Vectors:
        items, times = history.items[-self._window :], history.times[-self._window :]
        after = gaps.bucket(np.concatenate((times[1:], (now,))) - times)
        user: Vectors = self._session.run(None, {"vectors": self._embed(items), "gaps": after})[0]
        return user

    def _embed(self, items: Ints) -> Vectors:
        vectors = self._vectors.take(items, axis=0, mode="clip")
        late = items >= len(self._vectors)
        if late.any():
            content = self._catalogue.vectors(items[late])
            vectors[late] = content @ self._from_content + self._stranger
        return vectors

    def _late_logits(self, items: Ints, user: Vectors) -> Vectors:
        """As from `_embed`, in the cheaper order."""
        return self._catalogue.vectors(items) @ (self._from_content @ user) + self._stranger @ user


def _log_sum_exp(logits: Floats) -> float:
    peak = float(logits.max(initial=-1e4))
    return peak + math.log(np.exp(logits - peak, dtype=np.float32).sum() or 1)


@compiled
def _places(ordered: Ints, wanted: Ints) -> Ints:
    """Where those of `wanted` that are among `ordered` stand. Both are sorted."""
    places, found = np.searchsorted(ordered, wanted), 0
    for at, place in enumerate(places):
        if place < len(ordered) and ordered[place] == wanted[at]:
            places[found] = place
            found += 1
    return places[:found]


@compiled
def _repeats(seen: Ints, history: Ints, share: float) -> Floats:
    """The network knows only what is new. Seen items (sorted) go by how often and how lately."""
    chances, total, weight = np.full(len(seen), 1e-4), 0.0, 1.0
    for item in history[::-1]:
        place = np.searchsorted(seen, item)
        if place < len(seen) and seen[place] == item:
            chances[place] += weight
        total += weight
        weight *= _FORGETTING
    return np.log(share * chances / total)
