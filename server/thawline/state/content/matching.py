"""TF-IDF search of the term index for what some example items have in common."""

import numpy as np

from thawline.plugin import Floats, Ints, compiled, compiled_in_place, top_k
from thawline.state.content.terms import FREQUENCY, Forward, Inverted, read_postings, row
from thawline.state.content.words import FIELD_BITS, IN_CATEGORY, MAX_TERMS, UNIT

_QUERY_TERMS = 32
_POSTINGS = 768  # read in one search, which bounds it on any catalogue
_IDF_POWER = 1.25  # above 1, since items' own weights have no IDF
_ALIKE, _CHANCE = 0.1, 0.4
_RARE_CATEGORIES = 4.5  # their summed IDF: about one item in 90 has them all by chance


class WordLikeness:
    def __init__(self, index: tuple[Forward, Inverted], items: Ints, weights: Floats, size: int):
        """`size` is the catalogue's, for the IDF."""
        (self._forward, self._inverted), self._examples = index, (items, weights, size)
        self._query = _query(self._forward, items, weights, size)

    def nearest(self, count: int) -> tuple[Ints, Floats]:
        return _nearest(self._forward, self._inverted, *self._query, count)

    def of(self, items: Ints) -> Floats:
        cosines = np.empty(len(items))
        _cosines(self._forward, *self._query, np.array(items, np.int64), cosines)
        return cosines

    def closest(self, item: int) -> int:
        return max(_closest(self._forward, *self._examples, item, False), 0)

    def resembled(self, item: int) -> int | None:
        example = _closest(self._forward, *self._examples, item, True)
        return example if example >= 0 else None


@compiled
def _query(forward: Forward, items: Ints, weights: Floats, size: int) -> tuple[Ints, Floats]:
    """The heaviest terms of the examples' weighted sum, at unit length."""
    counts, sums, used = forward[4], forward[5], 0
    terms, totals = np.empty(MAX_TERMS * len(items), np.int64), np.empty(MAX_TERMS * len(items))
    rows = [row(forward, item) for item in items]
    for example, entries in enumerate(rows):
        for at in range(len(entries)):
            sums[entries[at, 0]] += weights[example] * entries[at, 1]
    for entries in rows:
        for term in entries[:, 0]:
            # A term that no other item holds could only find the example itself.
            if sums[term] > 0 and counts[term, FREQUENCY] > 1:
                idf = _idf(counts[term, FREQUENCY], size)
                terms[used], totals[used], used = term, sums[term] * idf**_IDF_POWER, used + 1
            sums[term] = 0
    best = top_k(totals[:used], _QUERY_TERMS) if used > _QUERY_TERMS else np.arange(used)
    kept = totals[best]
    return terms[best], kept / (np.sqrt((kept * kept).sum()) * UNIT)


@compiled
def _nearest(
    forward: Forward, inverted: Inverted, terms: Ints, weights: Floats, count: int
) -> tuple[Ints, Floats]:
    postings, sums = np.empty((_POSTINGS, 2), np.int32), inverted[3]
    items, found, left, mass = np.empty(_POSTINGS + 1, np.uint32), 0, _POSTINGS, 1 / UNIT**2
    # Terms share the budget by weight. Rare ones go first, and leave the rest to common ones.
    for at in top_k((-forward[4][:, FREQUENCY][terms]).astype(np.float64), len(terms)):
        weight, square = np.float32(weights[at]), weights[at] ** 2
        share = int(left * square / max(mass, square))
        read = read_postings(forward, inverted, terms[at], postings[:share])
        left, mass = left - read, mass - square
        for posting in range(read):
            item = items[np.uint64(found)] = np.uint32(postings[posting, 0])
            found += sums[item] == 0
            sums[item] += weight * np.float32(postings[posting, 1])
    partial = np.empty(found)
    for at in range(found):
        partial[at], sums[items[at]] = sums[items[at]], 0
    best = items[top_k(partial, count)].astype(np.int64)
    _cosines(forward, terms, weights, best, partial)
    return best, partial[: len(best)]


@compiled_in_place
def _cosines(forward: Forward, terms: Ints, weights: Floats, items: Ints, into: Floats) -> None:
    dense = forward[5]
    for at, term in enumerate(terms):
        dense[term] = weights[at]
    for number, item in enumerate(items):
        entries, total = row(forward, item), np.float32(0)
        for at in range(len(entries)):
            total += dense[np.uint32(entries[at, 0])] * np.float32(entries[at, 1])
        into[number] = total if len(terms) and len(entries) else np.nan
    for term in terms:
        dense[term] = 0


@compiled_in_place
def _closest(
    forward: Forward, examples: Ints, weights: Floats, size: int, item: int, only_alike: bool
) -> int:
    """The example that does most for `item`, or -1.

    Items are alike if they share rare categories, or by their TF-IDF cosine less what may be
    chance: the strongest shared word, or all words if their categories have nothing in common.
    """
    own, counts, dense = row(forward, item), forward[4], forward[5]
    best, most, own_square, own_field = -1, 0.0, 1e-30, 0
    for at in range(len(own)):
        dense[own[at, 0]], own_field = own[at, 1], max(own_field, own[at, 1] & FIELD_BITS)
        own_square += (own[at, 1] * _idf(counts[own[at, 0], FREQUENCY], size)) ** 2
    for example in range(len(examples) - 1, -1, -1):
        entries = row(forward, examples[example])
        shared, word, categories, square, field = 0.0, 0.0, 0.0, 1e-30, 0
        for at in range(len(entries) if weights[example] > most else 0):
            weight, own_weight = entries[at, 1], int(dense[entries[at, 0]])
            idf = _idf(counts[entries[at, 0], FREQUENCY], size)
            product, field = idf * idf * weight * own_weight, max(field, weight & FIELD_BITS)
            shared, square = shared + product, square + (weight * idf) ** 2
            if min(weight & FIELD_BITS, own_weight & FIELD_BITS) >= IN_CATEGORY:
                categories += idf
            else:
                word = max(word, product)
        norm = np.sqrt(square * own_square)
        chance = shared if min(field, own_field) >= IN_CATEGORY and not categories else word
        alike = (
            categories > _RARE_CATEGORIES or shared / norm - min(chance / norm, _CHANCE) > _ALIKE
        )
        if (alike or not only_alike) and shared / norm * weights[example] > most:
            best, most = example, shared / norm * weights[example]
    for term in own[:, 0]:
        dense[term] = 0
    return best


@compiled_in_place
def _idf(frequency: int, size: int) -> float:
    return float(np.log(np.float32((size + 1) / max(min(frequency, size), 1))))
