"""Joins replayed requests to what their users went on to choose."""

from collections.abc import Sequence

import numpy as np

from thawline.config import Placement
from thawline.evaluation.replay import Step
from thawline.evaluation.splits import PICKS, Split
from thawline.pipeline import Engine
from thawline.plugin import Events, Example, History, Query, first_choices
from thawline.state import User

_MAX_LATER = 500
_MAX_PICKERS, _DRAWS_PER_USER = 1_500, 15
_BATCH_SIZE = 50


class LaterChoices:
    """The held-out signs of interest before the row `end`, by user."""

    def __init__(self, split: Split, end: int) -> None:
        self._split, events = split, split.future.events.take(slice(end))
        liked = np.flatnonzero(events.is_liked)
        order, self._starts = events.take(liked).by_user
        self._rows, self._events = liked[order], events.take(liked[order])

    def examples(self, queries: Sequence[tuple[int, Query]]) -> list[Example]:
        """From the queries that were asked before these rows of the future."""
        future, known = self._split.future.events, self._split.known
        return [
            Example(
                query, future.items.item(row), self._of(future.users.item(row), known.item(row))
            )
            for row, query in queries
        ]

    async def picks(self, engine: Engine, placement: Placement, strategy: str) -> list[Example]:
        """Newcomers made of a few random likes of a held-out user, with that user's others."""
        draws, examples = self._draws(), []
        for first in range(0, len(draws), _BATCH_SIZE):
            users, others = zip(*draws[first : first + _BATCH_SIZE], strict=True)
            step = Step(engine, self._split.future.events, [0] * len(users), 10)
            step.users, step.clocks = list(users), [0] * len(users)
            for (_, query), later in zip(
                await step.queries(placement, strategy), others, strict=True
            ):
                examples.append(Example(query, later.items.item(0), later))
        return examples

    def _draws(self) -> list[tuple[User, Events]]:
        rng, draws = np.random.default_rng(0), []
        now = self._split.future.events.times.item(0)
        users = np.flatnonzero(np.diff(self._starts) >= 2 * PICKS).repeat(_DRAWS_PER_USER)
        for user in rng.permutation(users)[:_MAX_PICKERS].tolist():
            own = self._of(user, 0)
            if len(own := own.take(first_choices(own))) >= 2 * PICKS:
                rows = rng.choice(len(own), PICKS, replace=False, p=own.weights / own.weights.sum())
                picked = own.take(rows)
                columns = picked.items, [now] * PICKS, picked.weights, picked.values, picked.actions
                history = History.of().extended(np.column_stack(columns))
                newcomer = User.unknown(own.user_ids[user])._replace(history=history)
                draws.append((newcomer, own.take(np.delete(np.arange(len(own)), rows))))
        return draws

    def _of(self, user: int, from_row: int) -> Events:
        start, end = self._starts[user : user + 2]
        start += self._rows[start:end].searchsorted(from_row)
        return self._events.take(slice(start, min(end, start + _MAX_LATER)))
