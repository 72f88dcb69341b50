"""Every item's vector: those of the last fit, mapped, and those changed since, in an overlay."""

from functools import cache, partial

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Floats, Ints, State, VectorIndex, Vectors, top_k
from thawline.plugin.arrays import NO_ITEMS, NO_SCORES, compiled, read_only
from thawline.state.growing import spilled, with_room

Codes = NDArray[np.int8]
"""Directions, at a byte for each coordinate."""

_QUANTISED_AT_ONCE = 2_000  # or a large catalogue would be in memory twice
_SCANNED = 30_000  # of the overlay's newest rows, which bounds a search until the next fit


class VectorTable:
    def __init__(self, state: State) -> None:
        self._fitted: Codes = read_only(state["codes"])
        self._indexed: Ints = np.asarray(state["indexed"])
        self.open_index = cache(partial(VectorIndex, state))
        """A large one takes 75 bytes an item, and likeness by words alone never needs it."""
        self._overlay: Codes = np.zeros((0, self._fitted.shape[1]), np.int8)
        self._owners: Ints = NO_ITEMS
        self._size = 0
        self._rows: Ints = NO_ITEMS
        """By item: 1 + its row in the overlay, or 0."""

    @staticmethod
    def build(vectors: Vectors) -> State:
        indexed = np.flatnonzero(vectors.any(axis=1))
        searched = vectors if len(indexed) == len(vectors) else vectors[indexed]
        return {"codes": _quantise(vectors), "indexed": indexed, **VectorIndex.build(searched)}

    def put(self, items: Ints, vectors: Vectors) -> None:
        """`items` are distinct. One thread may write while others read."""
        self._rows = with_room(self._rows, items.max(initial=-1) + 1)
        new = items[self._rows[items] == 0]
        size = self._size + len(new)
        self._overlay = spilled(self._overlay, size)
        self._owners = with_room(self._owners, size)
        self._owners[self._size : size] = new
        self._rows[new] = np.arange(self._size, size) + 1
        self._overlay[self._rows[items] - 1] = _quantise(vectors)
        self._size = size

    def get(self, items: Ints) -> Vectors:
        return _gather(items, self._fitted, self._overlay, self._rows)

    def cosines(self, items: Ints, vector: Vectors) -> Floats:
        """With a `vector` of unit length; NaN for an item without one."""
        items, vector = np.array(items, np.int64), np.array(vector, np.float32)  # one signature
        return _cosines(items, vector, self._fitted, self._overlay, self._rows)

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        length = np.linalg.norm(vector)
        if not length:
            return NO_ITEMS, NO_SCORES
        vector = (vector / length).astype(np.float32)
        # Items changed since the fit may take places under their old vectors.
        items = self._indexed[self.open_index().search(vector, count + min(self._size, count))[0]]
        if self._size:
            items = np.union1d(items, self._owners[max(self._size - _SCANNED, 0) : self._size])
        scores = self.cosines(items, vector)
        best = top_k(scores, count)
        return items[best], scores[best]


def _quantise(vectors: Vectors) -> Codes:
    """Symmetric scalar quantisation of each row. Cosines need no scale, so none is kept."""
    codes = np.empty(vectors.shape, np.int8)
    for first in range(0, len(vectors), _QUANTISED_AT_ONCE):
        rows = vectors[first : first + _QUANTISED_AT_ONCE]
        peaks = np.abs(rows).max(axis=1, keepdims=True, initial=1e-30)
        codes[first : first + len(rows)] = np.rint(rows / (peaks / np.float32(127)))
    return codes


@compiled
def _gather(items: Ints, fitted: Codes, overlay: Codes, rows: Ints) -> Vectors:
    vectors = np.zeros((len(items), fitted.shape[1]), np.float32)
    for at, item in enumerate(items):
        if 0 <= item < len(rows) and 0 < rows[item] <= len(overlay):
            _decode(overlay[rows[item] - 1], vectors[at])
        elif 0 <= item < len(fitted):
            _decode(fitted[item], vectors[at])
    return vectors


@compiled
def _decode(code: Codes, vector: Vectors) -> None:
    square = np.int32(0)
    for column in range(len(code)):
        square = np.int32(square + np.int32(code[column]) * np.int32(code[column]))
    scale = np.float32(1 / np.sqrt(max(float(square), 1.0)))
    for column in range(len(code)):
        vector[column] = np.float32(code[column]) * scale


@compiled
def _cosines(items: Ints, vector: Vectors, fitted: Codes, overlay: Codes, rows: Ints) -> Floats:
    cosines = np.full(len(items), np.nan)
    for at, item in enumerate(items):
        if 0 <= item < len(rows) and 0 < rows[item] <= len(overlay):
            cosines[at] = _cosine(overlay[rows[item] - 1], vector)
        elif 0 <= item < len(fitted):
            cosines[at] = _cosine(fitted[item], vector)
    return cosines


@compiled
def _cosine(code: Codes, vector: Vectors) -> float:
    product = square = np.float32(0)
    for column in range(len(code)):
        value = np.float32(code[column])
        product += value * vector[column]
        square += value * value
    return float(product / np.sqrt(square)) if square else np.nan
