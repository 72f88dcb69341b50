"""The one judge of what a request may be shown."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from thawline.config import Placement
from thawline.pipeline import sieves
from thawline.pipeline.request import Request
from thawline.plugin import Flags, Floats, History, Ints, Ranking
from thawline.plugin.arrays import NO_ITEMS
from thawline.state import Catalogue
from thawline.state.catalogue import NEVER

NARROW = 2_000
"""A filter with at most this many matches is treated as a candidate list."""

_SAMPLE = 10_000
_NO_FILTER: Flags = np.empty(0, np.bool_)

_OBJECTIONS = {
    sieves.UNKNOWN: "it is not in the catalogue",
    sieves.SHUT: "it is hidden, deleted or expired",
    sieves.EARLY: "it is not published yet",
    sieves.OLD: "it is older than the placement's max_age",
    sieves.IS_BARE: "it is known only from events, and the placement bars such items",
    sieves.FILTERED: "it does not match the filter",
    sieves.UNLISTED: "it is not among candidate_ids",
    sieves.BLOCKED: "the user has seen it, the request excludes it, or an earlier page showed it",
}


class Eligibility:
    __slots__ = ("_groups", "_pool", "_rules", "_shown", "_topped", "candidates")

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
        self._rules: sieves.Rules = (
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
        self._shown = shown[shown < len(catalogue)] if len(shown) else shown
        self._pool = pool
        self._topped: tuple[object, object] = None, None
        few = pool is not None and (restricted or len(pool) <= NARROW)
        self.candidates = pool[self.allows(pool)] if pool is not None and few else None

    def allows(self, items: ArrayLike) -> Flags:
        sieves.objections(codes := np.array(items, np.int64), *self._rules)
        allowed: Flags = codes == sieves.OK
        return allowed

    def objection(self, item: int | None, page: Ints) -> str:
        sieves.objections(codes := np.array([-1 if item is None else item]), *self._rules)
        if item is None or codes.item() != sieves.OK:
            return _OBJECTIONS[codes.item()]
        both = Ranking(np.append(page[page != item], item), np.zeros((page != item).sum() + 1))
        if len(self.clean(both, len(both))) < len(both):
            return "the feed has another item with the same title or group"
        return ""

    def top(self, items: ArrayLike, scores: ArrayLike, limit: int) -> tuple[Ints, Floats]:
        self._topped = best = self._sift(sieves.top, items, scores, limit)
        return best

    def sample(self) -> Ints | None:
        """Eligible items to have scored, where a filter or list leaves a strategy short."""
        if self._pool is None or self.candidates is not None:
            return self.candidates
        newest = self._pool[-_SAMPLE:]
        return newest[self.allows(newest)]

    def is_from_top(self, ranking: Ranking) -> bool:
        return ranking.items is self._topped[0] and ranking.scores is self._topped[1]

    def clean(self, ranking: Ranking, limit: int) -> Ranking:
        """The first `limit` rows that are eligible, finite, and distinct by item and by group."""
        items, scores = self._sift(sieves.clean, ranking.items, ranking.scores, limit)
        return Ranking(items, scores, ranking.reason, ranking.source, ranking.pinned)

    def any_besides(self, taken: Ints, limit: int) -> Ints:
        """The last resort: whichever eligible items were added last, distinct from `taken`."""
        found, whole = np.empty(limit, np.int64), self._pool is None
        pool = NO_ITEMS if self._pool is None else self._pool
        taken = np.concatenate((self._shown, taken))
        return found[: sieves.scan(found, pool, whole, self._groups, taken, *self._rules)]

    def _sift(
        self, sieve: Callable[..., int], items: ArrayLike, scores: ArrayLike, limit: int
    ) -> tuple[Ints, Floats]:
        numbers, values = np.asarray(items, np.int64), np.asarray(scores, np.float64)
        if numbers.ndim != 1 or numbers.shape != values.shape:
            raise ValueError(f"items {numbers.shape} and scores {values.shape} are not aligned")
        if not (numbers.flags.carray and values.flags.carray):  # Numba would compile for them anew
            numbers, values = numbers.copy(), values.copy()
        kept, theirs = np.empty(limit, np.int64), np.empty(limit)
        size = sieve(numbers, values, kept, theirs, self._groups, self._shown, *self._rules)
        return (kept, theirs) if size == limit else (kept[:size], theirs[:size])
