"""Items that followed the user's own in other people's histories."""

from typing import Literal

import numpy as np
from pydantic import Field

from thawline.plugin import (
    HOUR,
    Changes,
    Events,
    Floats,
    Ints,
    Label,
    Options,
    Query,
    Ranking,
    State,
    Strategy,
    TrainingData,
)
from thawline_plugins.item_cf import cosine
from thawline_plugins.item_cf.building import Histories, build
from thawline_plugins.item_cf.graph import Graph, Rows, Shape, learn
from thawline_plugins.item_cf.scoring import gather, look_up, new_scratch
from thawline_plugins.item_cf.tuning import tune
from thawline_plugins.shared.repeats import first_choices

_TUNING_SHARE = 0.7
_REPEAT_SAMPLE = 1_000_000
_SPARE = 8
"""Leaders beyond the limit, so that a few ineligible ones cost no second pass."""


class ItemCFOptions(Options):
    similarity: Literal["ordered", "cosine", "adjusted_cosine"] = Field(
        "ordered",
        description="`ordered` knows order and recency, and learns live. The others change only "
        "with training, and `adjusted_cosine` needs ratings.",
    )
    half_life_hours: float | None = Field(
        None, ge=0.01, description="How fast pairs fade. Unset, it is learnt from the log."
    )
    reason: str = Field(
        "Because you chose {title}", description="The reason; `{title}` is the user's own item."
    )
    similar_reason: str = Field("Goes with {title}", description="The reason in `SimilarItems`.")
    repeat_reason: str = Field(
        "You chose this before", description="The reason for one of the user's own items."
    )


class ItemCF(Strategy):
    """What others chose after the user's latest items."""

    options: ItemCFOptions
    inline = True

    def setup(self) -> None:
        hours = self.options.half_life_hours
        self._shape = Shape(half_life=hours * HOUR) if hours else Shape()
        self._graph = Graph.of(Rows.empty(), np.zeros(0), 0, self._shape)
        self._repeat_odds = 0.1
        self._make_room(1)
        self._warm_up()

    def fit(self, data: TrainingData) -> State:
        liked = data.events.liked
        if self.options.similarity == "ordered":
            start = _shape_of(data.previous) if data.previous else self._shape
            fixed = {"half_life"} if self.options.half_life_hours else set()
            settled = data.catching_up and data.previous
            shape = start if settled else tune(liked, start, fixed, _TUNING_SHARE * data.seconds)
            graph = build(Histories.of(liked), liked.times, shape)
        else:
            compare = {"cosine": cosine.cosine, "adjusted_cosine": cosine.adjusted_cosine}
            shape, graph = cosine.PLAIN, compare[self.options.similarity](data.events)
        rows = {name: getattr(graph, name) for name in Rows._fields}
        return {**rows, **self._state(graph, shape, _repeat_odds(liked))}

    def load(self, state: State) -> None:
        self._shape, self._repeat_odds = _shape_of(state), state["repeat_odds"]
        rows = Rows(*(state[name] for name in Rows._fields)) if "starts" in state else Rows.empty()
        self._graph = Graph.of(rows, np.zeros(0), 0, self._shape).resumed(state)
        self._make_room(len(self.catalogue))

    def snapshot(self) -> State:
        return self._state(self._graph, self._shape, self._repeat_odds)

    def update(self, changes: Changes) -> None:
        if self.options.similarity != "ordered":
            return
        self._cover_catalogue()
        for event in changes.events:
            if event.weight > 0:
                earlier = event.history.items, event.history.times
                learn(self._graph, self._shape, *earlier, event.item, event.time, event.weight)

    def recommend(self, query: Query) -> Ranking:
        if not len(query.history.items):
            return Ranking.empty()
        items, scores, sources, leading = self._gathered(query)
        ranking = query.top(items[:leading], scores[:leading])
        if len(ranking) < query.limit and leading < len(items):
            ranking, leading = query.top(items, scores), len(items)
        wording = self.options.similar_reason if query.similar else self.options.reason
        ranking.reason = self._reasons(wording, items, sources, leading)
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        found, scores, _, _ = self._gathered(query)
        return look_up(found, scores, items, self._scratch)

    def _gathered(self, query: Query) -> tuple[Ints, Floats, Ints, int]:
        if self.name not in query.memo:
            self._cover_catalogue()
            history = query.history
            signs = (
                history.items,
                history.weights,
                history.times.item(-1) if len(history.times) else 0,
            )
            query.memo[self.name] = gather(
                self._graph,
                self._shape,
                self._scratch,
                *signs,
                self._repeat_odds,
                query.limit + _SPARE,
            )
        gathered: tuple[Ints, Floats, Ints, int] = query.memo[self.name]
        return gathered

    def _reasons(self, wording: str, items: Ints, sources: Ints, leading: int) -> Label:
        listed: list[int] = []
        worded: dict[int, str] = {}

        def reason(item: int) -> str:
            if not listed:
                listed.extend(items[:leading].tolist())
            source = sources.item(listed.index(item))
            if source == item:
                return self.options.repeat_reason
            if source not in worded:
                own = self.catalogue[source]
                worded[source] = wording.replace("{title}", own.title or own.item_id)
            return worded[source]

        return reason

    def _cover_catalogue(self) -> None:
        # Kernels do not check their indices.
        if len(self.catalogue) > len(self._scratch):
            self._make_room(len(self.catalogue) * 5 // 4)

    def _make_room(self, items: int) -> None:
        self._graph = self._graph.holding(items, self._shape)
        self._scratch = new_scratch(len(self._graph.tallies))

    def _warm_up(self) -> None:
        """Have Numba load the kernels now, not during the first request."""
        graph = Graph.of(Rows.empty(), np.zeros(1), 0, self._shape)
        items, scores = np.zeros(0, np.int64), np.zeros(0)
        learn(graph, self._shape, items, items, 0, 0, 1.0)
        gather(graph, self._shape, self._scratch, items, scores, 0, 0.0, 1)
        look_up(items, scores, items, self._scratch)

    @staticmethod
    def _state(graph: Graph, shape: Shape, repeat_odds: float) -> State:
        return {**graph.snapshot(), "shape": np.array(shape), "repeat_odds": repeat_odds}


def _shape_of(state: State) -> Shape:
    return Shape(*state["shape"].tolist())


def _repeat_odds(liked: Events) -> float:
    first = first_choices(liked.take(slice(-_REPEAT_SAMPLE, None)))
    return float((~first).sum() / (first.sum() + 1))
