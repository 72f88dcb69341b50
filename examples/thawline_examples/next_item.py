"""A trainable strategy: `fit` returns arrays, the host stores them, and `load` gets them back."""

import numpy as np
from scipy.sparse import csr_array

from thawline.plugin import Query, Ranking, State, Strategy, TrainingData


class NextItem(Strategy):
    """What other users chose straight after the user's latest item."""

    needs_fit = True

    def fit(self, data: TrainingData) -> State:
        events = data.events.liked
        rows, _ = events.by_user
        users, items = events.users[rows], events.items[rows]
        same_user = users[1:] == users[:-1]
        pairs = items[:-1][same_user], items[1:][same_user]
        size = len(self.catalogue)
        counts = csr_array((np.ones(len(pairs[0])), pairs), shape=(size, size))
        return {"starts": counts.indptr, "items": counts.indices, "counts": counts.data}

    def load(self, state: State) -> None:
        self.starts, self.items, self.counts = state["starts"], state["items"], state["counts"]

    def recommend(self, query: Query) -> Ranking:
        # Items added since the fit have no row.
        known = query.history.items[query.history.items < len(self.starts) - 1]
        if len(known) == 0:
            return Ranking.empty()
        row = slice(self.starts[known[-1]], self.starts[known[-1] + 1])
        reason = f"Often follows {self.catalogue[known[-1]].title or 'your latest'}"
        return query.top(self.items[row], self.counts[row], reason)
