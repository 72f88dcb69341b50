"""What the rerankers have done to one request's list, over all its passes."""

from thawline.plugin import Ranking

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
