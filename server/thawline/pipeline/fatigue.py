"""Items that a user was shown and ignored sink, so that a refresh brings something new."""

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from thawline.domain.clock import HOUR
from thawline.domain.log import Exposure
from thawline.plugin import Floats, Ints, Ranking
from thawline.plugin.arrays import compiled_in_place

LATELY = HOUR
_USERS = 50_000
_BYTES_PER_USER = 4 * 100


class Ignored:
    """What each user has been shown since they last interacted, which renews their feed anyway."""

    def __init__(self) -> None:
        self._users: LRUCache[str, tuple[int, int, bytes]] = LRUCache(_USERS)

    def add(self, exposure: Exposure) -> None:
        before = self._shown(exposure.user_id, exposure.interactions, exposure.time)
        items = (before + exposure.items)[-_BYTES_PER_USER:]
        self._users[exposure.user_id] = exposure.interactions, exposure.time, items

    def forget(self, user_id: str) -> None:
        self._users.pop(user_id, None)

    def demote(
        self, ranking: Ranking, user_id: str, interactions: int, now: int, fatigue: float
    ) -> Ranking:
        if not (shown := self._shown(user_id, interactions, now)):
            return ranking
        items = ranking.items.copy()
        _demote(items, np.empty(len(items)), np.frombuffer(shown, np.int32), fatigue)
        return Ranking(items, ranking.scores, ranking.reason, ranking.source, ranking.pinned)

    def _shown(self, user_id: str, interactions: int, now: int) -> bytes:
        then, time, items = self._users.get(user_id) or (0, 0, b"")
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
