"""Items that share a title are one story, unless one is a later edition, as today's briefing is."""

from collections.abc import Callable, Iterable

import numpy as np

from thawline.domain.clock import DAY, HOUR
from thawline.plugin import Flags, History, Ints, Ranking, compiled
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.plugin.ranking import text_of
from thawline.state import Catalogue
from thawline.state.catalogue import DATED, FOREVER, FROM, NEVER
from thawline.state.content.growing import with_room

_RECENT = 7 * DAY
_MIN_GAP = HOUR
"""Items that were published closer together than this are variants, not editions."""
_JUST_READ = 50
_NEAR, _FAR = 100, 10_000
"""How many namesakes are followed each way: to keep them out, and to find an edition."""

_BEFORE, _AFTER, _TITLE = range(3)
_NONE = -1


class Editions:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._links: Ints = np.zeros((0, 3), np.int64)
        """A doubly linked list of items for each title. Links are numbers plus 1, or 0."""
        self._last: dict[int, int] = {}
        """By title, the end of its list."""
        self._latest: dict[int, int] = {}
        """For a title of several items, a time that no `publish_time` exceeds."""
        self._latest_of_all = NEVER
        self._any_shared = False
        self.update(range(len(catalogue)))

    def update(self, numbers: Iterable[int]) -> None:
        self._links = links = with_room(self._links, len(self._catalogue))
        items = np.fromiter(numbers, np.int64)
        titles = self._catalogue.groups(("title",))[items, 0]
        for item, title in zip(items.tolist(), titles.tolist(), strict=True):
            if title != links.item(item, _TITLE):
                self._unlink(item)
                self._link(item, title)
        shared = items[links[items, :_TITLE].any(axis=1)]
        self._any_shared |= len(shared) > 0
        before = links[shared, _BEFORE] - 1
        for item in np.append(shared, before[before != _NONE]).tolist():
            if (time := self._catalogue[item].publish_time) is not None:
                title = links.item(item, _TITLE)
                self._latest[title] = max(time, self._latest.get(title, time))
                self._latest_of_all = max(time, self._latest_of_all)

    def namesakes(self, items: Ints, reach: int = _NEAR) -> Ints:
        """The other items that have these items' titles."""
        items, always = read_only(items.copy()), read_only(np.full(len(items), FOREVER))
        return _namesakes(items, always, len(items), reach, self._links, self._catalogue.windows)

    def already_read(self, history: History) -> Ints:
        """The namesakes of the user's latest items, less editions that have come out since."""
        if not self._any_shared:
            return NO_ITEMS
        windows = self._catalogue.windows
        return _namesakes(history.items, history.times, _JUST_READ, _NEAR, self._links, windows)

    def renew(self, ranking: Ranking, allows: Callable[[Ints], Flags], now: int) -> Ranking:
        """An item with a recent `publish_time` takes the place of an older one with its title."""
        if self._latest_of_all < now - _RECENT:
            return ranking
        titles = self._links[ranking.items, _TITLE]
        times = self._catalogue.publish_times[ranking.items]
        items, renewed, latest = ranking.items.copy(), {}, self._latest
        for row, (title, time) in enumerate(zip(titles.tolist(), times.tolist(), strict=True)):
            if title in latest and latest[title] >= (since := max(time + _MIN_GAP, now - _RECENT)):
                newer = self._editions(ranking.items[row : row + 1], since)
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

    def _editions(self, item: Ints, since: int) -> Ints:
        """Newest first."""
        items = self.namesakes(item, _FAR)
        times, dated = self._catalogue.windows[items][:, (FROM, DATED)].T
        recent = (dated > 0) & (times >= since)
        editions: Ints = items[recent][np.argsort(-times[recent], kind="stable")]
        return editions

    def _link(self, item: int, title: int) -> None:
        self._links[item, _TITLE] = title
        if title:
            if (last := self._last.get(title, _NONE)) != _NONE:
                self._links[item, _BEFORE], self._links[last, _AFTER] = last + 1, item + 1
            self._last[title] = item

    def _unlink(self, item: int) -> None:
        if not (title := self._links.item(item, _TITLE)):
            return
        before, after = self._links[item, :_TITLE].tolist()
        self._links[item] = 0
        if before:
            self._links[before - 1, _AFTER] = after
        if after:
            self._links[after - 1, _BEFORE] = before
        elif before:
            self._last[title] = before - 1
        else:
            del self._last[title]


@compiled
def _namesakes(
    items: Ints, times: Ints, latest: int, reach: int, links: Ints, windows: Ints
) -> Ints:
    """Those of the `latest` items, unless they are editions that came out after `times`."""
    found = []
    for row in range(max(len(items) - latest, 0), len(items)):
        item = items[row]
        for way in range(_TITLE if item < len(windows) else 0):
            other, steps = links[item, way] - 1, 0
            while other != _NONE and steps < reach:
                if windows[other, FROM] < max(times[row], windows[item, FROM] + _MIN_GAP):
                    found.append(other)
                other, steps = links[other, way] - 1, steps + 1
    return np.array(found, np.int64)
