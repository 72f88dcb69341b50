import zlib

import numpy as np
from pydantic import Field

from thawline.plugin import (
    Changes,
    Events,
    Floats,
    Ints,
    Options,
    Query,
    Ranking,
    Signal,
    State,
    Strategy,
    TrainingData,
    contains,
    top_k,
    user_tag,
    user_tags,
)
from thawline_plugins.orders.index import CAPACITY, Cells, OrderIndex
from thawline_plugins.orders.sales import Due, Sales, new_purchases, purchases
from thawline_plugins.shared.lookup import scores_of

_SEEDS = 20
_ORDERS_PER_SEED, _ORDERS = 300, 1_500
_COMPARED_BY_CONTENT = 100
_CONTENT_WEIGHT = 0.7


class BasketOptions(Options):
    reason: str = Field("Often bought together", description="The reason, given a basket.")
    general_reason: str = Field("Goes with your choices", description="The reason without one.")
    repeat_reason: str = Field(
        "You bought this before", description="The reason for one of the user's own purchases."
    )


class Basket(Strategy):
    """The rest of an order that holds the request's items, or without any, the next order."""

    options: BasketOptions
    inline = True
    may_fall_short = True

    def setup(self) -> None:
        self._sales, self._orders = Sales(), OrderIndex()

    def fit(self, data: TrainingData) -> State:
        bought = purchases(data.events)
        return {**Sales().fit(bought), "lines": _lines(bought)[-(CAPACITY * 3 // 4) :]}

    def load(self, state: State) -> None:
        self._sales.load(state)
        self._orders.add(state["lines"], len(self.catalogue))

    def snapshot(self) -> State:
        return {**self._sales.snapshot(), "lines": self._orders.lines()}

    def update(self, changes: Changes) -> None:
        if bought := new_purchases(changes):
            self._sales.add(bought)
            self._orders.add(np.array(list(map(_line, bought)), np.int32), len(self.catalogue))
        if changes.erased_users:
            self._orders.forget(list(map(user_tag, changes.erased_users)))

    def recommend(self, query: Query) -> Ranking:
        items, scores, own = self._scored(query)
        options = self.options
        reason = options.reason if len(_in_basket(query)) else options.general_reason
        return query.top(
            items, scores, lambda item: options.repeat_reason if contains(own, item) else reason
        )

    def score(self, query: Query, items: Ints) -> Floats:
        return scores_of(items, *self._scored(query)[:2])

    def _scored(self, query: Query) -> tuple[Ints, Floats, Ints]:
        """Items, the chance of each to be a line of the order, and the user's own among them."""
        if self.name not in query.memo:
            basket, due = _in_basket(query), self._sales.due(query)
            seeds = np.unique((basket if len(basket) else query.history.items)[-_SEEDS:])
            depth = min(_ORDERS_PER_SEED, _ORDERS // max(len(seeds), 1))
            items, scores = self._orders.bought_with(seeds, depth, due.items, len(self.catalogue))
            if len(basket):
                scores[(items == seeds[:, None]).any(axis=0)] = 0
                self._favour_alike(items, scores, seeds)
                # A basket says more about this order than the customer's habits do.
                _add_repeats(scores, due.shares * _fit(scores, due), 0.15 * due.repeat_share)
            else:
                repeats = due.shares * _fit(scores, due) ** 0.2
                scores[: len(repeats)] = 0
                # The neighbours foresee only some new purchases, so those count half.
                _add_repeats(scores, repeats, 2 * due.repeat_share / (1 + due.repeat_share))
            query.memo[self.name] = items, np.where(scores > 0, scores, np.nan), due.items
        scored: tuple[Ints, Floats, Ints] = query.memo[self.name]
        return scored

    def _favour_alike(self, items: Ints, scores: Floats, basket: Ints) -> None:
        """Products of one range sell together, which a few orders are too little to show."""
        best = top_k(scores, _COMPARED_BY_CONTENT)
        cosines = self.catalogue.vectors(items[best]) @ self.catalogue.vectors(basket).T
        scores[best] *= 1 + _CONTENT_WEIGHT * np.maximum(cosines, 0).sum(axis=1)


def _in_basket(query: Query) -> Ints:
    return query.history.items if query.similar else query.recent_items


def _fit(scores: Floats, due: Due) -> Floats:
    """How well each of the user's own items goes with the seeds, from about 0 to 1."""
    fit: Floats = scores[: len(due.items)] / (scores.max(initial=0) or 1) + 0.02
    return fit


def _add_repeats(scores: Floats, repeats: Floats, share: float) -> None:
    """Give the user's own items, which come first, this share of all the scores."""
    if len(repeats):
        scores *= (1 - share) / (scores.sum() or 1)
        scores[: len(repeats)] += share * repeats / repeats.sum()


def _lines(bought: Events) -> Cells:
    """Each order's lines together, and the orders by their first line's time."""
    times = np.where(bought.orders > 0, 0, bought.times)
    order = np.lexsort((times, bought.orders, bought.users))
    keys = np.column_stack((bought.users, bought.orders, times))[order]
    is_first = np.diff(keys, axis=0, prepend=-1).any(axis=1)
    first_lines = np.empty(len(bought), np.int64)
    first_lines[order] = order[is_first][is_first.cumsum() - 1]
    lines = np.column_stack((first_lines, bought.items, user_tags(bought)))
    return lines[first_lines.argsort(kind="stable")].astype(np.int32)


def _line(event: Signal) -> tuple[int, int, int]:
    key = zlib.crc32(f"{event.user_id} {event.order_id or event.time}".encode()) >> 1
    return key, event.item, user_tag(event.user_id)
