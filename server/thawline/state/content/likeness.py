"""Comparing the catalogue with examples that have embeddings."""

from collections.abc import Callable

import numpy as np

from thawline.plugin import Flags, Floats, Ints, Vectors
from thawline.state.content.matching import WordLikeness
from thawline.state.content.table import VectorTable

_WORDS_SHARE = 0.3  # embeddings blur names and model numbers, which words keep


class EmbeddingLikeness:
    """By embeddings and words for an item that has an embedding, and by words for the rest."""

    def __init__(
        self,
        words: WordLikeness,
        table: VectorTable,
        examples: Vectors,
        embedded: Callable[[Ints], Flags],
    ) -> None:
        self._words, self._table, self._examples, self._embedded = words, table, examples, embedded
        total = examples.sum(axis=0)
        self._vector = total / np.float32(np.linalg.norm(total) or 1)

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        by_words, by_vector = self._words.nearest(count), self._table.nearest(self._vector, count)
        items = np.union1d(by_words[0], by_vector[0])
        scores = self.of(items)
        best = np.argsort(-scores, kind="stable")[:count]
        best = best[scores[best] > 0]
        return items[best], scores[best]

    def of(self, items: Ints) -> Floats:
        items = np.asarray(items, np.int64)
        words, cosines = self._words.of(items), self._table.cosines(items, self._vector)
        mixed = np.where(np.isnan(words), cosines, cosines + _WORDS_SHARE * (words - cosines))
        return np.where(self._embedded(items) & ~np.isnan(cosines), mixed, words)

    def closest(self, item: int) -> int:
        one = np.array([item])
        shares = self._examples @ self._table.get(one)[0]
        if self._embedded(one)[0] and shares.max() > 0:
            return int(shares.argmax())
        return self._words.closest(item)
