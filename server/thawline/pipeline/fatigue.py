"""Items that a user was shown and ignored sink, so that a refresh brings something new."""

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from thawline.domain.clock import HOUR
from thawline.domain.log import Exposure
from thawline.plugin import Floats, Ints, Ranking, compiled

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
        items, scores = _demoted(
            ranking.items, ranking.scores, np.frombuffer(shown, "<i4"), fatigue
        )
        return Ranking(items, scores, ranking.reason, ranking.source, ranking.pinned)

    def _shown(self, user_id: str, interactions: int, now: int) -> bytes:
        then, time, items = self._users.get(user_id) or (0, 0, b"")
        return items if then == interactions and now - time < LATELY else b""


@compiled
def _demoted(
    items: Ints, scores: Floats, shown: NDArray[np.int32], fatigue: float
) -> tuple[Ints, Floats]:
    # Ranks are comparable between strategies, which scores are not. Scores stay with the places.
    ranks = np.arange(1.0, len(items) + 1)
    for row in range(len(items)):
        for item in shown:
            if item == items[row]:
                ranks[row] *= 1 + fatigue
    return items[np.argsort(ranks, kind="mergesort")], scores
