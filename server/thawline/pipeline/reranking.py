"""What the rerankers have done to one request's list, over all its passes."""

import math

import numpy as np

from thawline.plugin import Floats, Ints, Ranking
from thawline.plugin.arrays import compiled_in_place
from thawline.plugin.repeats import contains

_NOTHING = Ranking.empty()


class RerankerLog:
    __slots__ = "_left_short", "added_by", "approved", "removed"

    def __init__(self) -> None:
        self.removed: dict[int, str] = {}
        """The items that must stay out, each with the reranker that removed it."""
        self.added_by: set[str] = set()
        self.approved = _NOTHING
        """The list as the pass before left it."""
        self._left_short: tuple[str, ...] = ()

    def accept(self, name: str, before: Ranking, after: Ranking, count: int) -> Ranking:
        """Note what a reranker removed and added. Returns its list, less what must stay out."""
        after = after.without(self.removed) if self.removed else after
        given, kept = set(before.items.tolist()), set(after.items.tolist())
        self.removed |= dict.fromkeys(given - kept, name)
        if kept - given:
            self.added_by.add(name)
        if given - kept and len(kept) < count:
            self._left_short += (name,)
        return after

    def start_over(self, approved: Ranking) -> bool:
        """Prepare for a pass with further items. False if no reranker is why the list is short."""
        if not self._left_short:
            return False
        # What was merely cut off the end of a full list gets another chance.
        self.removed = {item: by for item, by in self.removed.items() if by in self._left_short}
        self.approved = approved
        return True


def reordered(before: Ranking, answer: Ranking) -> Ranking | None:
    """A copy of an answer that only reorders, and so holds nothing new to check or to note."""
    items, scores = np.array(answer.items), np.array(answer.scores, np.float64)
    aligned = items.shape == scores.shape == before.items.shape and items.dtype == np.int64
    if answer.pinned or not (aligned and _is_reordering(before.items.copy(), items, scores)):
        return None
    return Ranking(items, scores, answer.reason, answer.source)


def carry_over(before: Ranking, after: Ranking, reranker: str) -> Ranking:
    """Give a reranker's list the reasons, sources and pins that it left out."""
    if after.source is not before.source or after.reason is not before.reason:
        after.keep_labels(before, reranker)
    after.pinned = {**after.pinned, **before.pinned} if after.pinned else before.pinned
    return after


@compiled_in_place
def _is_reordering(distinct: Ints, items: Ints, scores: Floats) -> bool:
    same = True
    for row, item in enumerate(distinct):
        same = same and contains(items, item) and math.isfinite(scores[row])
    return same
