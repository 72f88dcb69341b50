"""Learns what the model's order is worth against its sources', by team-draft interleaving.

Clicks favour whatever stands on top, so a fused list cannot tell which order is better. A few
users get a list that the two orders fill in turns, where each click is a fair vote.
"""

import logging
import math
import random
import time
import zlib
from collections import Counter
from collections.abc import Sequence

from cachetools import TTLCache

from thawline.plugin import Host, Query, Signal

log = logging.getLogger(__name__)

_TEAMS = "model_wins", "source_wins"
_INTERLEAVED = 5  # one user in so many
_PRIOR_VOTES = 50  # for each team
_DECISIVE = 0.1  # a share of the votes this far from a half gives a weight of 0 or 1
_SYNC_EVERY = 10.0
_MAX_SLOTS = 20


class LearntWeight:
    def __init__(self, host: Host, model: str, users: int, seconds: float) -> None:
        """Each `model` has its own votes, which all workers share."""
        self.value = 0.5
        self._host, self._model = host, model
        self._teams: TTLCache[str, dict[int, str]] = TTLCache(users, seconds)
        """For each user's latest list, the team that placed each item."""
        self._unsaved: Counter[str] = Counter()
        self._next_sync = -math.inf

    def interleaves(self, user_id: str) -> bool:
        return bool(user_id) and zlib.crc32(user_id.encode()) % _INTERLEAVED == 0

    def draft(self, query: Query, by_model: Sequence[int], by_sources: Sequence[int]) -> list[int]:
        """The top of the list. An item that both would take next is nobody's."""
        coin = random.Random(f"{query.user_id} {query.history.count}")  # a reload changes nothing
        orders = dict(zip(_TEAMS, ([*by_model, *by_sources], by_sources), strict=True))
        teams: dict[int, str] = {}

        def best(team: str) -> int | None:
            return next((item for item in orders[team] if item not in teams), None)

        while len(teams) < (slots := min(query.count, _MAX_SLOTS)):
            if (own := best(_TEAMS[1])) is None:
                break
            if own == best(_TEAMS[0]):
                teams[own] = ""
                continue
            for team in coin.sample(_TEAMS, 2):
                if len(teams) < slots and (item := best(team)) is not None:
                    teams[item] = team
        if not query.dry_run:
            self._teams[query.user_id] = teams
        return list(teams)

    def observe(self, event: Signal) -> None:
        if event.weight > 0 and (team := self._teams.get(event.user_id, {}).pop(event.item, "")):
            self._unsaved[team] += 1

    def forget(self, user_id: str) -> None:
        self._teams.pop(user_id, None)

    def sync_if_due(self) -> None:
        if self._unsaved or time.monotonic() >= self._next_sync:
            self._next_sync = time.monotonic() + _SYNC_EVERY
            votes, self._unsaved = self._unsaved, Counter()
            self._host.spawn(self._sync(votes))

    async def _sync(self, votes: Counter[str]) -> None:
        totals = []
        try:
            for team in _TEAMS:
                totals.append(await self._host.accumulate(f"{self._model}.{team}", votes[team]))
        except Exception as error:  # a few votes can be spared
            log.warning("the LLM's weight was not updated: %s", error)
            return
        for team, count in votes.items():
            self._host.count(team, count)
        share = (totals[0] + _PRIOR_VOTES) / (sum(totals) + 2 * _PRIOR_VOTES)
        self.value = min(max(0.5 + (share - 0.5) / (2 * _DECISIVE), 0.0), 1.0)
