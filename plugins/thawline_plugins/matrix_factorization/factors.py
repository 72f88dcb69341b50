"""Items' factors: those of the last fit, mapped, and those changed since, in a bounded overlay."""

import numpy as np

from thawline.plugin import Floats, Ints, State, VectorIndex, Vectors, top_k


class Factors:
    def __init__(self, state: State, capacity: int) -> None:
        self._fitted: Vectors = np.asarray(state["factors"])
        self._index = VectorIndex(state)
        self._overlay: Vectors = np.zeros((capacity, self._fitted.shape[1]), np.float32)
        self._owners: Ints = np.zeros(capacity, np.int64)
        self._added: int = state.get("added", 0)
        self._rows: dict[int, int] = {}
        if owners := list(state.get("owners", ())):
            self._owners[: len(owners)], self._overlay[: len(owners)] = owners, state["overlay"]
            self._rows = {int(item): row for row, item in enumerate(owners)}

    def snapshot(self) -> State:
        owners, overlay = self._owners[: self._added].copy(), self._overlay[: self._added].copy()
        return {"added": self._added, "owners": owners, "overlay": overlay}

    def get(self, items: Ints) -> Vectors:
        """Zeros for an item that nobody has chosen."""
        vectors = self._fitted.take(items, axis=0, mode="clip")
        vectors[items >= len(self._fitted)] = 0
        rows = np.array([self._rows.get(item, -1) for item in items.tolist()], np.int64)
        changed = rows >= 0
        vectors[changed] = self._overlay[rows[changed]]
        return vectors

    def put(self, item: int, vector: Floats) -> None:
        """A full overlay drops the item that entered it first, back to its fitted factors."""
        if item not in self._rows:
            row = self._added % len(self._owners)
            if self._added >= len(self._owners):
                del self._rows[self._owners.item(row)]
            self._rows[item], self._owners[row] = row, item
            self._added += 1
        self._overlay[self._rows[item]] = vector

    def search(self, user: Vectors, count: int) -> Ints:
        """The best `count` by fitted factors, and as many by the overlay's."""
        changed = self._owners[: self._added]
        if len(changed) > count:
            changed = changed[top_k((self._overlay[: self._added] @ user).astype(float), count)]
        return np.union1d(self._index.search(user, count)[0], changed)
