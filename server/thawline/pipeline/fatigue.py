"""Items that a user was shown and ignored sink, so that a refresh brings something new."""

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from thawline.domain.clock import HOUR
from thawline.domain.log import Exposure
from thawline.plugin import Floats, Ints, Ranking
from thawline.plugin.arrays import compiled_in_place
from thawline.state import User

LATELY = HOUR
_USERS = 50_000
_BYTES_PER_FEED = 4 * 100


class RecentlyShown:
    """What each user has been shown since they last interacted, which renews their feed anyway."""

    def __init__(self) -> None:
        self._users: LRUCache[str, dict[str, tuple[int, int, bytes]]] = LRUCache(_USERS)

    def add(self, shown: Exposure) -> None:
        if not shown.user_id:  # anonymous callers are not one person
            return
        placements = self._users.get(shown.user_id)
        if placements is None:
            placements = self._users[shown.user_id] = {}
        before = _current(placements.get(shown.placement), shown.interactions, shown.time)
        items = (before + shown.items.astype(np.int32).tobytes())[-_BYTES_PER_FEED:]
        placements[shown.placement] = shown.interactions, shown.time, items

    def of(self, user: User, placement: str, now: int) -> bytes:
        placements = self._users.get(user.user_id)
        return _current(placements.get(placement), user.history.count, now) if placements else b""

    def forget(self, user_id: str) -> None:
        self._users.pop(user_id, None)


def demote(ranking: Ranking, ignored: bytes, fatigue: float) -> Ranking:
    items = ranking.items.copy()
    _demote(items, np.empty(len(items)), np.frombuffer(ignored, np.int32), fatigue)
    return Ranking(items, ranking.scores, ranking.reason, ranking.source, ranking.pinned)


def _current(record: tuple[int, int, bytes] | None, interactions: int, now: int) -> bytes:
    then, time, items = record or (0, 0, b"")
    return items if then == interactions and now - time < LATELY else b""


@compiled_in_place
def _demote(items: Ints, ranks: Floats, shown: NDArray[np.int32], fatigue: float) -> None:
    # Ranks are comparable between strategies, which scores are not. Scores stay with the places.
    for row in range(len(items)):
        item, times = items[row], 0
        for at in range(len(shown)):
            times += shown[at] == item
        rank, at = (row + 1) * (1 + fatigue) ** times, row
        while at > 0 and ranks[at - 1] > rank:
            items[at], ranks[at] = items[at - 1], ranks[at - 1]
            at -= 1
        items[at], ranks[at] = item, rank
