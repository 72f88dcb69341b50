"""An inverted index of items' terms: the last fit's, mapped, and a log of the changes since.

IDF is applied to the query alone, so a new item changes nothing but document frequencies.
"""

import numba
import numpy as np
from scipy.sparse import csr_array

from thawline.plugin import Ints, State, Vectors, compiled_in_place
from thawline.plugin.arrays import read_only
from thawline.state.content.words import Bags, Entries, hashed
from thawline.state.growing import spilled, with_room
from thawline.state.int_map import IntMap, Slots, slot

FREQUENCY, LATEST = range(2)

# Plain tuples, which Numba takes fastest. Kernels hold the GIL, and leave accumulators at zero.
Forward = tuple[Ints, Entries, Ints, Entries, Entries, Vectors]
"""Fitted items × terms as CSR starts and entries; changed items' spans in the log; the log; each
term's document frequency and latest log entry; an accumulator by term."""
Inverted = tuple[Ints, Entries, Entries, Vectors]
"""The fitted matrix as CSC; each log entry's item and the previous entry with its term; an
accumulator by item."""


class TermIndex:
    def __init__(self, state: State) -> None:
        self._fitted_hashes = np.asarray(state["hashes"])
        self._new_hashes = IntMap()
        """By hash, 1 + the place of a term among those that the fit did not meet."""
        rows, postings = (
            (read_only(state[f"{name}_starts"]), read_only(state[f"{name}s"]))
            for name in ("row", "posting")
        )
        counts = np.zeros((len(self._fitted_hashes), 2), np.int32)
        counts[:, FREQUENCY] = np.diff(postings[0])
        self._log, links = np.zeros((2, 1, 2), np.int32)  # entry 0 stands for none
        self._logged = 1
        by_term, by_item = (np.zeros(len(each), np.float32) for each in (counts, rows[0]))
        self.arrays: tuple[Forward, Inverted] = (
            (*rows, np.zeros((0, 2), np.int64), read_only(self._log), counts, by_term),
            (*postings, links, by_item),
        )

    @staticmethod
    def build(bags: Bags) -> State:
        hashes, terms = np.unique(bags.entries[:, 0], return_inverse=True)
        shape = len(bags.starts) - 1, len(hashes)
        rows = csr_array((bags.entries[:, 1], terms, bags.starts), shape)
        state = {"hashes": hashes}
        for name, matrix in ("row", rows), ("posting", rows.tocsc()):
            state[f"{name}_starts"] = matrix.indptr.astype(np.int64)
            state[f"{name}s"] = np.stack((matrix.indices, matrix.data), axis=1, dtype=np.int32)
        return state

    def find(self, term: str) -> tuple[int, int]:
        """Its number and its document frequency."""
        key, counts = hashed(term), self.arrays[0][4]
        number = self._fitted(np.array([key], np.int32)).item()
        if number < 0 and (new := self._new_hashes.get(key)):
            number = len(self._fitted_hashes) + new - 1
        return number, counts.item(number, FREQUENCY) if 0 <= number < len(counts) else 0

    def postings(self, term: str) -> Entries:
        """The items that hold `term`, with their weights."""
        (number, size), (forward, inverted) = self.find(term), self.arrays
        found = np.empty((size, 2), np.int32)
        return found[: read_postings(forward, inverted, number, found)] if size else found

    def put(self, items: Ints, bags: Bags) -> None:
        hashes, new = bags.entries[:, 0], self._new_hashes
        terms, first = self._fitted(hashes), len(self._fitted_hashes)
        unknown, places = np.unique(hashes[terms < 0].astype(np.int64), return_inverse=True)
        new.size = _number(new.reserve(len(unknown)), new.size, unknown)
        terms[terms < 0] = first + unknown[places]
        size, width, end = items.max(initial=-1) + 1, first + new.size, self._logged + len(terms)
        (starts, rows, spans, _, counts, by_term), inverted = self.arrays
        if size > len(spans) or width > len(counts) or end > len(self._log):
            # A reader on another thread keeps the old arrays, which must not point past their ends.
            spans, counts = with_room(spans.copy(), size), with_room(counts.copy(), width)
            self._log, by_term = spilled(self._log, end), with_room(by_term, len(counts))
            links = spilled(inverted[2], end)
            self.arrays = (
                (starts, rows, spans, read_only(self._log), counts, by_term),
                (*inverted[:2], links, with_room(inverted[3], len(spans))),
            )
        self._log[self._logged : end] = np.stack((terms, bags.entries[:, 1]), axis=1)
        _link(self.arrays[0], self.arrays[1][2], items, bags.starts + self._logged)
        self._logged = end

    def _fitted(self, hashes: Entries) -> Ints:
        """Term numbers, or -1 for a hash that the fit did not meet."""
        first, last = (self._fitted_hashes.searchsorted(hashes, side) for side in ("left", "right"))
        return np.where(first < last, first, -1)


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def row(forward: Forward, item: int) -> Entries:
    starts, rows, spans, log = forward[:4]
    if 0 <= item < len(spans) and spans[item, 0]:
        return log[spans[item, 0] : spans[item, 1]]
    return rows[starts[item] : starts[item + 1]] if 0 <= item < len(starts) - 1 else rows[:0]


@compiled_in_place
def read_postings(forward: Forward, inverted: Inverted, term: int, into: Entries) -> int:
    """Fill `into` with items and their weights, newest first, and return how many there were."""
    (_, _, spans, log, counts, _), (starts, postings, links, _) = forward, inverted
    size, entry = 0, counts[term, LATEST]
    into = into[: counts[term, FREQUENCY]]  # past those lie only entries that have been replaced
    while entry and size < len(into):
        into[size, 0], into[size, 1] = links[entry, 0], log[entry, 1]
        size += entry >= spans[links[entry, 0], 0]  # else the item has changed again
        entry = links[entry, 1]
    first, last = (starts[term], starts[term + 1]) if term < len(starts) - 1 else (0, 0)
    for at in range(last - 1, first - 1, -1):
        if size == len(into):
            break
        item = postings[np.uint64(at), 0]
        if item >= len(spans) or not spans[np.uint32(item), 0]:
            into[np.uint64(size), 0], into[np.uint64(size), 1] = item, postings[np.uint64(at), 1]
            size += 1
    return size


@compiled_in_place
def _number(slots: Slots, count: int, hashes: Ints) -> int:
    """Replace each hash by its place among the `count` known ones, and return the new count."""
    for at, key in enumerate(hashes):
        own = slot(slots, key)
        if not slots[1][own]:
            count += 1
            slots[0][own], slots[1][own] = key, count
        hashes[at] = slots[1][own] - 1
    return count


@compiled_in_place
def _link(forward: Forward, links: Entries, items: Ints, starts: Ints) -> None:
    _, _, spans, log, counts, _ = forward
    for at, item in enumerate(items):
        for term in row(forward, item)[:, 0]:
            counts[term, FREQUENCY] -= 1
        spans[item, 0], spans[item, 1] = starts[at], starts[at + 1]
        for entry in range(starts[at], starts[at + 1]):
            term = log[entry, 0]
            links[entry, 0], links[entry, 1] = item, counts[term, LATEST]
            counts[term, FREQUENCY], counts[term, LATEST] = counts[term, FREQUENCY] + 1, entry
