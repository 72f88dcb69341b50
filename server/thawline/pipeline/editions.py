"""Items that share a title are one story, unless one is a later edition, as today's briefing is."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from thawline.domain.clock import DAY, HOUR
from thawline.plugin import Flags, History, Ints, Ranking, compiled, compiled_in_place, writable
from thawline.plugin.arrays import NO_ITEMS, inlined, read_only
from thawline.plugin.ranking import text_of
from thawline.state import Catalogue
from thawline.state.catalogue import DATED, FOREVER, FROM, NEVER
from thawline.state.growing import with_room
from thawline.state.int_map import IntMap, Slots, slot

_RECENT = 7 * DAY
_MIN_GAP = HOUR
"""Items that were published closer together than this are variants, not editions."""
_JUST_READ = 50
_NEAR, _FAR = 100, 10_000
"""How many namesakes are followed each way: to keep them out, and to find an edition."""

_BEFORE, _AFTER = range(2)
_NONE = -1
_Links = NDArray[np.int32]


class Editions:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        titles, order = catalogue.stored_titles
        self._stored = read_only(titles), read_only(order)
        self._titles = writable(titles)
        """As the items are linked."""
        self._links: _Links = np.zeros((len(titles), 2), np.int32)
        """A doubly linked list of items for each title. Links are numbers plus 1, or 0."""
        self._last = IntMap()
        """For a title whose list has changed, a link to its end, or `_NONE` if it is empty."""
        self._latest: dict[int, int] = {}
        """For a title of several items, a time that no `publish_time` exceeds."""
        self._latest_of_all = NEVER
        self._any_shared = False
        _link_stored(self._links, *self._stored)
        self.update(catalogue.items.logged())
        self._note_shared(np.flatnonzero(self._links[:, _BEFORE]))

    def update(self, numbers: Sequence[int] | Ints) -> None:
        size, items, last = len(self._catalogue), np.array(numbers, np.int64), self._last
        self._links, self._titles = with_room(self._links, size), with_room(self._titles, size)
        titles, slots = self._catalogue.groups(("title",)), last.reserve(2 * len(items))
        last.size += _relink(self._links, self._titles, slots, *self._stored, items, titles)
        self._note_shared(items[self._links[items].any(axis=1)])

    def _note_shared(self, shared: Ints) -> None:
        self._any_shared |= len(shared) > 0
        before = self._links[shared, _BEFORE] - 1
        shared, windows = np.append(shared, before[before != _NONE]), self._catalogue.windows
        dated = shared[windows[shared, DATED] > 0]
        times = windows[dated, FROM].tolist()
        for title, time in zip(self._titles[dated, 0].tolist(), times, strict=True):
            self._latest[title] = max(time, self._latest.get(title, time))
        self._latest_of_all = max([self._latest_of_all, *times])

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
        titles = self._titles[ranking.items, 0]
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


@compiled_in_place
def _link_stored(links: _Links, titles: Ints, order: Ints) -> None:
    for at in range(1, len(order)):
        before, item = order[at - 1], order[at]
        if titles[item, 0] and titles[item, 0] == titles[before, 0]:
            links[item, _BEFORE], links[before, _AFTER] = before + 1, item + 1


@compiled_in_place
def _relink(
    links: _Links, linked: Ints, last: Slots, stored: Ints, order: Ints, items: Ints, titles: Ints
) -> int:
    """Move the items whose title is not the one that they are `linked` by. Counts new slots."""
    new = 0
    for item in items:
        old, title = linked[item, 0], titles[item, 0]
        if title == old:
            continue
        before, after = links[item, _BEFORE], links[item, _AFTER]
        if before:
            links[before - 1, _AFTER], links[item, _BEFORE] = after, 0
        if after:
            links[after - 1, _BEFORE], links[item, _AFTER] = before, 0
        elif old:
            new += _set_last(last, old, before or _NONE)
        linked[item, 0] = title
        if title:
            end = last[1][slot(last, title)] or _stored_last(stored, order, title)
            if end > 0:
                links[item, _BEFORE], links[end - 1, _AFTER] = end, item + 1
            new += _set_last(last, title, item + 1)
    return new


@inlined
def _set_last(last: Slots, title: int, link: int) -> int:
    at = slot(last, title)
    is_new = last[1][at] == 0
    last[0][at], last[1][at] = title, link
    return int(is_new)


@inlined
def _stored_last(titles: Ints, order: Ints, title: int) -> int:
    """A link to the last stored item with this title, or 0, by binary search."""
    low, high = 0, len(order)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if titles[order[middle], 0] <= title else (low, middle)
    return int(order[low - 1] + 1) if low and titles[order[low - 1], 0] == title else 0


@compiled
def _namesakes(
    items: Ints, times: Ints, latest: int, reach: int, links: _Links, windows: Ints
) -> Ints:
    """Those of the `latest` items, unless they are editions that came out after `times`."""
    found = []
    for row in range(max(len(items) - latest, 0), len(items)):
        item = items[row]
        for way in range(2 if item < len(windows) else 0):
            other, steps = links[item, way] - 1, 0
            while other != _NONE and steps < reach:
                if windows[other, FROM] < max(times[row], windows[item, FROM] + _MIN_GAP):
                    found.append(other)
                other, steps = links[other, way] - 1, steps + 1
    return np.array(found, np.int64)
