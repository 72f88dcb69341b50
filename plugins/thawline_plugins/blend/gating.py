"""Which network answers a request: that of the next click, or one of lasting taste."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence

import numpy as np

from thawline.plugin import DAY, HOUR, Flags, Query
from thawline_plugins.blend import fitting
from thawline_plugins.blend.fitting import Estimate
from thawline_plugins.blend.network import Lists, Network
from thawline_plugins.blend.targets import Target

NEXT, LATER, TIMELESS, PICKS = "next", "later", "timeless", "picks"

_PAUSES = HOUR, DAY, 7 * DAY, 60 * DAY
_IN_SESSION, _NO_HISTORY, _UNORDERED = 0, len(_PAUSES) + 1, len(_PAUSES) + 2
SITUATIONS = _UNORDERED + 1

_ENOUGH = 100
"""Requests from which a situation is judged by its own."""
_POOLED, _MAX_LOSS = 400, 0.1
"""A rarer one is judged by so many similar requests, where later likes may lose this share."""


def situation(query: Query) -> int:
    """How long the user has paused, unless they have no history or one without any order."""
    times = query.history.times
    if not len(times):
        return _NO_HISTORY
    if (last := times.item(-1)) == times.item(0) and len(times) > 1:
        return _UNORDERED
    return bisect_right(_PAUSES, min(query.now, query.clock) - last)


class Results:
    """Each network's NDCG on some targets."""

    def __init__(
        self, networks: Mapping[str, Network], targets: Sequence[Target], lists: Lists
    ) -> None:
        self.ndcg = {name: fitting.ndcg(network, lists) for name, network in networks.items()}
        self.situations = np.array([situation(each.query) for each in targets])
        self._users = np.array([each.query.user_id for each in targets])

    def lead(self, name: str, rows: Flags) -> Estimate:
        """Over the network of the next click, as a share of that one's NDCG."""
        base = self.ndcg[NEXT][rows]
        leads = (self.ndcg[name][rows] - base) / (base.mean() or 1)
        return Estimate.of(leads, self._users[rows].tolist())

    def like(self, at: int) -> Flags:
        """The requests of a situation, and of the nearest pauses until there are enough."""
        rows: Flags = self.situations == at
        pauses = sorted(range(len(_PAUSES), -1, -1), key=lambda pause: abs(pause - at))
        for other in *pauses, _UNORDERED, _NO_HISTORY:
            if rows.sum() < _POOLED:
                rows |= self.situations == other
        return rows


def choose(clicks: Results, likes: Results) -> list[str]:
    """For each situation, the most lasting network that suits it."""

    def suits(name: str, at: int) -> bool:
        on_likes = likes.lead(name, likes.like(at))
        if (rows := clicks.situations == at).sum() < _ENOUGH:
            # What the log has hardly seen, such as a return after years, goes by taste.
            return on_likes.mean + on_likes.error > -_MAX_LOSS
        on_clicks = clicks.lead(name, rows)
        loss = -on_clicks.mean
        return loss <= on_clicks.error and on_likes.mean - 2 * on_likes.error > max(loss, 0)

    def best(at: int) -> str:
        if at in (_IN_SESSION, _NO_HISTORY):
            return NEXT
        names = (PICKS, TIMELESS, LATER) if at == _UNORDERED else (TIMELESS, LATER)
        return next((name for name in names if name in clicks.ndcg and suits(name, at)), NEXT)

    return list(map(best, range(SITUATIONS)))
