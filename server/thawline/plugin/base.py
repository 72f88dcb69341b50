"""The two kinds of plugin."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Coroutine, Mapping, Sequence
from typing import Any, ClassVar, Protocol, cast

from pydantic import BaseModel, ConfigDict

from thawline.domain.model import State
from thawline.domain.records import EMPTY
from thawline.plugin.arrays import Floats, Ints
from thawline.plugin.catalogue import Catalogue
from thawline.plugin.changes import Changes
from thawline.plugin.query import Query
from thawline.plugin.ranking import Ranking
from thawline.plugin.training import TrainingData


class Options(BaseModel):
    """A plugin's settings. Subclass it, and annotate the plugin's `options` with the subclass."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )


class Host(Protocol):
    """What the server does for a plugin. Call these from `recommend` or `rerank` only."""

    async def spend(
        self, budget: str, amount: int, limit: int | None, shared: bool = False
    ) -> bool:
        """Take `amount` from today's (UTC) budget, unless that would pass `limit`.

        All workers share the budget, and it survives restarts. A negative amount is a refund.
        A `shared` budget is not the plugin's own, but one for all that name it.
        """

    async def accumulate(self, total: str, amount: float) -> float:
        """Add to a lasting total of the plugin's, which all workers share, and return it."""

    def count(self, metric: str, amount: float = 1) -> None:
        """Add to a counter on the metrics page."""

    def spawn(self, work: Coroutine[Any, Any, Any]) -> Awaitable[Any]:
        """Run `work` in the background, where it may outlive the request."""


class Plugin:
    """The life cycle that strategies and rerankers share. Every step is optional.

    The trainer calls `fit`. Each worker makes a new instance, calls `load` with what `fit`
    returned (if there is a model yet), and then `update` with every change since.
    """

    options: Options

    inline: ClassVar[bool] = False
    """Run on the server's event loop, not on a thread of the plugin's own.

    That is quicker, but no timeout can interrupt it: only for code that never blocks.
    """

    needs_fit: ClassVar[bool] = False
    """The plugin cannot answer before its first `load`, so the host does not ask it to."""

    reads_events: ClassVar[bool] = True
    """Turn it off if `update` needs only the item changes and erasures after `setup`.

    A restart then repeats nothing for this plugin's sake.
    """

    state_version: ClassVar[int] = 0
    """Raise it when the meaning of what `fit` or `snapshot` returns changes.

    Older state is then not loaded, and the server retrains by itself.
    """

    timeout: float = 1.0
    """Seconds that a request waits for the plugin, unless its deadline or the config says less."""

    def __init__(self, name: str, options: Any, catalogue: Catalogue, host: Host) -> None:
        self.name = name
        self.options = options
        self.catalogue = catalogue
        self.host = host
        self.setup()

    def setup(self) -> None:
        """Create the empty state of a plugin that has learnt nothing."""

    def fit(self, data: TrainingData) -> State:
        """Learn from the log, in the trainer's process, and return what `load` needs."""
        return {}

    def load(self, state: State) -> None:
        """Take on a fitted state. Arrays are read-only, and the catalogue may have grown since."""

    def update(self, changes: Changes) -> None:
        """Learn from the next stretch of the log.

        The result must not depend on how the log is cut into stretches. It has no outside
        effects, since restarts and evaluations repeat it, and it never overlaps a request.
        """

    def snapshot(self) -> State:
        """Copy what `update` has learnt, so that a restart need not repeat it.

        The next `load` gets the fitted state with these keys laid over it, or these keys alone
        where nothing has been fitted. Without this, a restart repeats the latest 100,000 changes.
        """
        return {}

    @classmethod
    def defines(cls, method: str) -> bool:
        """Whether the plugin has its own version of an optional method."""
        defaults = (getattr(base, method, None) for base in (Strategy, Reranker))
        return getattr(cls, method, None) not in (None, *defaults)


class Strategy(Plugin, ABC):
    """Ranks items for a query."""

    needs_sources: ClassVar[bool] = False
    """The config must name `sources`, whose answers arrive as `query.table`."""

    cross_scores: ClassVar[bool] = False
    """Have each source `score` the candidates that only the other sources proposed."""

    may_fall_short: ClassVar[bool] = False
    """It often has little to say by design, so a list that fallbacks fill is not `degraded`."""

    spare_sources: Collection[str] = ()
    """Sources to ask only where the others are not enough, by `query.is_covered_by`.

    Otherwise their columns of the table are empty. Training examples always have them all.
    """

    counts_served: ClassVar[bool] = False
    """Have the host log what this strategy's routes show, for `changes.served`."""

    prefetches: ClassVar[bool] = False
    """Be asked after each write about a user, with `query.prefetch` set, to start slow work."""

    reading_wait: Mapping[str, float] = EMPTY
    """By placement, the seconds that a request waits for `[llm]` to read a new interest, before
    any strategy is asked. Only a strategy that `prefetches` can set it."""

    @abstractmethod
    def recommend(self, query: Query) -> Ranking | Awaitable[Ranking]:
        """Return the best items first, usually through `query.top`. May be `async def`.

        A short or empty ranking is fine: the host tops it up.
        """

    def recommend_many(self, queries: Sequence[Query]) -> Sequence[Ranking]:
        """Answer queries that arrived together. Override it where array work beats a loop.

        Each answer must be what `recommend` gives. If it raises, the host asks for each query
        alone. An `async def` plugin is always asked query by query, concurrently.
        """
        return [cast(Ranking, self.recommend(query)) for query in queries]

    def score(self, query: Query, items: Ints) -> Floats:
        """Score given items on the scale of `recommend`, with NaN for no opinion.

        This lets a parent, a candidate list or a narrow filter ask about any item.
        """
        raise NotImplementedError

    def score_many(self, queries: Sequence[Query], items: Sequence[Ints]) -> Sequence[Floats]:
        """`score` for each query and its items, by the rules of `recommend_many`."""
        return [self.score(*pair) for pair in zip(queries, items, strict=True)]


class Reranker(Plugin, ABC):
    """Reorders what a strategy ranked, or removes items from it."""

    required: ClassVar[bool] = False
    """It enforces a rule: if it fails the list is empty, and it also sees what later ones add."""

    @abstractmethod
    def rerank(self, query: Query, ranking: Ranking) -> Ranking | Awaitable[Ranking]:
        """Return a new order, usually through `ranking.take`. May be `async def`.

        Only the first `query.count` items are shown, and the host keeps pinned slots. An item
        that is left out stays out: if too few remain, the host asks again with further items.
        """

    def applies(self, query: Query) -> bool:
        """An `inline` reranker can say no here, which costs far less than an idle `rerank`."""
        return True

    def rerank_many(
        self, queries: Sequence[Query], rankings: Sequence[Ranking]
    ) -> Sequence[Ranking]:
        """`rerank` for each query and its ranking, by the rules of `Strategy.recommend_many`."""
        return [cast(Ranking, self.rerank(*pair)) for pair in zip(queries, rankings, strict=True)]
