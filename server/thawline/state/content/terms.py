"""An inverted index of items' terms: that of the last fit, mapped, and a log of changes since.

Items' weights never depend on other items. Rarity counts on the side of the search alone, so
a new item changes nothing but a few counters.
"""

import numpy as np

from thawline.plugin import Ints, State, compiled, compiled_in_place
from thawline.plugin.arrays import read_only
from thawline.state.content.growing import with_room
from thawline.state.content.words import Bags, Entries

TERM, WEIGHT, ITEM, EARLIER = range(4)  # an entry of the log; fitted ones stop at the weight
LATEST, HOLDERS = range(2)  # a bucket of terms


class TermIndex:
    def __init__(self, state: State) -> None:
        self._fitted = read_only(state["term_starts"]), read_only(state["term_entries"])
        self._postings = read_only(state["posting_starts"]), read_only(state["postings"])
        holders = np.diff(self._postings[0])
        self.buckets = np.stack((np.zeros_like(holders), holders), axis=1).astype(np.int32)
        self._spans: Ints = np.zeros((0, 2), np.int64)
        self._log: Entries = np.zeros((1, 4), np.int32)  # row 0 stands for none
        self._logged = 1
        self.scratch = np.zeros(len(self._fitted[0]), np.float32)
        """By item: room for a search to add up in. It leaves it as it was."""

    @staticmethod
    def build(bags: Bags) -> State:
        buckets = 1 << min(max(len(bags.entries).bit_length(), 17), 21)
        starts, postings = _invert(*bags, buckets)
        return {
            "term_starts": bags.starts,
            "term_entries": bags.entries,
            "posting_starts": starts,
            "postings": postings,
        }

    def put(self, items: Ints, bags: Bags) -> None:
        self._spans = with_room(self._spans, items.max(initial=-1) + 1)
        self.scratch = with_room(self.scratch, len(self._spans))
        self._log = with_room(self._log, self._logged + len(bags.entries))
        _append(items, *bags, self._logged, self.buckets, *self.forward)
        self._logged += len(bags.entries)

    @property
    def forward(self) -> tuple[Ints, Entries, Ints, Entries]:
        """From items to terms: fitted starts and entries, then spans of the log and the log."""
        return *self._fitted, self._spans, self._log

    @property
    def backward(self) -> tuple[Ints, Entries, Entries]:
        """From terms to items: fitted starts and postings, then the log."""
        return *self._postings, self._log


@compiled_in_place
def span(item: int, starts: Ints, spans: Ints) -> tuple[bool, int, int]:
    """Whether an item's entries are in the log, and where they start and end."""
    if 0 <= item < len(spans) and spans[item, 0]:
        return True, spans[item, 0], spans[item, 1]
    if 0 <= item < len(starts) - 1:
        return False, starts[item], starts[item + 1]
    return False, 0, 0


@compiled
def _invert(starts: Ints, entries: Entries, buckets: int) -> tuple[Ints, Entries]:
    ends = np.zeros(buckets + 1, np.int64)
    for term in entries[:, TERM]:
        ends[term % buckets] += 1
    for bucket in range(buckets):
        ends[bucket + 1] += ends[bucket]
    postings = np.empty((len(entries), 2), np.int32)
    for item in range(len(starts) - 1):
        for at in range(starts[item], starts[item + 1]):
            bucket = entries[at, TERM] % buckets
            ends[bucket] -= 1  # filled backwards, which puts the newest first
            postings[ends[bucket], 0], postings[ends[bucket], WEIGHT] = item, entries[at, WEIGHT]
    return ends, postings


@compiled
def _append(
    items: Ints,
    new_starts: Ints,
    new: Entries,
    end: int,
    buckets: Entries,
    starts: Ints,
    fitted: Entries,
    spans: Ints,
    log: Entries,
) -> None:
    for row, item in enumerate(items):
        logged, first, last = span(item, starts, spans)
        for at in range(first, last):
            term = log[at, TERM] if logged else fitted[at, TERM]
            buckets[term % len(buckets), HOLDERS] -= 1
        spans[item, 0] = end
        for at in range(new_starts[row], new_starts[row + 1]):
            bucket = new[at, TERM] % len(buckets)
            log[end, TERM], log[end, WEIGHT] = new[at, TERM], new[at, WEIGHT]
            log[end, ITEM], log[end, EARLIER] = item, buckets[bucket, LATEST]
            buckets[bucket, LATEST] = end
            buckets[bucket, HOLDERS] += 1
            end += 1
        spans[item, 1] = end
