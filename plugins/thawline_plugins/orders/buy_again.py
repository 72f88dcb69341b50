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
)
from thawline_plugins.orders.sales import Sales, new_purchases, purchases
from thawline_plugins.shared.lookup import scores_of


class BuyAgainOptions(Options):
    reason: str = Field("You bought this before", description="The reason given for every item.")


class BuyAgain(Strategy):
    """The user's own past purchases, by how due they are."""

    options: BuyAgainOptions
    inline = True
    may_fall_short = True

    def setup(self) -> None:
        self._sales = Sales()

    def fit(self, data: TrainingData) -> State:
        return Sales().fit(purchases(data.events))

    def load(self, state: State) -> None:
        self._sales.load(state)

    def snapshot(self) -> State:
        return self._sales.snapshot()

    def update(self, changes: Changes) -> None:
        if bought := new_purchases(changes):
            self._sales.add(bought)

    def recommend(self, query: Query) -> Ranking:
        due = self._sales.due(query)
        return query.top(due.items, due.shares, self.options.reason)

    def score(self, query: Query, items: Ints) -> Floats:
        due = self._sales.due(query)
        return scores_of(items, due.items, due.shares)
