"""Neighbours vote for the items that they chose around the ones that they share with the user."""

import numpy as np
from pydantic import Field

from thawline.plugin import (
    Changes,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    compiled,
)
from thawline_plugins.shared import SEVERAL_USERS
from thawline_plugins.user_cf.user_index import BUCKETS, NONE, Cells, UserIndex

_SEEDS = 10
_HISTORY = 50
_REACH = 30
_LOOKUP = 4_096


class UserCFOptions(Options):
    neighbours: int = Field(100, ge=1, le=320, description="How many similar users vote.")
    users: int = Field(
        20_000, ge=1, description="How many of the most recently active users are kept."
    )
    items_per_user: int = Field(
        300, ge=2, le=512, description="How many of each one's latest items are kept."
    )
    decay: float = Field(0.7, gt=0, le=1, description="An item's weight against the one after it.")
    reach: float = Field(
        0.8, gt=0, le=1, description="A vote's weight for each step away from the shared item."
    )


class UserCF(Strategy):
    """What the most similar users chose."""

    options: UserCFOptions
    inline = True

    def setup(self) -> None:
        self._user_index = UserIndex(self.options.users, self.options.items_per_user)
        self._decay = self.options.decay ** np.arange(_HISTORY - 1.0, -1, -1)

    def fit(self, data: TrainingData) -> State:
        liked = data.events.liked
        events, starts = liked.by_user
        users = np.flatnonzero(np.diff(starts))
        users = users[events[starts[users + 1] - 1].argsort()][-self.options.users :]
        rows = np.full(len(liked.user_ids), NONE)
        for user in users.tolist():
            items = liked.items[events[starts[user] : starts[user + 1]]]
            rows[user] = self._user_index.put(liked.user_ids[user], items)
        kept = rows[liked.users] != NONE
        self._user_index.note(rows[liked.users[kept]], liked.items[kept])
        return self.snapshot()

    def load(self, state: State) -> None:
        self._user_index.load(state)

    def snapshot(self) -> State:
        return self._user_index.snapshot()

    def update(self, changes: Changes) -> None:
        for event in changes.events:
            if event.weight > 0:
                row = self._user_index.put(
                    event.user_id, np.append(event.history.items, event.item)
                )
                self._user_index.note(np.array([row]), np.array([event.item]))
            elif event.weight < 0:
                items = event.history.items
                self._user_index.put(event.user_id, items[items != event.item])
        for user_id in changes.erased_users:
            self._user_index.forget(user_id)

    def recommend(self, query: Query) -> Ranking:
        return query.top(*self._votes(query), "Chosen by people like you")

    def score(self, query: Query, items: Ints) -> Floats:
        voted, votes = self._votes(query)
        places = voted.searchsorted(items)
        return np.where(
            np.append(voted, NONE)[places] == items, np.append(votes, 0)[places], np.nan
        )

    def _votes(self, query: Query) -> tuple[Ints, Floats]:
        if self.name not in query.memo:
            people, items = self._user_index, query.history.items[-_HISTORY:]
            weights = (
                query.history.weights[-_HISTORY:] ** 0.5 * self._decay[_HISTORY - len(items) :]
            )
            seeds = items[-_SEEDS:] % BUCKETS
            rows = np.unique(people.readers[seeds[seeds < len(people.readers)]])
            rows = rows[(rows != NONE) & (rows != people.row(query.user_id))]
            likeness, anchors = _compare(people.items, rows, items, weights)
            best = np.argsort(-likeness, kind="stable")[: self.options.neighbours]
            ballots = rows[best], anchors[best], likeness[best] ** 2
            voters, chosen, votes = _ballots(people.items, *ballots, self.options.reach)
            query.memo[self.name] = _totals(
                voters,
                chosen,
                votes,
                chosen.argsort(kind="stable"),
                SEVERAL_USERS if query.similar else 2,
            )
        found: tuple[Ints, Floats] = query.memo[self.name]
        return found


@compiled
def _compare(table: Cells, rows: Cells, items: Ints, weights: Floats) -> tuple[Floats, Ints]:
    """Each row's weighted overlap with the items, and where it has the newest of them."""
    lookup, counted = np.full(_LOOKUP, NONE, np.int16), np.full(len(items), NONE)
    for at, item in enumerate(items):
        lookup[item % _LOOKUP] = at
    likeness, anchors = np.zeros(len(rows)), np.zeros(len(rows), np.int64)
    for number, row in enumerate(rows):
        newest, length = NONE, 0
        for item in table[row]:
            if item == NONE:
                break
            at = lookup[item % _LOOKUP]
            if at != NONE and items[at] == item:
                if counted[at] != number:
                    likeness[number] += weights[at]
                    counted[at] = number
                if at >= newest:
                    newest, anchors[number] = at, length
            length += 1
        likeness[number] /= (length + 5) ** 0.25
    return likeness, anchors


@compiled
def _ballots(
    table: Cells, rows: Cells, anchors: Ints, strengths: Floats, reach: float
) -> tuple[Ints, Ints, Floats]:
    most = len(rows) * (2 * _REACH + 1)
    (voters, items), votes, size = np.empty((2, most), np.int64), np.empty(most), 0
    for number, row in enumerate(rows):
        anchor = anchors[number]
        for place in range(max(anchor - _REACH, 0), min(anchor + _REACH + 1, table.shape[1])):
            if table[row, place] != NONE and strengths[number] > 0:
                vote = strengths[number] * reach ** abs(place - anchor)
                items[size], votes[size] = table[row, place], vote if place > anchor else vote / 2
                voters[size] = number
                size += 1
    return voters[:size], items[:size], votes[:size]


@compiled
def _totals(
    voters: Ints, items: Ints, votes: Floats, order: Ints, least_voters: int
) -> tuple[Ints, Floats]:
    """Each item's winsorised sum of votes, one a voter: the largest counts as the runner-up."""
    voted, totals, size, at = np.empty(len(order), np.int64), np.empty(len(order)), 0, 0
    while at < len(order):
        item, count, total, largest, second = items[order[at]], 0, 0.0, 0.0, 0.0
        while at < len(order) and items[order[at]] == item:
            voter, vote = voters[order[at]], 0.0
            while at < len(order) and items[order[at]] == item and voters[order[at]] == voter:
                vote = max(vote, votes[order[at]])
                at += 1
            count, total = count + 1, total + min(vote, largest)
            largest, second = max(vote, largest), max(second, min(vote, largest))
        voted[size], totals[size] = item, total + second
        size += count >= least_voters
    return voted[:size], totals[:size]
