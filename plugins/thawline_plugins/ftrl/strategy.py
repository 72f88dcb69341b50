"""Ranks candidates by their chance of a click."""

import zlib
from collections.abc import Mapping

import numpy as np
from pydantic import Field

from thawline.plugin import (
    IMPRESSION,
    Attribute,
    Changes,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
    Vectors,
    first_choices,
    is_first_choice,
    user_tag,
)
from thawline_plugins.ftrl import keys, learner

_RECENT = 500
_MAX_PER_USER = 25
_MIN_CLICKS = 2
_EVENTS_PER_SECOND = 30_000
_REASON = "Often chosen by people like you"


class FtrlOptions(Options):
    alpha: float = Field(0.2, gt=0, description="The learning rate.")
    beta: float = Field(1.0, gt=0, description="Damps a feature's first steps.")
    l1: float = Field(0.0, ge=0, description="Keeps the weights of weak features at 0.")
    l2: float = Field(1.0, ge=0, description="Shrinks all weights.")
    bits: int = Field(20, ge=10, le=26, description="The model has 2^bits weights of 8 bytes.")
    negatives: int = Field(
        2, ge=0, le=20, description="Where no impressions arrive: items drawn against each click."
    )
    rank_weight: float = Field(
        1.0, ge=0, description="How much the sources' order counts beside the log odds of a click."
    )


class Ftrl(Strategy):
    """Ranks its sources' candidates, or the latest clicks, by an online click model."""

    options: FtrlOptions
    inline = True
    state_version = 1

    def setup(self) -> None:
        options = self.options
        self._rates = options.alpha, options.beta, options.l1, options.l2
        self._table: Vectors = np.zeros((2**options.bits, 2), np.float32)
        self._recent: Ints = np.zeros((_RECENT, keys.ITEM_KEYS), np.int64)
        self._clicks = 0
        self._shown_at = -_RECENT
        """The number of clicks when the latest impression came."""
        self._examples: Ints = np.full((2, _RECENT), -1)
        """The user's tag, and the item and kind, of the last events that shared weights learnt."""
        self._learnt = 0

    def fit(self, data: TrainingData) -> State:
        events = data.events.take(slice(-max(int(data.seconds * _EVENTS_PER_SECOND), 1), None))
        columns = events.users, events.items, events.weights, events.contexts
        shown_rows, first_rows = events.of_type(IMPRESSION), np.zeros(len(events), np.bool_)
        first_rows[~shown_rows] = first_choices(events.take(~shown_rows))
        rows = zip(*(column.tolist() for column in (*columns, shown_rows, first_rows)), strict=True)
        last: dict[int, int] = {}
        for user, item, weight, context, shown, first in rows:
            user_id = events.user_ids[user]
            known = events.context_values[context], data.profiles.get(user_id, {})
            self._learn(user_id, last.get(user, -1), *known, item, weight, shown, first)
            if weight > 0:
                last[user] = item
        return self.snapshot()

    def load(self, state: State) -> None:
        self._table, self._recent = np.array(state["table"]), np.array(state["recent"])
        self._examples = np.array(state["examples"])
        self._clicks, self._shown_at, self._learnt = state["counts"]

    def snapshot(self) -> State:
        arrays = {"table": self._table, "recent": self._recent, "examples": self._examples}
        counts = [self._clicks, self._shown_at, self._learnt]
        return {**{name: np.array(array) for name, array in arrays.items()}, "counts": counts}

    def update(self, changes: Changes) -> None:
        for event in changes.events:
            known = _last(event.history.items), event.context, event.profile
            kind = event.type == IMPRESSION, is_first_choice(event.history, event.item)
            self._learn(event.user_id, *known, event.item, event.weight, *kind)
        for user_id in changes.erased_users:
            first = learner.first_slot(len(self._table), keys.of_user(user_id))
            self._table[first : first + learner.USER_SLOTS] = 0

    def recommend(self, query: Query) -> Ranking:
        try:
            table = query.table
        except LookupError:
            items, clicks = np.unique(self._recent[: self._clicks, keys.NUMBER], return_counts=True)
            items, clicks = items[clicks >= _MIN_CLICKS], clicks[clicks >= _MIN_CLICKS]
            return query.top(items, self._scores(query, items, clicks - 1), _REASON)
        fused = (1 / (table.ranks + 2)).sum(axis=1)
        return table.credit(query.top(table.items, self._scores(query, table.items, fused)))

    def score(self, query: Query, items: Ints) -> Floats:
        last = _last(query.history.items)
        request = keys.of_request(self.catalogue, last, query.context, query.profile)
        rows = np.array([keys.of_item(self.catalogue, item) for item in items.tolist()], np.int64)
        user, rows = keys.of_user(query.user_id), rows.reshape(-1, keys.ITEM_KEYS)
        return learner.predict_each(self._table, self._rates, user, request, rows)

    def _scores(self, query: Query, items: Ints, prior: Floats | Ints) -> Floats:
        return self.score(query, items) + self.options.rank_weight * np.log(prior)

    def _learn(
        self,
        user_id: str,
        last: int,
        context: Mapping[str, str],
        profile: Mapping[str, Attribute],
        item: int,
        weight: float,
        shown: bool,
        first: bool,
    ) -> None:
        if not (weight or shown):
            return
        user, request = (
            keys.of_user(user_id),
            keys.of_request(self.catalogue, last, context, profile),
        )
        shared = (first or shown) and self._admit(user_tag(user_id), item, shown)
        own = np.array(keys.of_item(self.catalogue, item))
        for row, clicked in (own, weight > 0), *((row, False) for row in self._drawn(item, weight)):
            slots = learner.features(len(self._table), user, request, row)
            learner.learn(self._table, self._rates, slots, clicked, shared)
        if not shared:
            return
        if shown:
            self._shown_at = self._clicks
        elif weight > 0:
            self._recent[self._clicks % _RECENT] = own
            self._clicks += 1

    def _admit(self, user: int, item: int, shown: bool) -> bool:
        """Whether an event may teach the shared weights. One user gets a small share of them."""
        key, own = 2 * item + shown, self._examples[1, self._examples[0] == user]
        if (own % 2 == shown).sum() >= _MAX_PER_USER or key in own:
            return False
        self._examples[:, self._learnt % _RECENT] = user, key
        self._learnt += 1
        return True

    def _drawn(self, item: int, weight: float) -> list[Ints]:
        """Others' latest clicks stand in for what was shown and not chosen."""
        if weight <= 0 or not self._clicks or self._clicks - self._shown_at < _RECENT:
            return []
        # With the item, as the count of clicks stands still for a user who is past their share.
        draws = range(self.options.negatives)
        seeds = (b"%d %d %d" % (self._clicks, item, draw) for draw in draws)
        rows = [self._recent[zlib.crc32(seed) % min(self._clicks, _RECENT)] for seed in seeds]
        return [row for row in rows if row[keys.NUMBER] != item]


def _last(items: Ints) -> int:
    return items.item(-1) if len(items) else -1
