"""A feed has one item for each title, and that must not be yesterday's edition."""

from collections.abc import Callable, Iterable

import numpy as np

from thawline.domain.clock import DAY, HOUR
from thawline.plugin import Flags, Ints, Ranking
from thawline.plugin.ranking import text_of
from thawline.state import Catalogue
from thawline.state.catalogue import DATED, FROM

_RECENT = 7 * DAY
_MIN_GAP = HOUR
"""Items that were published closer together than this are variants, not editions."""


class Editions:
    """An item with a recent `publish_time` takes the place of an older one with its title."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._recent: dict[int, set[int]] = {}
        """By title, the recent and the scheduled items."""
        self._latest: dict[int, int] = {}
        """By title, a time that no publish time exceeds."""
        self._since: int | None = None
        """What counts as recent, from the first request on."""

    def update(self, numbers: Iterable[int]) -> None:
        if self._since is not None:
            self._add(np.fromiter(numbers, np.int64), self._since)

    def renew(self, ranking: Ranking, allows: Callable[[Ints], Flags], now: int) -> Ranking:
        """The same ranking, if it holds no stale edition."""
        if self._since is None:
            self._since = now - _RECENT
            self._add(np.arange(len(self._catalogue)), self._since)
        if not (latest := self._latest):
            return ranking
        titles, times = self._titles(ranking.items), self._catalogue.publish_times[ranking.items]
        items, renewed = ranking.items.copy(), {}
        for row, (title, time) in enumerate(zip(titles.tolist(), times.tolist(), strict=True)):
            if title in latest and latest[title] >= time + _MIN_GAP:
                newer = self._editions(title, max(time + _MIN_GAP, now - _RECENT))
                for edition in newer[allows(newer)][:1].tolist():
                    items[row] = renewed[ranking.items.item(row)] = edition
        if not renewed:
            return ranking
        stale = {edition: item for item, edition in renewed.items()}
        return Ranking(
            items,
            ranking.scores,
            lambda item: "New" if item in stale else text_of(ranking.reason, item),
            lambda item: text_of(ranking.source, stale.get(item, item)),
            {renewed.get(item, item): slot for item, slot in ranking.pinned.items()},
        )

    def _editions(self, title: int, since: int) -> Ints:
        """Newest first. Titles and times are read again, since an item may have been edited."""
        items = np.fromiter(self._recent[title], np.int64)
        times = self._catalogue.publish_times[items]
        current = (times >= since) & (self._titles(items) == title)
        editions: Ints = items[current][np.argsort(-times[current], kind="stable")]
        return editions

    def _add(self, items: Ints, since: int) -> None:
        windows = self._catalogue.windows
        items = items[(windows[items, DATED] > 0) & (windows[items, FROM] >= since)]
        columns = items, self._titles(items), windows[items, FROM]
        for item, title, time in zip(*(column.tolist() for column in columns), strict=True):
            if title:
                self._recent.setdefault(title, set()).add(item)
                self._latest[title] = max(time, self._latest.get(title, time))

    def _titles(self, items: Ints) -> Ints:
        titles: Ints = self._catalogue.groups(("title",))[items, 0]
        return titles
