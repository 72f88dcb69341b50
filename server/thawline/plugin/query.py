"""One request, as plugins see it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from thawline.domain.records import Attribute
from thawline.plugin.arrays import NO_ITEMS, Flags, Floats, Ints
from thawline.plugin.history import History
from thawline.plugin.ranking import Label, Ranking
from thawline.plugin.table import Table
from thawline.plugin.taste import Taste


class Eligibility(Protocol):
    """The host's judgement of which items this request may be shown."""

    def allows(self, items: ArrayLike) -> Flags: ...

    def top(self, items: ArrayLike, scores: ArrayLike, limit: int) -> tuple[Ints, Floats]: ...


@dataclass(slots=True)
class Query:
    request_id: str
    """As in the response; empty in an evaluation."""
    user_id: str
    """Empty for an anonymous session."""
    history: History
    profile: Mapping[str, Attribute]
    interests: Sequence[str]
    """What the user or the request says that the user likes, as free text."""
    context: Mapping[str, str]
    count: int
    """How many items will be shown."""
    limit: int
    """How many items to rank: more than `count`, to give later stages a choice."""
    now: int
    """The time of the request, in microseconds since 1970."""
    clock: int
    """The newest event time that two users have reached. Decay from here suits an old export."""
    deadline: float
    """When the answer is due, by `time.monotonic`."""
    rng: np.random.Generator
    """The only source of chance that keeps evaluations repeatable."""
    candidates: Ints | None
    """Every eligible item, where a candidate list or a narrow filter leaves few."""
    diversity: float | None
    """The strength that the request asks of a diversifying reranker, from 0 to 1."""
    prefetch: bool
    """Nobody waits for this answer: start any slow work and return at once."""
    similar: bool
    """The history is one item whose like is asked for, and not what a user chose."""
    memo: dict[str, Any]
    """Scratch space for this request, for sharing work between `recommend` and `score`."""
    degrade: Callable[[str], None]
    """Tell the caller, through `degraded`, why this answer is a second best."""
    _eligibility: Eligibility
    _taste: Callable[[], Taste]
    placement: str = "default"
    """The name of the placement that is asked for."""
    recent_items: Ints = field(default_factory=lambda: NO_ITEMS)
    """The request's `recent_item_ids`, such as a basket. The history holds them too."""
    listed_items: Ints = field(default_factory=lambda: NO_ITEMS)
    """The request's `candidate_ids` in the caller's order. They may be ineligible or repeat."""
    on_streak: bool = False
    """The user's latest eight events, the last within a day, share a topic: see `taste`."""
    _table: Table | None = None
    dry_run: bool = False
    """The request must leave no trace: call no paid service, and remember nothing of it."""

    @property
    def table(self) -> Table:
        """What this strategy's `sources` said."""
        if self._table is None:
            raise LookupError("this strategy has no `sources` in the config")
        return self._table

    @property
    def taste(self) -> Taste:
        """The user's recent and long-term interests, as `GetUser` reports them."""
        return self._taste()

    def allows(self, items: ArrayLike) -> Flags:
        """Which of `items` may be shown: not seen, excluded, hidden, expired or filtered out."""
        return self._eligibility.allows(items)

    def top(self, items: ArrayLike, scores: ArrayLike, reason: Label = "") -> Ranking:
        """Rank the `limit` best eligible items. NaN is no opinion; ties keep their order.

        Items are numbers: `catalogue.numbers` translates ids.
        """
        return Ranking(*self._eligibility.top(items, scores, self.limit), reason)

    def is_covered_by(self, rankings: Iterable[Ranking]) -> bool:
        """Whether each would fill the list, and one of them would on the topic of a streak.

        A stated interest or a narrow filter is never covered.
        """
        if self.interests or self.candidates is not None:
            return False
        proposed, count = [ranking.items for ranking in rankings], self.count
        if min(map(len, proposed), default=count) < count:
            return False
        if not self.on_streak:
            return True
        on_topic = map(self.taste.continues_streak, proposed)
        return any(np.count_nonzero(flags) >= count for flags in on_topic)

    def with_table(self, table: Table) -> "Query":
        query = Query(*_fields_of(self))
        query._table = table
        return query


_fields_of = attrgetter(*(each.name for each in fields(Query)))
