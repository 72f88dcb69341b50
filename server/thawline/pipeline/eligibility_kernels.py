"""Eligibility's inner loops. Those that select fill the given arrays, and return the count."""

import math

import numpy as np

from thawline.plugin import Flags, Floats, Ints
from thawline.plugin.arrays import compiled, compiled_in_place
from thawline.plugin.top_k import LOWEST, top_below
from thawline.state.catalogue import BARE, FROM, UNTIL

# Windows, the filter's mask (empty without one), the sorted candidate list and whether there is
# one, the sorted blocked items, now, the oldest publish time allowed, and whether bare items are.
Rules = tuple[Ints, Flags, Ints, bool, Ints, int, int, bool]

OK, UNKNOWN, WITHDRAWN, EARLY, OLD, IS_BARE, FILTERED, UNLISTED, BLOCKED = range(9)

_SCANNED = 256
_SCATTER = 0x5851F42D4C957F2D


@compiled_in_place
def objections(items: Ints, *rules: *Rules) -> None:
    """Replace each item by the objection to it."""
    for row in range(len(items)):
        items[row] = _objection(items[row], rules)


@compiled
def top(
    items: Ints,
    scores: Floats,
    kept: Ints,
    kept_scores: Floats,
    groups: Ints,
    shown: Ints,
    *rules: *Rules,
) -> int:
    """Keep the best eligible items, in order, and only one of each group."""
    taken = _taken(shown, min(len(kept), len(items)), groups)
    size, threshold, wanted = 0, math.inf, len(kept) + len(kept) // 4
    while size < len(kept) and threshold > LOWEST:
        rows, threshold = top_below(scores, threshold, wanted)
        size = _keep(rows, items, scores, kept, kept_scores, size, groups, taken, rules)
        wanted *= 2
    return size


@compiled
def clean(
    items: Ints,
    scores: Floats,
    kept: Ints,
    kept_scores: Floats,
    groups: Ints,
    shown: Ints,
    *rules: *Rules,
) -> int:
    """Keep the first eligible, finite and distinct rows."""
    taken = _taken(shown, min(len(kept), len(items)), groups)
    return _keep(np.arange(len(items)), items, scores, kept, kept_scores, 0, groups, taken, rules)


@compiled
def scan(found: Ints, pool: Ints, whole: bool, groups: Ints, shown: Ints, *rules: *Rules) -> int:
    """Fill `found` from the end of `pool`, or of the whole catalogue."""
    return _scan(found, pool, whole, groups, _taken(shown, len(found), groups), rules)


@compiled_in_place
def _keep(
    rows: Ints,
    items: Ints,
    scores: Floats,
    kept: Ints,
    kept_scores: Floats,
    size: int,
    groups: Ints,
    taken: Ints,
    rules: Rules,
) -> int:
    for row in rows:
        if size == len(kept):
            break
        if math.isfinite(scores[row]) and _admit(items[row], groups, taken, rules):
            kept[size], kept_scores[size] = items[row], scores[row]
            size += 1
    return size


@compiled_in_place
def _scan(found: Ints, pool: Ints, whole: bool, groups: Ints, taken: Ints, rules: Rules) -> int:
    size = 0
    for at in range((len(rules[0]) if whole else len(pool)) - 1, -1, -1):
        item = at if whole else pool[at]
        if size == len(found):
            break
        if _admit(item, groups, taken, rules):
            found[size] = item
            size += 1
    return size


@compiled_in_place
def _objection(item: int, rules: Rules) -> int:
    windows, mask, listed, restricted, blocked, now, oldest, bare_allowed = rules
    if not 0 <= item < len(windows):
        return UNKNOWN
    if len(mask) and not (item < len(mask) and mask[item]):
        return FILTERED
    if now >= windows[item, UNTIL]:
        return WITHDRAWN
    if now < windows[item, FROM]:
        return EARLY
    if windows[item, FROM] < oldest:
        return OLD
    if windows[item, BARE] and not bare_allowed:
        return IS_BARE
    if restricted and not _contains(listed, item):
        return UNLISTED
    return BLOCKED if _contains(blocked, item) else OK


@compiled
def _taken(shown: Ints, room: int, groups: Ints) -> Ints:
    """A sparse hash set of items and their groups, with `room` for as many more items."""
    size = 64
    while size < 8 * (len(shown) + room) * (1 + groups.shape[1]):
        size *= 2
    taken = np.zeros(size, np.int64)
    for item in shown:
        _take(item, groups, taken)
    return taken


@compiled_in_place
def _admit(item: int, groups: Ints, taken: Ints, rules: Rules) -> bool:
    """Take an item, if it is eligible and neither it nor one of its group has been taken."""
    if _objection(item, rules) != OK or taken[_slot(taken, item + 1)]:
        return False
    for column in range(groups.shape[1]):
        if groups[item, column] and taken[_slot(taken, groups[item, column] + column)]:
            return False
    _take(item, groups, taken)
    return True


@compiled_in_place
def _take(item: int, groups: Ints, taken: Ints) -> None:
    taken[_slot(taken, item + 1)] = item + 1
    for column in range(groups.shape[1]):
        if groups[item, column]:
            taken[_slot(taken, groups[item, column] + column)] = groups[item, column] + column


@compiled_in_place
def _slot(taken: Ints, key: int) -> int:
    """Where the set holds `key`, or else the free slot for it."""
    slot = key * _SCATTER >> 32 & len(taken) - 1
    while (taken[slot] != key) & (taken[slot] != 0):
        slot = slot + 1 & len(taken) - 1
    return slot


@compiled_in_place
def _contains(ordered: Ints, item: int) -> bool:
    low, size, found = 0, len(ordered), False
    while size > _SCANNED:
        half = size >> 1
        low += half * (ordered[low + half] <= item)
        size -= half
    for at in range(size):  # with no early exit, this is SIMD
        found |= ordered[np.uint64(low + at)] == item
    return found
