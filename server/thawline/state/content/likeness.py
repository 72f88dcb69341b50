"""Likeness by more than items' words: by their embeddings, and to texts."""

from collections.abc import Callable, Sequence

import numpy as np

from thawline.plugin import Flags, Floats, Ints, Likeness, Matches, Vectors, top_k
from thawline.state.content.table import VectorTable

_WORDS_SHARE = 0.3  # embeddings blur names and model numbers, which words keep
_ALIKE = 0.5


class EmbeddingLikeness:
    """By embeddings and words for an item that has an embedding, and by words for the rest."""

    def __init__(
        self,
        words: Likeness,
        table: VectorTable,
        examples: Vectors,
        weights: Floats,
        embedded: Callable[[Ints], Flags],
    ) -> None:
        self._words, self._table, self._embedded = words, table, embedded
        self._examples, self._weights = examples, weights
        total = (weights @ examples).astype(np.float32)
        self._vector = total / np.float32(np.linalg.norm(total) or 1)

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        by_vector = self._table.nearest(self._vector, count)[0]
        return _best(self, [self._words.nearest(count)[0], by_vector], count)

    def of(self, items: Ints) -> Floats:
        items = np.asarray(items, np.int64)
        words, cosines = self._words.of(items), self._table.cosines(items, self._vector)
        mixed = np.where(np.isnan(words), cosines, cosines + _WORDS_SHARE * (words - cosines))
        return np.where(self._embedded(items) & ~np.isnan(cosines), mixed, words)

    def closest(self, item: int) -> int:
        shares = self._shares(item, 0)
        return int(shares.argmax()) if shares.max() > 0 else self._words.closest(item)

    def resembled(self, item: int) -> int | None:
        shares = self._shares(item, _ALIKE)
        return int(shares.argmax()) if shares.max() > 0 else self._words.resembled(item)

    def _shares(self, item: int, least: float) -> Floats:
        one = np.array([item])
        cosines = self._examples @ self._table.get(one)[0] * self._embedded(one)
        return np.where(cosines > least, cosines * self._weights, 0)


class TextLikeness:
    """The weighted mean of an item's likeness to the example items and its match with each text."""

    def __init__(self, items: Likeness, texts: Sequence[list[Matches]], weights: Floats) -> None:
        self._items, self._texts, self._first = items, texts, len(weights) - len(texts)
        shares = np.append(weights[: self._first].sum(), weights[self._first :])
        self._shares = shares / (np.abs(shares).sum() or 1)
        self.resembled = items.resembled

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        found = [m.items[top_k(m.strengths, count)] for text in self._texts for m in text]
        return _best(self, [self._items.nearest(count)[0], *found], count)

    def of(self, items: Ints) -> Floats:
        return np.asarray(self._parts(np.asarray(items, np.int64)).sum(axis=1))

    def closest(self, item: int) -> int:
        part = int(self._parts(np.array([item])).argmax())
        return self._first + part - 1 if part else self._items.closest(item)

    def _parts(self, items: Ints) -> Floats:
        texts = [np.max([0.0 * items, *(m.of(items) for m in text)], 0) for text in self._texts]
        return np.stack([np.nan_to_num(self._items.of(items)), *texts], axis=1) * self._shares


def _best(likeness: Likeness, found: Sequence[Ints], count: int) -> tuple[Ints, Floats]:
    items = np.unique(np.concatenate(found))
    scores = likeness.of(items)
    best = top_k(np.where(scores > 0, scores, np.nan), count)
    return items[best], scores[best]
