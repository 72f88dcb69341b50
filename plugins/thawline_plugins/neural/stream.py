"""All histories laid end to end, so that a window can be cut anywhere and needs no padding."""

from collections.abc import Iterator

import numpy as np

from thawline.plugin import Events, Ints, repeat_share

_MAX_PER_ITEM = 3
"""Of one user's events on an item, so that repeating makes it no more popular."""


class Stream:
    def __init__(self, events: Events, catalogue_size: int) -> None:
        self.repeat_share = repeat_share(events)
        repeats = _earlier_repeats(events)
        events, repeats = events.take(repeats < _MAX_PER_ITEM), repeats[repeats < _MAX_PER_ITEM]
        rows, starts = events.by_user
        self.users: Ints = events.users[rows]
        self.items: Ints = events.items[rows]
        self.times: Ints = events.times[rows]
        self.starts: Ints = starts[self.users]
        """By event: where its user's history starts, which also tells users apart."""

        self.follows = self.starts != np.arange(len(rows))
        self.gaps: Ints = np.diff(self.times, prepend=0) * self.follows
        """By event: the time since its user's previous one."""
        self.novel = repeats[rows] == 0
        """By event: it is its user's first on that item."""
        self.counts: Ints = np.bincount(self.items, minlength=catalogue_size)

    def __len__(self) -> int:
        return len(self.items)

    @property
    def density(self) -> float:
        """Events per item."""
        return len(self) / int(np.count_nonzero(self.counts))

    def tiles(self, length: int, rng: np.random.Generator) -> Iterator[int]:
        """Starts of windows that cover the stream once an epoch, cut afresh each time."""
        while True:
            firsts = np.arange(0, len(self), length) + rng.integers(length)
            yield from rng.permutation(firsts).tolist()


def _earlier_repeats(events: Events) -> Ints:
    """By event: how many its user had on its item before."""
    keys = events.users * (events.items.max(initial=0) + 1) + events.items
    order, repeats = keys.argsort(kind="stable"), np.empty(len(keys), np.int64)
    repeats[order] = np.arange(len(keys)) - keys[order].searchsorted(keys[order])
    return repeats
