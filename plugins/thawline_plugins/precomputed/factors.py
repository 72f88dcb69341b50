"""A vector for each item, and optionally for each user, whose inner product is the score."""

from itertools import compress
from pathlib import Path

import numpy as np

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
    VectorIndex,
    Vectors,
)
from thawline_plugins.precomputed import reading
from thawline_plugins.precomputed.user_rows import UserRows

_HISTORY = 200
_RIDGE = 0.01
"""As a share of the Gram matrix's mean eigenvalue, so that it suits factors of any scale."""


class FactorsOptions(Options):
    items: Path
    """The items' factors: `item_id`, and a column of lists or a column for each factor."""
    users: Path | None = None
    """The users' factors, by `user_id`. Other users' are worked out from their history."""
    reason: str = ""
    """The reason given for every item."""


class PrecomputedFactors(Strategy):
    """Serves the factors in files, as the last training found them."""

    options: FactorsOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self._users = UserRows({})
        self._index: VectorIndex | None = None

    def fit(self, data: TrainingData) -> State:
        item_ids, vectors = _read(self.options.items, "item_id")
        numbers = reading.item_numbers(self.catalogue, item_ids)
        numbers, vectors, width = numbers[numbers >= 0], vectors[numbers >= 0], vectors.shape[1]
        path = self.options.users
        user_ids, users = _read(path, "user_id") if path else ([], vectors[:0])
        kept = reading.not_among(user_ids, data.erased_users)
        if (users := users[kept]).shape[1] != width:
            raise ValueError(f"users have {users.shape[1]} factors, and items {width}")
        by_number = np.zeros((len(self.catalogue) + 1, width), np.float32)
        by_number[numbers] = vectors
        gram = vectors.T.astype(np.float64) @ vectors
        ridge = _RIDGE * (gram.trace() / width or 1)
        return {
            **VectorIndex.build(vectors, users if len(users) else None),
            **UserRows.build(compress(user_ids, kept)),
            "numbers": numbers,
            "items": by_number,
            "users": users,
            "inverse": np.linalg.inv(gram + ridge * np.eye(width)).astype(np.float32),
        }

    def load(self, state: State) -> None:
        self._users = UserRows(state)
        if "items" in state:
            self._index = VectorIndex(state)
            self._numbers, self._items, self._user_factors, self._inverse = (
                np.asarray(state[key]) for key in ("numbers", "items", "users", "inverse")
            )

    def update(self, changes: Changes) -> None:
        self._users.erase(changes.erased_users)

    def snapshot(self) -> State:
        return self._users.snapshot()

    def recommend(self, query: Query) -> Ranking:
        if not self._index or not (user := self._user(query)).any():
            return Ranking.empty()
        items = query.candidates
        if items is None:
            rows, _ = self._index.search(user, query.limit + len(query.history.seen))
            items = self._numbers[rows]
        return query.top(items, self.score(query, items), self.options.reason)

    def score(self, query: Query, items: Ints) -> Floats:
        if not self._index:
            return np.full(len(items), np.nan)
        scores = (self._factors(items) @ self._user(query)).astype(np.float64)
        return np.where(scores != 0, scores, np.nan)

    def _factors(self, items: Ints) -> Vectors:
        # The last row is all zeros, for items that are newer than the training.
        vectors: Vectors = self._items.take(items, axis=0, mode="clip")
        return vectors

    def _user(self, query: Query) -> Vectors:
        if self.name not in query.memo:
            row = None if query.similar else self._users.find(query.user_id)
            # Anyone else is folded in: the least-squares fit to their history.
            query.memo[self.name] = (
                self._inverse @ self._factors(query.history.items[-_HISTORY:]).sum(axis=0)
                if row is None
                else self._user_factors[row]
            )
        user: Vectors = query.memo[self.name]
        return user


def _read(path: Path, key: str) -> tuple[list[str], Vectors]:
    with reading.opened(path) as (db, columns):
        reading.require(columns, key)
        names = db.table("file").columns
        # "column0" is DuckDB's name for the unnamed row numbers that pandas writes.
        cells = [
            '"' + name.replace('"', '""') + '"'
            for at, name in enumerate(names)
            if name.lower() != key and (at or name.rstrip("0") != "column")
        ]
        if not cells:
            raise ValueError("it has no factors")
        vector = cells[0] if len(cells) == 1 else f"[{', '.join(cells)}]"
        found = db.execute(f"SELECT {key}::VARCHAR AS id, {vector}::FLOAT[] AS v FROM file")
        table = found.fetchnumpy()
        ids = reading.as_ids(table["id"].tolist(), key)
        if len(set(ids)) < len(ids):
            raise ValueError(f"a {key} has two rows")
        if np.ma.is_masked(table["v"]) or len({len(each) for each in table["v"]}) != 1:
            raise ValueError("its rows have different numbers of factors")
        vectors = np.ma.stack(list(table["v"])).filled(np.nan)
        if not np.isfinite(vectors).all():
            raise ValueError("a factor is missing or not finite")
    return ids, vectors
