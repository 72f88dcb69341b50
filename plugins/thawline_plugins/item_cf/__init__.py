"""Items that followed the user's own in other people's histories."""

from functools import lru_cache
from typing import Literal

import numpy as np
from pydantic import Field

from thawline.plugin import (
    DAY,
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
    first_choices,
    is_first_choice,
    user_tag,
)
from thawline_plugins.item_cf import cosine
from thawline_plugins.item_cf.building import Histories, build
from thawline_plugins.item_cf.graph import Graph, Hyperparameters, Rows, learn_each, new_pending
from thawline_plugins.item_cf.scoring import PLAUSIBLE, gather, look_up, new_scratch
from thawline_plugins.item_cf.tuning import tune
from thawline_plugins.shared import SEVERAL_USERS

_TUNING_SHARE = 0.7
_REPEAT_SAMPLE = 1_000_000
_ALIKE = 0.4
_FAST_HALF_LIFE = 3 * DAY
"""Where pairs fade faster, as in news, items go together merely by being out at the same time."""
_CACHED_PAIRS = 1 << 15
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
    general_reason: str = Field(
        "Chosen by people with similar interests",
        description="The reason where no one item accounts for the choice, or it may not be named.",
    )
    repeat_reason: str = Field(
        "You chose this before", description="The reason for one of the user's own items."
    )


class ItemCF(Strategy):
    """What others chose after the user's latest items."""

    options: ItemCFOptions
    inline = True
    state_version = 1

    def setup(self) -> None:
        hours = self.options.half_life_hours
        self._params = Hyperparameters(half_life=hours * HOUR) if hours else Hyperparameters()
        self._graph = Graph.empty(np.zeros(0), self._params)
        self._pending, self._repeat_odds = new_pending(), 0.1
        self._alike = lru_cache(_CACHED_PAIRS)(self._content_alike)
        self._make_room(1)

    def fit(self, data: TrainingData) -> State:
        liked = data.events.liked
        if self.options.similarity == "ordered":
            start = _params_of(data.previous) if data.previous else self._params
            fixed = {"half_life"} if self.options.half_life_hours else set()
            settled = data.overdue or (data.catching_up and data.previous)
            params = start if settled else tune(liked, start, fixed, _TUNING_SHARE * data.seconds)
            graph = build(Histories.of(liked), params)
        else:
            compare = {"cosine": cosine.cosine, "adjusted_cosine": cosine.adjusted_cosine}
            params, graph = cosine.PLAIN, compare[self.options.similarity](data.events)
        # With room for new items, or every worker would need a copy of its own at once.
        graph = graph.grown(len(self.catalogue) * 17 // 16, params)
        rows = {name: getattr(graph, name) for name in Rows._fields}
        return {**rows, **self._state(graph, params, _repeat_odds(liked))}

    def load(self, state: State) -> None:
        self._params, self._repeat_odds = _params_of(state), state["repeat_odds"]
        rows = (
            Rows(*(state[name] for name in Rows._fields)) if "starts" in state else Rows.allocate()
        )
        self._graph = Graph.empty(np.zeros(0), self._params).over(rows).resumed(state)
        self._pending.load(state, "pending_")
        self._make_room(len(self.catalogue))

    def snapshot(self) -> State:
        return self._state(self._graph, self._params, self._repeat_odds)

    def update(self, changes: Changes) -> None:
        if self.options.similarity != "ordered":
            return
        self._cover_catalogue()
        items, times, choices = [], [], list[float]()
        for event in changes.events:
            history = event.history
            if event.weight > 0 and is_first_choice(history, event.item):
                items.append(history.items)
                times.append(history.times)
                user = user_tag(event.user_id)
                choices += len(items[-1]), user, event.item, event.time, event.weight
        if choices:
            columns = np.concatenate(items), np.concatenate(times), np.array(choices, np.float64)
            learn_each(self._graph, self._pending, self._params, *columns)

    def recommend(self, query: Query) -> Ranking:
        if not len(query.history.items):
            return Ranking.empty()
        items, scores, sources, links = self._gathered(query)
        ranking = query.top(items[: len(links)], scores[: len(links)])
        if len(ranking) < query.limit and len(links) < len(items):
            ranking = query.top(items, scores)
        else:
            items = items[: len(links)]
        ranking.reason = self._reasons(query, items, sources, links)
        return ranking

    def score(self, query: Query, items: Ints) -> Floats:
        found, scores, _, _ = self._gathered(query)
        return look_up(found, scores, items, self._scratch)

    def _gathered(self, query: Query) -> tuple[Ints, Floats, Ints, Ints]:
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
                self._params,
                self._scratch,
                *signs,
                self._repeat_odds,
                SEVERAL_USERS if query.similar else 0,
                query.limit + _SPARE,
            )
        gathered: tuple[Ints, Floats, Ints, Ints] = query.memo[self.name]
        return gathered

    def _reasons(self, query: Query, items: Ints, sources: Ints, links: Ints) -> Label:
        listed: list[int] = []
        worded: dict[int, str] = {}
        repeat, general = self.options.repeat_reason, self.options.general_reason
        is_fast = self._params.half_life < _FAST_HALF_LIFE

        def reason(item: int) -> str:
            if not listed:
                listed.extend(items.tolist())
            at = listed.index(item)
            if at >= len(links):
                return repeat if item in query.history.items else general
            source, link = sources.item(at), links.item(at)
            if not link or ((link == PLAUSIBLE or is_fast) and not self._alike(source, item)):
                return repeat if source == item else general
            if source not in worded:
                worded[source] = self._naming(source, query)
            return worded[source]

        return reason

    def _content_alike(self, first: int, second: int) -> bool:
        vectors = self.catalogue.vectors(np.array([first, second]))
        return bool(vectors[0] @ vectors[1] >= _ALIKE)

    def _naming(self, source: int, query: Query) -> str:
        options, own = self.options, self.catalogue[source]
        if own.deleted or own.hidden or (own.publish_time or 0) > query.now:
            return options.general_reason
        wording = options.similar_reason if query.similar else options.reason
        return wording.replace("{title}", own.title or own.item_id)

    def _cover_catalogue(self) -> None:
        # Kernels do not check their indices.
        if len(self.catalogue) > len(self._scratch):
            self._make_room(len(self.catalogue) * 5 // 4)

    def _make_room(self, items: int) -> None:
        self._graph = self._graph.grown(items, self._params)
        self._scratch = new_scratch(len(self._graph.item_stats))

    def _state(self, graph: Graph, params: Hyperparameters, repeat_odds: float) -> State:
        learnt = {**graph.snapshot(), **self._pending.snapshot("pending_")}
        return {**learnt, "params": np.array(params), "repeat_odds": repeat_odds}


def _params_of(state: State) -> Hyperparameters:
    return Hyperparameters(*state["params"].tolist())


def _repeat_odds(liked: Events) -> float:
    first = first_choices(liked.take(slice(-_REPEAT_SAMPLE, None)))
    return float((~first).sum() / (first.sum() + 1))
