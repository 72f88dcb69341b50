"""Stated interests, matched by their own words and by a language model's reading of them."""

import threading
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from cachetools import TTLCache

from thawline.domain.readings import Reading
from thawline.plugin import GOOD_MATCH, Floats, Ints, Matches
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.state.content.search import PhraseSearch

MAX_READ = 5
"""How many of a request's interests are read."""

_CACHE_BYTES, _CACHE_SECONDS = 8 << 20, 300
_ENOUGH = 10  # good matches of the user's own words, after which the model's are only weak ones
# A minor keyword alone is a weak match, and the best is below a title with the user's own words.
_FITS, _STRENGTHS = (0, 1 / 3, 1), (GOOD_MATCH / 2, GOOD_MATCH, 0.75)


class ReadingSearch:
    """`PhraseSearch`, widened by the readings that it has been given."""

    def __init__(self, search: PhraseSearch) -> None:
        self._search = search
        self._readings: TTLCache[str, tuple[Reading, int]] = TTLCache(
            _CACHE_BYTES, _CACHE_SECONDS, getsizeof=lambda pair: pair[1]
        )
        self._lock = threading.Lock()
        self._has_any = False

    def get(self, text: str) -> Reading | None:
        with self._lock:
            return self._readings.get(text, (None, 0))[0]

    def put(self, text: str, reading: Reading) -> None:
        with self._lock:
            self._readings[text] = reading, 1_000 + 4 * len(repr((text, reading)))
            self._has_any = True

    def clear(self) -> None:
        with self._lock:
            self._readings.clear()

    def wanted(self, texts: Sequence[str]) -> Iterator[Matches]:
        read = self._read(texts)
        for pair in read.items():
            found = list(self._search.wanted(pair[:1]))
            if found:
                at = min(range(len(found)), key=lambda at: _count_good(found[at]))
                key, widen = (pair, self._search.version), partial(self._widened, found[at])
                found[at] = self._search.cached(key, widen, pair[1])
            yield from found
        yield from self._search.wanted([text for text in texts if text not in read])

    def refused(self, texts: Sequence[str]) -> Ints:
        """A model's guess is a rule only where the user plainly rules something out."""
        refused = self._search.refused(texts)
        for text, reading in self._read(texts).items():
            if reading.avoid and (not reading.seek or self._search.has_negation(text)):
                refused = np.union1d(refused, self._avoided(reading))
        return refused

    def _read(self, texts: Sequence[str]) -> dict[str, Reading]:
        if not self._has_any:
            return {}
        return {text: reading for text in texts[:MAX_READ] if (reading := self.get(text))}

    def _widened(self, own: Matches, reading: Reading) -> Matches:
        """The phrase that found least gains the items with the model's keywords."""
        sought, fit = self._sought(reading)
        strengths = np.interp(fit, _FITS, _STRENGTHS)
        if _count_good(own) >= _ENOUGH:
            strengths /= 2
        items = np.union1d(own.items, sought)
        strengths = np.maximum(own.of(items), Matches("", sought, strengths).of(items))
        return Matches(own.text, read_only(items), read_only(strengths))

    def _sought(self, reading: Reading) -> tuple[Ints, Floats]:
        """The items with any keyword, and up to 1 for having many of the first ones."""
        found, weights = [NO_ITEMS], [np.zeros(0)]
        for rank, each in enumerate(self._search.wanted(reading.seek)):
            found.append(each.items[each.strengths >= GOOD_MATCH])
            weights.append(np.full(len(found[-1]), 1 / (2 + rank)))
        items, rows = np.unique(np.concatenate(found), return_inverse=True)
        fit = np.bincount(rows, np.concatenate(weights))
        kept = ~np.isin(items, self._avoided(reading))
        return items[kept], fit[kept] / fit[kept].max(initial=1e-9)

    def _avoided(self, reading: Reading) -> Ints:
        return self._search.refused([f"without {keyword}" for keyword in reading.avoid])


def _count_good(matches: Matches) -> int:
    return int(np.count_nonzero(matches.strengths >= GOOD_MATCH))
