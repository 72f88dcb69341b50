"""Eligibility's inner loops. They work in place, and those that select say how many they kept."""

import math

import numpy as np

from thawline.plugin import Flags, Floats, Ints
from thawline.plugin.arrays import compiled_in_place
from thawline.state.catalogue import BARE, FROM, UNTIL

# Windows, the filter's mask (empty without one), the sorted candidate list and whether there is
# one, the sorted blocked items, now, the oldest publish time allowed, and whether bare items are.
Rules = tuple[Ints, Flags, Ints, bool, Ints, int, int, bool]

OK, UNKNOWN, SHUT, EARLY, OLD, IS_BARE, FILTERED, UNLISTED, BLOCKED = range(9)


@compiled_in_place
def objections(items: Ints, *rules: *Rules) -> None:
    """Replace each item by the objection to it."""
    for row in range(len(items)):
        items[row] = _objection(items[row], rules)


@compiled_in_place
def top(items: Ints, scores: Floats, limit: int, groups: Ints, shown: Ints, *rules: *Rules) -> int:
    """Move the best eligible items to the front, in order, and only one of each group."""
    size, bar = 0, -math.inf
    for row in range(len(items)):
        item, score = items[row], scores[row]
        if not (bar < score < math.inf and _is_open(item, groups, shown, rules)):
            continue
        at = _twin(item, items, size, groups)
        if at == size:
            size = min(size + 1, limit)
            at = size - 1
        elif scores[at] >= score:
            continue
        while at > 0 and scores[at - 1] < score:
            items[at], scores[at] = items[at - 1], scores[at - 1]
            at -= 1
        items[at], scores[at] = item, score
        if size == limit:
            bar = scores[size - 1]
    return size


@compiled_in_place
def clean(
    items: Ints, scores: Floats, limit: int, groups: Ints, shown: Ints, *rules: *Rules
) -> int:
    """Move the first eligible, finite and distinct rows to the front."""
    size = 0
    for row in range(len(items)):
        item = items[row]
        if size == limit:
            break
        if math.isfinite(scores[row]) and _fits(item, items, size, groups, shown, rules):
            items[size], scores[size] = item, scores[row]
            size += 1
    return size


@compiled_in_place
def scan(found: Ints, pool: Ints, whole: bool, groups: Ints, taken: Ints, *rules: *Rules) -> int:
    """Fill `found` from the end of `pool`, or of the whole catalogue."""
    size = 0
    for at in range((len(rules[0]) if whole else len(pool)) - 1, -1, -1):
        item = at if whole else pool[at]
        if size == len(found):
            break
        if _fits(item, found, size, groups, taken, rules):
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
        return SHUT
    if now < windows[item, FROM]:
        return EARLY
    if windows[item, FROM] < oldest:
        return OLD
    if windows[item, BARE] and not bare_allowed:
        return IS_BARE
    if restricted and not _holds(listed, item):
        return UNLISTED
    return BLOCKED if _holds(blocked, item) else OK


@compiled_in_place
def _fits(item: int, kept: Ints, size: int, groups: Ints, taken: Ints, rules: Rules) -> bool:
    return _is_open(item, groups, taken, rules) and _twin(item, kept, size, groups) == size


@compiled_in_place
def _is_open(item: int, groups: Ints, taken: Ints, rules: Rules) -> bool:
    return _objection(item, rules) == OK and _twin(item, taken, len(taken), groups) == len(taken)


@compiled_in_place
def _twin(item: int, items: Ints, size: int, groups: Ints) -> int:
    """Where an item, or one of its group, stands among the first `size`; else `size`."""
    found = size
    for at in range(size):  # with no early exit, this is SIMD
        found = min(found, at if items[at] == item else size)
    for column in range(groups.shape[1]):
        key = groups[item, column]
        for at in range(found if key else 0):
            if groups[np.uint64(items[at]), column] == key:
                found = at
                break
    return found


@compiled_in_place
def _holds(ordered: Ints, item: int) -> bool:
    low, size = 0, len(ordered)
    while size > 1:  # halving without a branch to mispredict
        half = size >> 1
        low += half * (ordered[low + half] <= item)
        size -= half
    return bool(size and ordered[low] == item)
