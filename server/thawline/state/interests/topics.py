"""An item's topics: its categories or, where it has none, its cluster of content."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.vq import kmeans

from thawline.plugin import (
    Catalogue,
    Flags,
    Ints,
    Vectors,
    compiled,
    compiled_in_place,
    contains,
    read_only,
)
from thawline.state.growing import with_room
from thawline.state.int_map import slot, slots_for

PER_ITEM = 8
"""An item's further categories are ignored."""

_UNREAD, _END = 0, -1
_CLUSTERS, _SAMPLE = 24, 1_000
_COMMON_SAMPLE, _COMMON_SHARE = 200, 0.6
_NAME_LENGTH = 60


class Topics:
    """Items are read on first use. Topic numbers mean nothing outside this object."""

    _rows: NDArray[np.int32]
    """By item, its row of the table. Row 0 stands for all that were never read."""
    _table: NDArray[np.int32]
    _clusters: "Clusters | None"
    _common_topics: tuple[int, set[int]]
    """With the size of the catalogue for which they were found."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.reset()

    def update(self, numbers: Sequence[int]) -> None:
        # Deleted and renamed categories would otherwise pile up.
        if len(self.names) > 1_000 + 2 * PER_ITEM * len(self._catalogue):
            self.reset()
        changed = [number for number in numbers if number < len(self._rows)]
        self._table[self._rows[changed], 0] = _UNREAD
        if self._clusters and self._clusters.outdated(numbers):
            self.reset()

    def of(self, items: Ints) -> tuple[Vectors, Ints]:
        """Items × the topics that they have, in rows of unit length, and those topics' numbers."""
        if len(self._rows) < len(self._catalogue):
            self._rows = np.pad(self._rows, (0, len(self._catalogue) * 9 // 8 - len(self._rows)))
        matrix, topics, unread = _multi_hot(self._rows, self._table, items)
        if len(unread):
            self._read(unread)
            matrix, topics, _ = _multi_hot(self._rows, self._table, items)
        return matrix, topics

    def shared(self, items: Ints) -> Ints:
        """The topics that all these items have, unless most of the catalogue has them too."""
        topics, is_known = _shared(self._rows, self._table, items)
        if not is_known:
            self.of(items)
            topics, _ = _shared(self._rows, self._table, items)
        if not len(topics):
            return topics
        return np.array([each for each in topics.tolist() if each not in self._common()], np.int64)

    def have_all(self, items: Ints, topics: Ints) -> Flags:
        """Which items have every one of these topics."""
        items, found = np.array(items, np.int64), np.empty(len(items), np.bool_)
        if not _have_all(self._rows, self._table, items, topics, found):
            self.of(read_only(items))
            _have_all(self._rows, self._table, items, topics, found)
        return found

    def _common(self) -> set[int]:
        span = _rounded(len(self._catalogue))
        if self._common_topics[0] != span:
            matrix, numbers = self.of(read_only(np.arange(0, span, -(-span // _COMMON_SAMPLE))))
            common = numbers[(matrix > 0).mean(axis=0) > _COMMON_SHARE]
            self._common_topics = span, set(common.tolist())
        return self._common_topics[1]

    def reset(self) -> None:
        self.names = [""]
        self._numbers: dict[str, int] = {}
        self._rows = np.zeros(0, np.int32)
        self._table, self._used = np.zeros((1, PER_ITEM), np.int32), 1
        self._clusters = None
        self._common_topics = 0, set()

    def _read(self, items: Ints) -> None:
        named = {item: self._catalogue[item].categories for item in items.tolist()}
        if unnamed := [item for item, names in named.items() if not names]:
            self._clusters = self._clusters or Clusters(self._catalogue)
            named |= zip(unnamed, self._clusters.of(np.array(unnamed)), strict=True)
        for item, names in named.items():
            numbers = [self._number(name) for name in dict.fromkeys(names[:PER_ITEM])]
            if not self._rows[item]:
                self._table = with_room(self._table, self._used + 1)
                self._rows[item], self._used = self._used, self._used + 1
            self._table[self._rows[item]] = numbers + [_END] * (PER_ITEM - len(numbers))

    def _number(self, name: str) -> int:
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return self._numbers[name]


class Clusters:
    """k-means on a sample that depends on the catalogue alone, so workers agree."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._span = _rounded(len(catalogue))
        sample = range(0, self._span, -(-self._span // _SAMPLE))
        self._sample = {number: _content(catalogue, number) for number in sample}
        items = np.array(sample)
        vectors = catalogue.vectors(items)
        described = vectors.any(axis=1)
        items, vectors = items[described], vectors[described]
        self._centroids = _centroids(vectors) if len(items) else vectors
        typical = [catalogue[items[(vectors @ centroid).argmax()]] for centroid in self._centroids]
        self._names = [f"like {(item.title or item.item_id)[:_NAME_LENGTH]}" for item in typical]

    def outdated(self, changed: Sequence[int]) -> bool:
        return _rounded(len(self._catalogue)) != self._span or any(
            number in self._sample and self._sample[number] != _content(self._catalogue, number)
            for number in changed
        )

    def of(self, items: Ints) -> list[tuple[str, ...]]:
        cosines = self._catalogue.vectors(items) @ self._centroids.T
        return [(self._names[row.argmax()],) if row.any() else () for row in cosines]


def _content(catalogue: Catalogue, number: int) -> tuple[object, ...]:
    item = catalogue[number]
    return item.title, item.text, item.categories, item.embedding, item.deleted


def _rounded(size: int) -> int:
    """Down to four binary digits, so that clusters are renewed after about a tenth of growth."""
    spare = max(size.bit_length() - 4, 0)
    return size >> spare << spare


def _centroids(vectors: Vectors) -> Vectors:
    count = min(_CLUSTERS, max(round((len(vectors) / 4) ** 0.5), 2))
    guess = vectors[np.random.default_rng(0).permutation(len(vectors))[:count]]
    centroids: Vectors = kmeans(vectors, guess, thresh=1e-3)[0]
    centroids /= np.maximum(np.linalg.norm(centroids, axis=1, keepdims=True), 1e-9)
    return centroids


@compiled
def _shared(rows: NDArray[np.int32], table: NDArray[np.int32], items: Ints) -> tuple[Ints, bool]:
    """The topics that all items have, and whether they have all been read."""
    topics, size = np.empty(PER_ITEM, np.int64), 0
    for item in items:
        if item >= len(rows) or table[rows[item], 0] == _UNREAD:
            return topics[:0], False
    for topic in table[rows[items[0]]]:
        everywhere = topic > 0
        for item in items:
            everywhere = everywhere and contains(table[rows[item]], topic)
        topics[size] = topic
        size += everywhere
    return topics[:size], True


@compiled_in_place
def _have_all(
    rows: NDArray[np.int32], table: NDArray[np.int32], items: Ints, topics: Ints, into: Flags
) -> bool:
    """False if an item has not been read."""
    are_read = True
    for at, item in enumerate(items):
        own = table[rows[item] if item < len(rows) else 0]
        are_read &= own[0] != _UNREAD
        into[at] = True
        for topic in topics:
            into[at] &= contains(own, topic)
    return are_read


@compiled
def _multi_hot(
    rows: NDArray[np.int32], table: NDArray[np.int32], items: Ints
) -> tuple[Vectors, Ints, Ints]:
    """Columns come in order of first appearance."""
    columns, topics = slots_for(PER_ITEM * len(items)), np.empty(PER_ITEM * len(items), np.int64)
    cells, sizes = np.empty((len(items), PER_ITEM), np.int32), np.zeros(len(items), np.int64)
    unread, missing, width = np.empty_like(items), 0, 0
    for row, item in enumerate(items):
        if item >= len(rows):
            continue
        if table[rows[item], 0] == _UNREAD:
            unread[missing] = item
            missing += 1
        for topic in table[rows[item]]:
            if topic <= 0:
                break
            at = slot(columns, topic)
            if not columns[1][at]:
                columns[0][at], columns[1][at], topics[width] = topic, width + 1, topic
                width += 1
            cells[row, sizes[row]] = columns[1][at] - 1
            sizes[row] += 1
    matrix = np.zeros((len(items), width), np.float32)
    for row in range(len(items)):
        for column in cells[row, : sizes[row]]:
            matrix[row, column] = 1 / np.sqrt(sizes[row])
    return matrix, topics[:width], unread[:missing]
