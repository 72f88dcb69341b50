"""A list for each user, or for each item."""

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
)
from thawline_plugins.precomputed import reading
from thawline_plugins.precomputed.user_rows import UserRows

_NUMBERED = """
CREATE TABLE owners AS SELECT DISTINCT owner FROM entries ORDER BY owner;
CREATE TABLE items AS SELECT DISTINCT item FROM entries ORDER BY item;
SELECT owners.rowid AS owner, items.rowid AS item, coalesce(score, 'nan') AS score
FROM entries JOIN owners USING (owner) JOIN items USING (item)
ORDER BY owner, entries.score DESC, rank, entries.rowid
"""


class ListsOptions(Options):
    file: Path
    """The lists, as `user_id` or `anchor_id`, `item_id`, and optionally `score` or `rank`."""
    reason: str = ""
    """The reason given for every item."""


class PrecomputedLists(Strategy):
    """Serves the lists in a file, as the last training found it."""

    options: ListsOptions
    inline = True
    reads_events = False

    def setup(self) -> None:
        self._owners = UserRows({})
        self._by_item = False

    def fit(self, data: TrainingData) -> State:
        with reading.opened(self.options.file) as (db, columns):
            owner = reading.require(columns, "user_id", "anchor_id")
            reading.require(columns, "item_id")
            types = dict(zip(columns, db.table("file").types, strict=True))
            # A row may hold a whole list.
            cells = {n: f"unnest({n})" if t.id == "list" else n for n, t in types.items()}
            db.execute(
                f"CREATE TABLE entries AS SELECT trim({owner}::VARCHAR) AS owner, "
                f"trim({cells['item_id']}::VARCHAR) AS item, "
                f"{cells.get('score', 'NULL')}::DOUBLE AS score, "
                f"{cells.get('rank', 'NULL')}::DOUBLE AS rank FROM file"
            )
            entries = db.execute(_NUMBERED).fetchnumpy()
            owner_ids, item_ids = (
                reading.as_ids([cell for (cell,) in db.table(table).fetchall()], column)
                for table, column in (("owners", owner), ("items", "item_id"))
            )
            items = reading.item_numbers(self.catalogue, item_ids)[entries["item"]]
            if "score" in columns and not np.isfinite(entries["score"]).all():
                raise ValueError("a score is missing or not finite")
        kept = reading.not_among(owner_ids, data.erased_users if owner == "user_id" else ())
        rows = (items >= 0) & kept[entries["owner"]]
        owners = (kept.cumsum() - 1)[entries["owner"][rows]]
        items, scores = items[rows], entries["score"][rows]
        starts = np.searchsorted(owners, np.arange(kept.sum() + 1))
        if "score" not in columns:
            scores = 1 / (1 + np.arange(len(items)) - starts[owners])
        return {
            **UserRows.build(compress(owner_ids, kept)),
            "by_item": owner == "anchor_id",
            "starts": starts,
            "items": items.astype(np.int32),
            "scores": scores.astype(np.float32),
        }

    def load(self, state: State) -> None:
        self._owners = UserRows(state)
        self._by_item = state.get("by_item", False)
        self._starts, self._items, self._scores = (
            np.asarray(state.get(key, ())) for key in ("starts", "items", "scores")
        )

    def update(self, changes: Changes) -> None:
        if not self._by_item:
            self._owners.erase(changes.erased_users)

    def snapshot(self) -> State:
        return self._owners.snapshot()

    def recommend(self, query: Query) -> Ranking:
        row = self._row(query)
        if row is None:
            return Ranking.empty()
        return query.top(*self._entries(row), self.options.reason)

    def _row(self, query: Query) -> int | None:
        if not self._by_item:
            return self._owners.find(query.user_id)
        latest = query.history.items[-1:].tolist()
        return self._owners.find(self.catalogue[latest[0]].item_id) if latest else None

    def _entries(self, row: int) -> tuple[Ints, Floats]:
        span = slice(self._starts[row], self._starts[row + 1])
        return self._items[span].astype(np.int64), self._scores[span].astype(np.float64)
