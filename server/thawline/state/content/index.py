"""The catalogue's content."""

from collections.abc import Sequence

import numpy as np

from thawline.config.content import ContentSettings
from thawline.domain.log import Item
from thawline.plugin import Floats, Ints, State, Vectors
from thawline.state.content import words
from thawline.state.content.table import VectorTable
from thawline.state.content.words import Bags


class ContentIndex:
    def __init__(self, settings: ContentSettings, items: list[Item], state: State | None) -> None:
        self._settings, self._items = settings, items
        state = state or self.fit(settings, [])
        self._table = VectorTable(state)
        position, size = state["position"], len(state["codes"])
        self.update([i.number for i in items if i.position > position or i.number >= size])

    @staticmethod
    def fit(settings: ContentSettings, items: Sequence[Item]) -> State:
        vectors = Bags.of(map(words.of_item, items)).vectors(settings.dimensions)
        position = max((item.position for item in items), default=0)
        return {"position": position, **VectorTable.build(vectors)}

    def update(self, numbers: Sequence[int]) -> None:
        if changed := sorted(set(numbers)):
            bags = Bags.of(words.of_item(self._items[number]) for number in changed)
            self._table.put(np.array(changed), bags.vectors(self._settings.dimensions))

    def vectors(self, items: Ints) -> Vectors:
        return self._table.get(np.asarray(items, np.int64))

    def encode(self, texts: Sequence[str]) -> Vectors:
        return Bags.of(map(words.of_text, texts)).vectors(self._settings.dimensions)

    def nearest(self, vector: Vectors, count: int) -> tuple[Ints, Floats]:
        return self._table.nearest(vector, count)
