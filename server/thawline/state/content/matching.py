"""Searching the term index for what some examples have in common."""

import numpy as np

from thawline.plugin import Floats, Ints, Vectors, compiled, compiled_in_place
from thawline.state.content.terms import (
    EARLIER,
    HOLDERS,
    ITEM,
    LATEST,
    TERM,
    WEIGHT,
    TermIndex,
    span,
)
from thawline.state.content.words import UNIT, Bags, Entries

Wanted = tuple[Entries, Floats]
"""What a search looks for: a hash table of (term, the example that it is from), and weights."""

_SLOTS = 1 << 10
_WANTED = 64  # terms that a search keeps
_FOLLOWED = 12  # of those, the ones whose holders become candidates
_VISITS = 1_024  # postings read, newest first, which bounds a search on any catalogue


class WordLikeness:
    def __init__(
        self, terms: TermIndex, items: Ints, texts: Bags, weights: Floats, size: int
    ) -> None:
        """`size` is the catalogue's, by which a term is rare or common."""
        self._terms = terms
        self._wanted = _wanted(items, *texts, weights, size, terms.buckets, *terms.forward)

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        (wanted, weights), terms = self._wanted, self._terms
        items = _candidates(wanted, weights, count, terms.scratch, terms.buckets, *terms.backward)
        scores = _cosines(wanted, weights, items, *terms.forward)
        alike = scores > 0
        return items[alike], scores[alike]

    def of(self, items: Ints) -> Floats:
        return _cosines(*self._wanted, np.array(items, np.int64), *self._terms.forward)

    def closest(self, item: int) -> int:
        return _closest(*self._wanted, item, *self._terms.forward)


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
    for example in range(len(weights) - 1, -1, -1):  # if the table fills, the latest are in
        text = example - len(items)
        if text < 0:
            logged, first, last = span(items[example], starts, spans)
            last = min(last, len(log)) if logged else last
        else:
            logged, first, last = False, text_starts[text], text_starts[text + 1]
        for at in range(first, last):
            if text >= 0:
                term, weight = texts[at, TERM], texts[at, WEIGHT]
            elif logged:
                term, weight = log[at, TERM], log[at, WEIGHT]
            else:
                term, weight = fitted[at, TERM], fitted[at, WEIGHT]
            slot = _slot(table, term)
            if table[slot, 0] < 0:
                # A term that no other item holds could only find the example itself.
                alone = buckets[term & (len(buckets) - 1), HOLDERS] <= (text < 0)
                if alone or used == len(slots):
                    continue
                table[slot, 0], table[slot, 1], slots[used] = term, example, slot
                used += 1
            sums[slot] += weights[example] * weight

    totals = np.empty(used)
    for at in range(used):
        holders = buckets[table[slots[at], 0] & (len(buckets) - 1), HOLDERS]
        totals[at] = sums[slots[at]] * np.log((size + 1) / max(min(holders, size), 1))
    return _strongest(table, slots, totals)


@compiled
def _strongest(table: Entries, slots: Ints, totals: Floats) -> Wanted:
    """A small table of the heaviest terms, with weights of unit length."""
    kept, weights = np.full((8 * _WANTED, 2), -1, np.int32), np.zeros(8 * _WANTED)
    rows, square = _largest(totals, min(_WANTED, len(totals))), 0.0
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
    scratch: Vectors,
    buckets: Entries,
    starts: Ints,
    postings: Entries,
    log: Entries,
) -> Ints:
    followed = _largest(weights, min(_FOLLOWED, len(weights)))
    items, found, left = np.empty(_VISITS, np.int64), 0, _VISITS
    for turn in range(len(followed)):
        # Rare terms go first, and leave what they do not use of their share to common ones.
        rarest, fewest = 0, np.inf
        for row, slot in enumerate(followed):
            if slot >= 0:
                holders = buckets[wanted[slot, 0] & (len(buckets) - 1), HOLDERS]
                if (weights[slot] > 0) * holders < fewest:
                    rarest, fewest = row, (weights[slot] > 0) * holders
        slot, followed[rarest] = followed[rarest], -1
        bucket, weight = wanted[slot, 0] & (len(buckets) - 1), weights[slot]
        entry, at = buckets[bucket, LATEST], starts[bucket]
        for _ in range(left // (len(followed) - turn) if weight > 0 else 0):
            if 0 < entry < len(log):
                item, held, entry = log[entry, ITEM], log[entry, WEIGHT], log[entry, EARLIER]
            elif at < starts[bucket + 1]:
                item, held, at = postings[at, 0], postings[at, WEIGHT], at + 1
            else:
                break
            if item >= len(scratch):  # added since a plugin's own thread began this search
                continue
            items[found] = item
            found += scratch[item] == 0
            scratch[item] += weight * held + 1e-30
            left -= 1
    sums = np.empty(found)
    for row in range(found):
        sums[row], scratch[items[row]] = scratch[items[row]], 0
    best = _largest(sums, min(count, found))
    for row in range(len(best)):
        best[row] = items[best[row]]
    return best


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
    cosines, anything = np.empty(len(items)), False
    for weight in weights:
        anything |= weight > 0
    for row in range(len(items)):
        logged, first, last = span(items[row], starts, spans)
        total = 0.0
        if logged:
            for at in range(first, min(last, len(log))):
                total += _weight(wanted, weights, log[at, TERM]) * log[at, WEIGHT]
        else:
            for at in range(first, last):
                total += _weight(wanted, weights, fitted[at, TERM]) * fitted[at, WEIGHT]
        cosines[row] = total if anything and first < last else np.nan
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
    examples = best = 0
    for example in wanted[:, 1]:
        examples = max(examples, example + 1)
    shares = np.zeros(examples + 1)  # the last is for terms that are not wanted
    logged, first, last = span(item, starts, spans)
    for at in range(first, min(last, len(log)) if logged else last):
        slot = _slot(wanted, log[at, TERM] if logged else fitted[at, TERM])
        held = log[at, WEIGHT] if logged else fitted[at, WEIGHT]
        shares[wanted[slot, 1]] += weights[slot] * held
    for example in range(examples):
        best = example if shares[example] > shares[best] else best
    return best


@compiled_in_place
def _slot(table: Entries, key: int) -> int:
    """Where a hash table holds `key`, or else the free slot for it. Free slots hold -1."""
    slot = key & (len(table) - 1)
    while table[slot, 0] != key and table[slot, 0] >= 0:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@compiled_in_place
def _weight(wanted: Entries, weights: Floats, term: int) -> float:
    """Looks in two slots, without a branch. In so sparse a table few terms lie further on."""
    first, second = np.uint32(term & (len(wanted) - 1)), np.uint32((term + 1) & (len(wanted) - 1))
    found = weights[first] * (wanted[first, 0] == term)
    return float(found + weights[second] * (wanted[second, 0] == term))
