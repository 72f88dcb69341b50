"""Eligibility's inner loops. Those that select fill the given arrays, and return the count."""

import math

import numpy as np

from thawline.plugin import Flags, Floats, Ints
from thawline.plugin.arrays import compiled, compiled_in_place, inlined
from thawline.plugin.top_k import LOWEST, top_below
from thawline.state.catalogue import BARE, FROM, UNTIL

# Windows, the filter's mask (empty without one), the sorted candidate list and whether there is
# one, the sorted blocked items, now, the oldest publish time allowed, and whether bare items are.
Rules = tuple[Ints, Flags, Ints, bool, Ints, int, int, bool]

OK, UNKNOWN, WITHDRAWN, EARLY, OLD, IS_BARE, FILTERED, UNLISTED, BLOCKED = range(9)

_SCANNED = 256
_BLOCK = 16


@compiled_in_place
def rejections(items: Ints, *rules: *Rules) -> None:
    """Replace each item by the code for why it is rejected, or by `OK`."""
    for row in range(len(items)):
        items[row] = _rejection(items[row], rules)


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
    keys = _keys(shown, min(len(kept), len(items)), groups)
    size, threshold, wanted = 0, math.inf, len(kept) + len(kept) // 4
    is_screened = False
    while size < len(kept) and threshold > LOWEST:
        if threshold < math.inf and not is_screened:  # quicker than sorting ever more
            scores, is_screened = _screened(items, scores, rules), True
        elif is_screened:
            wanted *= 2
        rows, threshold = top_below(scores, threshold, max(wanted - size, _BLOCK))
        size = _keep(rows, items, scores, kept, kept_scores, size, groups, keys, len(shown), rules)
    return size


@compiled
def _screened(items: Ints, scores: Floats, rules: Rules) -> Floats:
    """With NaN for the items that are rejected. For so many, a bitmap of the blocked ones pays."""
    windows, mask, listed, restricted, blocked, now, oldest, bare_allowed = rules
    others = windows, mask, listed, restricted, blocked[:0], now, oldest, bare_allowed
    bitmap, eligible = np.zeros(len(windows) // 8 + 1, np.uint8), np.empty(len(scores))
    for item in blocked:
        if 0 <= item < len(windows):
            bitmap[item >> 3] |= 1 << (item & 7)
    for row in range(len(scores)):
        item = items[row]
        passes = _rejection(item, others) == OK and not bitmap[item >> 3] >> (item & 7) & 1
        eligible[row] = scores[row] if passes else np.nan
    return eligible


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
    keys, rows = _keys(shown, min(len(kept), len(items)), groups), np.arange(len(items))
    return _keep(rows, items, scores, kept, kept_scores, 0, groups, keys, len(shown), rules)


@compiled
def scan(found: Ints, pool: Ints, whole: bool, groups: Ints, shown: Ints, *rules: *Rules) -> int:
    """Fill `found` from the end of `pool`, or of the whole catalogue."""
    return _scan(found, pool, whole, groups, _keys(shown, len(found), groups), len(shown), rules)


@compiled_in_place
def _keep(
    rows: Ints,
    items: Ints,
    scores: Floats,
    kept: Ints,
    kept_scores: Floats,
    size: int,
    groups: Ints,
    keys: Ints,
    shown: int,
    rules: Rules,
) -> int:
    for row in rows:
        if size == len(kept):
            break
        item = items[row]
        if (
            math.isfinite(scores[row])
            and _rejection(item, rules) == OK
            and _is_distinct(item, groups, keys, shown + size)
        ):
            kept[size], kept_scores[size] = item, scores[row]
            size += 1
    return size


@compiled_in_place
def _scan(
    found: Ints, pool: Ints, whole: bool, groups: Ints, keys: Ints, shown: int, rules: Rules
) -> int:
    size = 0
    for at in range((len(rules[0]) if whole else len(pool)) - 1, -1, -1):
        item = at if whole else pool[at]
        if size == len(found):
            break
        if _rejection(item, rules) == OK and _is_distinct(item, groups, keys, shown + size):
            found[size] = item
            size += 1
    return size


@inlined
def _rejection(item: int, rules: Rules) -> int:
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
def _keys(shown: Ints, room: int, groups: Ints) -> Ints:
    """By field, the group of each item in the list so far, with `room` for more."""
    keys = np.zeros((max(groups.shape[1], 1), len(shown) + room + _BLOCK), np.int64)
    for at, item in enumerate(shown):
        for field in range(len(keys)):
            keys[field, at] = _key(item, groups, field)
    return keys


@inlined
def _key(item: int, groups: Ints, field: int) -> int:
    """An item without a group is a group of its own."""
    return (groups[item, field] if groups.shape[1] else 0) or item + 1


@inlined
def _is_distinct(item: int, groups: Ints, keys: Ints, size: int) -> bool:
    """Whether none of the first `size` shares a group with it. If so, it becomes the next."""
    found = False
    for field in range(len(keys)):
        key = _key(item, groups, field)
        for first in range(0, size, _BLOCK):  # whole blocks with no early exit are SIMD
            for at in range(_BLOCK):
                found |= keys[field, np.uint64(first + at)] == key
    for field in range(0 if found else len(keys)):
        keys[field, size] = _key(item, groups, field)
    return not found


@inlined
def _contains(ordered: Ints, item: int) -> bool:
    low, size, found = 0, len(ordered), False
    while size > _SCANNED:
        half = size >> 1
        low += half * (ordered[low + half] <= item)
        size -= half
    for at in range(size):  # with no early exit, this is SIMD
        found |= ordered[np.uint64(low + at)] == item
    return found
