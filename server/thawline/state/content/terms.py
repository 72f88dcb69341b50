"""An inverted index of items' terms: that of the last fit, mapped, and a log of changes since.

Items' weights never depend on other items. Rarity counts on the side of the search alone, so
a new item changes nothing but a few counters.
"""

import numpy as np

from thawline.plugin import Floats, Ints, State, compiled
from thawline.state.content.growing import read_only, with_room
from thawline.state.content.words import UNIT, Bags, Entries

Wanted = tuple[Entries, Floats]
"""What a search looks for: a hash table of (term, the example that it is from), and weights."""

_TERM, _WEIGHT, _ITEM, _EARLIER = range(4)  # an entry of the log; fitted ones stop at the weight
_LATEST, _HOLDERS = range(2)  # a bucket of terms

_SCATTER = 0x9E3779B1  # odd, so items keep distinct keys, and neighbours land far apart
_SLOTS = 1 << 10
_WANTED = 64  # terms that a search keeps
_FOLLOWED = 12  # of those, the ones whose holders become candidates
_VISITS = 1_024  # postings read, newest first, which bounds a search on any catalogue


class TermIndex:
    def __init__(self, state: State) -> None:
        self._fitted = read_only(state["term_starts"]), read_only(state["term_entries"])
        self._postings = read_only(state["posting_starts"]), read_only(state["postings"])
        holders = np.diff(self._postings[0])
        self._buckets = np.stack((np.zeros_like(holders), holders), axis=1).astype(np.int32)
        self._spans: Ints = np.zeros((0, 2), np.int64)
        self._log: Entries = np.zeros((1, 4), np.int32)  # row 0 stands for none
        self._logged = 1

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
        self._spans = with_room(self._spans, items.max() + 1)
        self._log = with_room(self._log, self._logged + len(bags.entries))
        _append(items, *bags, self._logged, self._buckets, *self._fitted, self._spans, self._log)
        self._logged += len(bags.entries)

    def wanted(self, items: Ints, texts: Bags, weights: Floats, size: int) -> Wanted:
        """Sum up some examples, from a catalogue of `size` items."""
        return _wanted(
            items, *texts, weights, size, self._buckets, *self._fitted, self._spans, self._log
        )

    def candidates(self, wanted: Wanted, count: int) -> Ints:
        return _candidates(*wanted, count, self._buckets, *self._postings, self._log)

    def cosines(self, wanted: Wanted, items: Ints) -> Floats:
        return _cosines(*wanted, items, *self._fitted, self._spans, self._log)

    def closest(self, wanted: Wanted, item: int) -> int:
        return _closest(*wanted, item, *self._fitted, self._spans, self._log)


@compiled
def _span(item: int, starts: Ints, spans: Ints) -> tuple[bool, int, int]:
    """Whether an item's entries are in the log, and where they start and end."""
    if 0 <= item < len(spans) and spans[item, 0]:
        return True, spans[item, 0], spans[item, 1]
    if 0 <= item < len(starts) - 1:
        return False, starts[item], starts[item + 1]
    return False, 0, 0


@compiled
def _slot(table: Entries, key: int) -> int:
    """Where a hash table holds `key`, or else the free slot for it. Free slots hold -1."""
    slot = key & (len(table) - 1)
    while table[slot, 0] != key and table[slot, 0] >= 0:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled
def _weight(wanted: Entries, weights: Floats, term: int) -> float:
    """Looks in two slots, without a branch. In so sparse a table few terms lie further on."""
    first, second = np.uint32(term & (len(wanted) - 1)), np.uint32((term + 1) & (len(wanted) - 1))
    found = weights[first] * (wanted[first, 0] == term)
    return float(found + weights[second] * (wanted[second, 0] == term))


@compiled
def _invert(starts: Ints, entries: Entries, buckets: int) -> tuple[Ints, Entries]:
    ends = np.zeros(buckets + 1, np.int64)
    for term in entries[:, _TERM]:
        ends[term % buckets] += 1
    ends, postings = np.cumsum(ends), np.empty_like(entries)
    for item in range(len(starts) - 1):
        for at in range(starts[item], starts[item + 1]):
            bucket = entries[at, _TERM] % buckets
            ends[bucket] -= 1  # filled backwards, which puts the newest first
            postings[ends[bucket], 0], postings[ends[bucket], _WEIGHT] = item, entries[at, _WEIGHT]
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
        logged, first, last = _span(item, starts, spans)
        for at in range(first, last):
            term = log[at, _TERM] if logged else fitted[at, _TERM]
            buckets[term % len(buckets), _HOLDERS] -= 1
        spans[item, 0] = end
        for at in range(new_starts[row], new_starts[row + 1]):
            bucket = new[at, _TERM] % len(buckets)
            log[end, _TERM], log[end, _WEIGHT] = new[at, _TERM], new[at, _WEIGHT]
            log[end, _ITEM], log[end, _EARLIER] = item, buckets[bucket, _LATEST]
            buckets[bucket, _LATEST] = end
            buckets[bucket, _HOLDERS] += 1
            end += 1
        spans[item, 1] = end


@compiled
def _wanted(
    items: Ints,
    text_starts: Ints,
    texts: Entries,
    weights: Floats,
    size: int,
    buckets: Entries,
    starts: Ints,
    fitted: Entries,
    spans: Ints,
    log: Entries,
) -> Wanted:
    table, used = np.full((_SLOTS, 2), -1, np.int32), 0
    slots, sums = np.empty(_SLOTS // 2, np.int64), np.zeros(_SLOTS)
    for example in np.argsort(-weights, kind="mergesort"):
        text = example - len(items)
        if text < 0:
            logged, first, last = _span(items[example], starts, spans)
        else:
            logged, first, last = False, text_starts[text], text_starts[text + 1]
        for at in range(first, last):
            if text >= 0:
                term, weight = texts[at, _TERM], texts[at, _WEIGHT]
            elif logged:
                term, weight = log[at, _TERM], log[at, _WEIGHT]
            else:
                term, weight = fitted[at, _TERM], fitted[at, _WEIGHT]
            slot = _slot(table, term)
            if table[slot, 0] < 0:
                # A term that no other item holds could only find the example itself.
                alone = buckets[term & (len(buckets) - 1), _HOLDERS] <= (text < 0)
                if alone or used == len(slots):
                    continue
                table[slot, 0], table[slot, 1], slots[used] = term, example, slot
                used += 1
            sums[slot] += weights[example] * weight

    totals = np.empty(used)
    for at in range(used):
        holders = buckets[table[slots[at], 0] & (len(buckets) - 1), _HOLDERS]
        totals[at] = sums[slots[at]] * np.log((size + 1) / max(min(holders, size), 1))
    return _strongest(table, slots, totals)


@compiled
def _strongest(table: Entries, slots: Ints, totals: Floats) -> Wanted:
    """A small table of the heaviest terms, with weights of unit length."""
    kept, weights = np.full((8 * _WANTED, 2), -1, np.int32), np.zeros(8 * _WANTED)
    rows, square = _largest(totals, _WANTED), 0.0
    for row in rows:
        square += totals[row] ** 2
    for row in rows:
        if totals[row] > 0:
            slot = _slot(kept, table[slots[row], 0])
            kept[slot, 0], kept[slot, 1] = table[slots[row], 0], table[slots[row], 1]
            weights[slot] = totals[row] / np.sqrt(square) / UNIT
    return kept, weights


@compiled
def _largest(values: Floats, count: int) -> Ints:
    """The rows of roughly the largest values, in their own order. A histogram beats a sort."""
    if len(values) <= count:
        return np.arange(len(values))
    top = 1e-30
    for value in values:
        top = max(top, value)
    sizes, scale = np.zeros(256, np.int64), 255 / top
    for value in values:
        sizes[int(max(value, 0) * scale)] += 1
    bar, spare = 255, count
    while sizes[bar] < spare:
        spare -= sizes[bar]
        bar -= 1
    rows, found = np.empty(count, np.int64), 0
    for row in range(len(values)):
        level = int(max(values[row], 0) * scale)
        if level > bar or (level == bar and spare > 0):
            spare -= level == bar
            rows[found] = row
            found += 1
    return rows


@compiled
def _candidates(
    wanted: Entries,
    weights: Floats,
    count: int,
    buckets: Entries,
    starts: Ints,
    postings: Entries,
    log: Entries,
) -> Ints:
    followed = _largest(weights, _FOLLOWED)
    followed = followed[weights[followed] > 0]
    holders = np.array([buckets[wanted[s, 0] & (len(buckets) - 1), _HOLDERS] for s in followed])
    table, found = np.full((2 * _VISITS, 2), -1, np.int32), 0
    items, sums, left = np.empty(_VISITS, np.int64), np.zeros(_VISITS), _VISITS
    # Rare terms go first, and leave what they do not use of their share to common ones.
    for turn, row in enumerate(np.argsort(holders, kind="mergesort")):
        bucket, weight = wanted[followed[row], 0] & (len(buckets) - 1), weights[followed[row]]
        entry, at = buckets[bucket, _LATEST], starts[bucket]
        for _ in range(left // (len(followed) - turn)):
            if 0 < entry < len(log):
                item, held, entry = log[entry, _ITEM], log[entry, _WEIGHT], log[entry, _EARLIER]
            elif at < starts[bucket + 1]:
                item, held, at = postings[at, 0], postings[at, _WEIGHT], at + 1
            else:
                break
            key = item * _SCATTER & 0x7FFFFFFF
            slot = _slot(table, key)
            if table[slot, 0] < 0:
                table[slot, 0], table[slot, 1], items[found] = key, found, item
                found += 1
            sums[table[slot, 1]] += weight * held
            left -= 1
    return items[_largest(sums[:found], count)]


@compiled
def _cosines(
    wanted: Entries,
    weights: Floats,
    items: Ints,
    starts: Ints,
    fitted: Entries,
    spans: Ints,
    log: Entries,
) -> Floats:
    cosines = np.full(len(items), np.nan)
    for row in range(len(items) if weights.any() else 0):
        logged, first, last = _span(items[row], starts, spans)
        total = 0.0
        if logged:
            for at in range(first, min(last, len(log))):
                total += _weight(wanted, weights, log[at, _TERM]) * log[at, _WEIGHT]
        else:
            for at in range(first, last):
                total += _weight(wanted, weights, fitted[at, _TERM]) * fitted[at, _WEIGHT]
        if first < last:
            cosines[row] = total
    return cosines


@compiled
def _closest(
    wanted: Entries,
    weights: Floats,
    item: int,
    starts: Ints,
    fitted: Entries,
    spans: Ints,
    log: Entries,
) -> int:
    shares = np.zeros(wanted[:, 1].max() + 2)  # the last is for terms that are not wanted
    logged, first, last = _span(item, starts, spans)
    for at in range(first, last):
        slot = _slot(wanted, log[at, _TERM] if logged else fitted[at, _TERM])
        held = log[at, _WEIGHT] if logged else fitted[at, _WEIGHT]
        shares[wanted[slot, 1]] += weights[slot] * held
    return int(shares.argmax())
