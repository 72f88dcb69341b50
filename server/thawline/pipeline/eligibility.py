"""The one judge of what a request may be shown."""

import copy
import operator
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from thawline.config import Placement
from thawline.pipeline import eligibility_kernels as kernels
from thawline.pipeline.engine import Engine
from thawline.pipeline.filtering import OWNERS
from thawline.pipeline.request import Request
from thawline.plugin import Flags, Floats, History, Ints, Ranking
from thawline.plugin.arrays import NO_ITEMS, read_only
from thawline.state.catalogue import NEVER
from thawline.state.filters import Filter

NARROW = 2_000
"""A filter with at most this many matches is treated as a candidate list."""

_SAMPLE = 10_000
_NO_FILTER: Flags = np.empty(0, np.bool_)
_NO_TOP: tuple[object, object, bytes, bytes] = NO_ITEMS, None, b"", b""
_INT64 = np.dtype(np.int64)

_REJECTIONS = {
    kernels.EARLY: "it is not published yet",
    kernels.OLD: "it is older than the placement's max_age",
    kernels.IS_BARE: "it is known only from events, and the placement bars such items",
    kernels.UNLISTED: "it is not among candidate_ids",
}


class Eligibility:
    def __init__(
        self,
        engine: Engine,
        placement: Placement,
        request: Request,
        filter: Filter | None,
        history: History,
        shown: Ints,
        removed: Mapping[int, str],
        now: int,
        interests: Sequence[str] = (),
    ) -> None:
        """`shown` already stand in this feed, and rerankers have `removed` some."""
        self._catalogue = catalogue = engine.catalogue
        self._placement, self._request, self._filter = placement, request, filter
        self._history, self._removed = history, removed
        blocked = history.ever_disliked if placement.repeats else history.seen
        self._refused = refused = catalogue.content.refused(interests) if interests else NO_ITEMS
        by_title = "title" in placement.one_per and not placement.repeats
        self._read = read = engine.editions.already_read(history) if by_title else NO_ITEMS
        if placement.candidates_only:
            blocked = self._refused = self._read = refused = read = read_only(NO_ITEMS)
        others = [shown, refused, read]
        if placement.exclude_recent:
            others.append(catalogue.numbers(request.recent_item_ids))
        if request.exclude_item_ids or removed:
            others += catalogue.numbers(request.exclude_item_ids), _numbers([*removed])
        self._taken = taken = NO_ITEMS if request.taken is None else request.taken
        if len(taken):
            if "title" in placement.one_per:
                self._taken = np.append(taken, engine.editions.namesakes(taken))
            others.append(self._taken)
        mask, pool, only = _NO_FILTER, None, None
        if filter:
            selection = catalogue.filters.select(filter)
            mask, pool, only = selection.mask, selection.items, filter.only
            others.append(filter.without)
        if any(map(len, others)):
            blocked = np.concatenate((blocked, *others))
            blocked.sort()
            blocked = read_only(blocked)
        self.listed = NO_ITEMS
        if request.candidate_ids or placement.candidates_only:
            self.listed = read_only(catalogue.numbers(request.candidate_ids))
            asked = np.unique(self.listed)
            only = asked if only is None else np.intersect1d(asked, only)
        listed, restricted = NO_ITEMS, only is not None
        if only is not None:
            pool = listed = only
        oldest = now - placement.max_age if placement.max_age else NEVER
        if (bare := placement.bare_items) is None:
            bare = bool(request.candidate_ids) or not catalogue.is_complete
        self._rules: kernels.Rules = (
            catalogue.windows,
            mask,
            listed,
            restricted,
            blocked,
            now,
            oldest,
            bare,
        )
        self._groups = catalogue.groups(placement.one_per)
        self._shown = shown[shown < len(catalogue)] if len(shown) else shown
        self._pool = pool
        self._latest_top = _NO_TOP
        few = pool is not None and (restricted or len(pool) <= NARROW)
        self.candidates = self._allowed(pool) if pool is not None and few else None

    def within(self, items: Ints) -> "Eligibility":
        """This judgement, narrowed to some sorted items."""
        narrowed = copy.copy(self)
        if self.candidates is not None:
            starts = items.searchsorted(self.candidates)
            items = self.candidates[items.searchsorted(self.candidates, "right") > starts]
        narrowed._rules = (*self._rules[:2], items, True, *self._rules[4:])
        narrowed._pool, narrowed._latest_top = items, _NO_TOP
        few = self.candidates is not None or len(items) <= NARROW
        narrowed.candidates = narrowed._allowed(items) if few else None
        return narrowed

    def allows(self, items: ArrayLike) -> Flags:
        kernels.rejections(codes := _numbers(items).copy(), *self._rules)
        allowed: Flags = codes == kernels.OK
        return allowed

    def top(self, items: ArrayLike, scores: ArrayLike, limit: int) -> tuple[Ints, Floats]:
        best, kept_scores = self._select(kernels.top, items, scores, limit)
        self._latest_top = best, kept_scores, best.tobytes(), kept_scores.tobytes()
        return best, kept_scores

    def clean(self, ranking: Ranking, limit: int) -> Ranking:
        """The first `limit` rows that are eligible, finite, and distinct by item and by group.

        The result is read-only, and shares nothing with `ranking`.
        """
        items, scores, item_bytes, score_bytes = self._latest_top
        if (
            ranking.items is items
            and ranking.scores is scores
            and ranking.items.tobytes() == item_bytes
            and ranking.scores.tobytes() == score_bytes
        ):  # it is what `top` has just checked, unchanged
            items = np.frombuffer(item_bytes, _INT64)[:limit]
            scores = np.frombuffer(score_bytes)[:limit]
        else:
            items, scores = self._select(kernels.clean, ranking.items, ranking.scores, limit)
            items.flags.writeable = scores.flags.writeable = False
        pinned = _checked_pins(ranking.pinned) if ranking.pinned else {}
        return Ranking(items, scores, ranking.reason, ranking.source, pinned)

    def sample(self) -> Ints | None:
        """Eligible items to have scored, where a filter or list leaves a strategy short."""
        if self._pool is None or self.candidates is not None:
            return self.candidates
        return self._allowed(self._pool[-_SAMPLE:])

    def any_besides(self, taken: Ints, limit: int) -> Ints:
        """The last resort: whichever eligible items were added last, distinct from `taken`."""
        if not self._placement.top_up:
            return NO_ITEMS
        found, whole = np.empty(limit, np.int64), self._pool is None
        pool = NO_ITEMS if self._pool is None else self._pool
        taken = np.concatenate((self._shown, taken))
        # The newest bare items are one person's latest events, which `similar` must not show.
        request, rules = self._request, self._rules
        if request.similar_to and not request.candidate_ids:
            rules = (*rules[:-1], False)
        return found[: kernels.scan(found, pool, whole, self._groups, taken, *rules)]

    def rejection(self, item: int | None, page: Ints) -> str:
        """The one cause that keeps an item out, or nothing if it is eligible."""
        if item is None:
            return "it is not in the catalogue"
        if self._catalogue[item].deleted:
            return "it was deleted"
        if item in self._removed:
            return f"the reranker {self._removed[item]} removed it"
        kernels.rejections(codes := np.array([item]), *self._rules)
        match codes.item():
            case kernels.WITHDRAWN:
                return "it is hidden" if self._catalogue[item].hidden else "it has expired"
            case kernels.FILTERED | kernels.UNLISTED | kernels.BLOCKED if (
                self._filter
                and (failed := self._catalogue.filters.first_failed(self._filter, item)) is not None
            ):
                return f"it does not match {OWNERS[failed]} filter"
            case kernels.BLOCKED:
                return self._why_blocked(item)
            case kernels.OK:
                both = np.append(page[page != item], item)
                crowded = len(self.clean(Ranking(both, np.zeros(len(both))), len(both))) < len(both)
                return "the feed has another item with the same title or group" if crowded else ""
        return _REJECTIONS.get(codes.item(), "it was added during this request")

    def _why_blocked(self, item: int) -> str:
        item_id = self._catalogue.ids[item]
        if item_id == self._request.similar_to:
            return "it is the item that was asked about"
        if self._placement.exclude_recent and item_id in self._request.recent_item_ids:
            return "it is among recent_item_ids"
        if item_id in self._request.exclude_item_ids:
            return "the request excludes it"
        if item in self._history.ever_disliked:
            return "the user is against it"
        if item in self._refused:
            return "a stated interest rules it out"
        if item in self._taken:
            return "an earlier list of this call has it, or its title"
        if item in self._shown:
            return "an earlier page showed it"
        if item in self._read and not self._history.has_seen(item):
            return "the user has seen another item with its title"
        return "the user has seen it"

    def _allowed(self, items: Ints) -> Ints:
        return read_only(items[self.allows(items)])

    def _select(
        self, kernel: Callable[..., int], items: ArrayLike, scores: ArrayLike, limit: int
    ) -> tuple[Ints, Floats]:
        numbers, values = _numbers(items), np.asarray(scores, np.float64)
        if numbers.shape != values.shape:
            raise ValueError(f"items {numbers.shape} and scores {values.shape} are not aligned")
        # Numba would compile anew for an array that is read-only or strided.
        numbers = numbers if numbers.flags.carray else numbers.copy()
        values = values if values.flags.carray else values.copy()
        kept, kept_scores = np.empty(limit, np.int64), np.empty(limit)
        size = kernel(numbers, values, kept, kept_scores, self._groups, self._shown, *self._rules)
        return (kept, kept_scores) if size == limit else (kept[:size], kept_scores[:size])


def _numbers(items: ArrayLike) -> Ints:
    """NumPy would read the id "7" as the number 7, which is another item."""
    array = np.asarray(items)
    if array.ndim == 1 and array.dtype == _INT64:
        return array
    if array.ndim != 1 or (len(array) and (array.dtype.kind not in "iuf" or (array % 1).any())):
        raise TypeError("items must be a flat list of numbers; `catalogue.numbers` translates ids")
    return array.astype(np.int64)


def _checked_pins(pinned: Mapping[int, int]) -> dict[int, int]:
    return {operator.index(item): max(int(slot), 0) for item, slot in pinned.items()}
