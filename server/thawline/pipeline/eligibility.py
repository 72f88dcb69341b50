"""The one judge of what a request may be shown."""

import math

import numpy as np

from thawline.config import Placement
from thawline.pipeline.request import Request
from thawline.plugin import Flags, Floats, History, Ints, Ranking, compiled
from thawline.plugin.arrays import NO_ITEMS
from thawline.state import Catalogue
from thawline.state.catalogue import BARE, FROM, NEVER, UNTIL

NARROW = 2_000
"""A filter with at most this many matches is treated as a candidate list."""

_NO_FILTER: Flags = np.empty(0, np.bool_)
_NO_GROUPS: Ints = np.empty((0, 0), np.int64)

# Windows, the filter's mask (empty without one), the sorted candidate list and whether there is
# one, the sorted blocked items, now, the oldest publish time allowed, and whether bare items are.
_Rules = tuple[Ints, Flags, Ints, bool, Ints, int, int, bool]

_OK, _UNKNOWN, _SHUT, _EARLY, _OLD, _BARE, _FILTERED, _UNLISTED, _BLOCKED = range(9)
_OBJECTIONS = {
    _UNKNOWN: "it is not in the catalogue",
    _SHUT: "it is hidden, deleted or expired",
    _EARLY: "it is not published yet",
    _OLD: "it is older than the placement's max_age",
    _BARE: "it is known only from events, and the placement bars such items",
    _FILTERED: "it does not match the filter",
    _UNLISTED: "it is not among candidate_ids",
    _BLOCKED: "the user has seen it, the request excludes it, or an earlier page showed it",
}


class Eligibility:
    __slots__ = ("_groups", "_pool", "_rules", "_shown", "candidates")

    def __init__(
        self,
        catalogue: Catalogue,
        placement: Placement,
        request: Request,
        history: History,
        shown: Ints,
        now: int,
    ) -> None:
        """`shown` are the items that already stand in this feed."""
        blocked = history.disliked if placement.repeats else history.seen
        if request.exclude_item_ids or len(shown):
            excluded = catalogue.numbers(request.exclude_item_ids)
            blocked = np.sort(np.concatenate((blocked, excluded, shown)))
        mask, pool = _NO_FILTER, None
        if placement.filter or request.filter:
            selection = catalogue.filters.select(placement.filter, request.filter)
            mask, pool = selection.mask, selection.items
        listed, restricted = NO_ITEMS, bool(request.candidate_ids)
        if restricted:
            pool = listed = np.unique(catalogue.numbers(request.candidate_ids))
        oldest = now - placement.max_age if placement.max_age else NEVER
        self._rules: _Rules = (
            catalogue.windows,
            mask,
            listed,
            restricted,
            blocked,
            now,
            oldest,
            placement.bare_items,
        )
        self._groups = catalogue.groups(placement.one_per)
        self._shown = shown
        self._pool = pool
        few = pool is not None and (restricted or len(pool) <= NARROW)
        self.candidates = pool[self.allows(pool)] if pool is not None and few else None

    def allows(self, items: Ints) -> Flags:
        allowed: Flags = _objections(items, *self._rules) == _OK
        return allowed

    def objection(self, item: int | None) -> str:
        (code,) = _objections(np.array([-1 if item is None else item]), *self._rules)
        return _OBJECTIONS.get(code, "")

    def top(self, items: Ints, scores: Floats, limit: int) -> tuple[Ints, Floats]:
        return _top(items, scores, limit, *self._rules)

    def sample(self) -> Ints | None:
        """Eligible items to have scored, where a filter or list leaves a strategy short."""
        if self._pool is None or self.candidates is not None:
            return self.candidates
        newest = self._pool[-NARROW:]
        return newest[self.allows(newest)]

    def clean(self, ranking: Ranking, limit: int, grouped: bool = False) -> Ranking:
        """The first `limit` rows that are eligible, finite and distinct; by group if `grouped`."""
        items, scores = np.array(ranking.items, np.int64), np.array(ranking.scores, np.float64)
        if items.ndim != 1 or items.shape != scores.shape:
            raise ValueError("a ranking's items and scores are not aligned")
        groups = self._groups if grouped else _NO_GROUPS
        items, scores = _clean(items, scores, limit, groups, self._shown, *self._rules)
        return Ranking(items, scores, ranking.reason, ranking.source, ranking.pinned)

    def any_besides(self, taken: Ints, limit: int) -> Ints:
        """The last resort: whichever eligible items were added last, distinct from `taken`."""
        whole = self._pool is None
        pool = NO_ITEMS if self._pool is None else self._pool
        taken = np.concatenate((self._shown, taken))
        return _scan(pool, whole, limit, self._groups, taken, *self._rules)


@compiled
def _holds(ordered: Ints, item: int) -> bool:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < item:
            low = middle + 1
        else:
            high = middle
    return bool(low < len(ordered) and ordered[low] == item)


@compiled
def _objection(item: int, rules: _Rules) -> int:
    windows, mask, listed, restricted, blocked, now, oldest, bare_allowed = rules
    if not 0 <= item < len(windows):
        return _UNKNOWN
    if len(mask) and not (item < len(mask) and mask[item]):
        return _FILTERED
    if now >= windows[item, UNTIL]:
        return _SHUT
    if now < windows[item, FROM]:
        return _EARLY
    if windows[item, FROM] < oldest:
        return _OLD
    if windows[item, BARE] and not bare_allowed:
        return _BARE
    if restricted and not _holds(listed, item):
        return _UNLISTED
    return _BLOCKED if _holds(blocked, item) else _OK


@compiled
def _objections(items: Ints, *rules: *_Rules) -> Ints:
    codes = np.empty(len(items), np.int64)
    for row in range(len(items)):
        codes[row] = _objection(items[row], rules)
    return codes


@compiled
def _top(items: Ints, scores: Floats, limit: int, *rules: *_Rules) -> tuple[Ints, Floats]:
    # Rows that beat the bar gather in a buffer; when it fills, its better half sets a new bar.
    rows, size, bar = np.empty(2 * limit, np.int64), 0, -np.inf
    for row in range(len(items) + 1):
        if row == len(items) or size == len(rows):
            best = rows[np.argsort(-scores[rows[:size]], kind="mergesort")[:limit]]
            if row == len(items):
                break
            for size in range(limit):
                rows[size] = best[size]
            size, bar = limit, scores[best[-1]]
        if bar < scores[row] < np.inf and _objection(items[row], rules) == _OK:
            rows[size] = row
            size += 1
    return items[best], scores[best]


@compiled
def _repeats(item: int, others: Ints, groups: Ints) -> bool:
    for other in others:
        if other == item:
            return True
    for column in range(groups.shape[1]):
        key = groups[item, column]
        if key:
            for other in others:
                if other < len(groups) and groups[other, column] == key:
                    return True
    return False


@compiled
def _clean(
    items: Ints, scores: Floats, limit: int, groups: Ints, shown: Ints, *rules: *_Rules
) -> tuple[Ints, Floats]:
    size = 0
    for row in range(len(items)):
        item = items[row]
        if size == limit:
            break
        if not math.isfinite(scores[row]) or _objection(item, rules) != _OK:
            continue
        if not (_repeats(item, items[:size], groups) or _repeats(item, shown, groups)):
            items[size], scores[size] = item, scores[row]
            size += 1
    return items[:size], scores[:size]


@compiled
def _scan(pool: Ints, whole: bool, limit: int, groups: Ints, taken: Ints, *rules: *_Rules) -> Ints:
    found, size = np.empty(limit, np.int64), 0
    for at in range((len(rules[0]) if whole else len(pool)) - 1, -1, -1):
        item = at if whole else pool[at]
        if size == limit:
            break
        if _objection(item, rules) == _OK and not (
            _repeats(item, found[:size], groups) or _repeats(item, taken, groups)
        ):
            found[size] = item
            size += 1
    return found[:size]
