"""The episodes of each series, in order."""

from bisect import bisect_right, insort
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from pydantic import Field

from thawline.plugin import Attribute, Changes, Options, Plugin, Query

_MAX_SKIPPED = 50


class SeriesOptions(Options):
    series: str = Field("series", description="The attribute that names an episode's series.")
    order: tuple[str, ...] = Field(
        ("season", "episode"),
        description="Numeric attributes that order a series. Publish times break their ties.",
    )


class Episode(NamedTuple):
    series: str
    place: tuple[float, ...]
    item: int


class SeriesPlugin(Plugin):
    options: SeriesOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self.episodes: dict[int, Episode] = {}
        self._series: dict[str, list[Episode]] = {}
        self._index(range(len(self.catalogue)))

    def update(self, changes: Changes) -> None:
        self._index(changes.items)

    def first_of(self, series: str, query: Query, start: int = 0) -> int | None:
        """The first episode that may be shown."""
        episodes = self._series[series][start : start + _MAX_SKIPPED]
        items = np.array([each.item for each in episodes], np.int64)
        return next(iter(items[query.allows(items)].tolist()), None)

    def after(self, item: int, query: Query) -> int | None:
        """The next episode that may be shown."""
        if (episode := self.episodes.get(item)) is None:
            return None
        start = bisect_right(self._series[episode.series], episode)
        return self.first_of(episode.series, query, start)

    def _index(self, numbers: Iterable[int]) -> None:
        for number in numbers:
            if old := self.episodes.pop(number, None):
                del self._series[old.series][bisect_right(self._series[old.series], old) - 1]
            item = self.catalogue[number]
            if series := item.attributes.get(self.options.series):
                numbering = (_number(item.attributes.get(name)) for name in self.options.order)
                episode = Episode(str(series), (*numbering, item.publish_time or 0), number)
                insort(self._series.setdefault(episode.series, []), episode)
                self.episodes[number] = episode


def _number(value: Attribute | None) -> float:
    """Feeds often hold numbers as text."""
    if isinstance(value, str):
        return float(value) if value.isdecimal() else 0.0
    return float(value) if isinstance(value, int | float) else 0.0
