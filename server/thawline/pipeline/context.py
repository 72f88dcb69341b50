"""One request on its way through the pipeline."""

import copy
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from thawline.config import Placement
from thawline.domain.tracing import REQUEST_ID
from thawline.pipeline import filtering, paging, rows, session
from thawline.pipeline.eligibility import Eligibility
from thawline.pipeline.engine import Engine
from thawline.pipeline.plugin_runner import PluginRunner
from thawline.pipeline.request import Request
from thawline.pipeline.reranker_log import RerankerLog
from thawline.pipeline.rules import Rules
from thawline.pipeline.trace import Trace
from thawline.plugin import Ints, Query, Ranking
from thawline.plugin.arrays import NO_ITEMS
from thawline.plugin.history import NO_HISTORY
from thawline.state import User
from thawline.state.filters import Filter, Values

SHORTLIST = 40
"""How many more items than it will show a request has ranked."""

_DEEPER_SHORTLISTS = 200, 1_000
"""The same for each further attempt, where rerankers leave too few."""


class RequestContext:
    teams: dict[int, str]
    """Once it is interleaved with its `rival`, whose each item is."""

    def __init__(
        self,
        engine: Engine,
        request: Request,
        user: User,
        now: int,
        deadline: float = math.inf,
        request_id: str = "",
        placement: Placement | None = None,
    ) -> None:
        """A given `placement` stands in for the request's own, outside any experiment."""
        self.engine, self.now = engine, now
        self.deadline, self.request_id = deadline, request_id
        self._recent = NO_ITEMS
        if request.recent_item_ids:
            self._recent = session.recent_items(request, engine.catalogue)
            clicked = session.new_clicks(request, engine.catalogue, self._recent, user.history, now)
            user = user._replace(history=session.with_clicks(user.history, clicked, now))
        self.anchor = None
        if request.similar_to or request.recent_item or request.top_category:
            self.anchor = rows.anchor(engine, request, user.history, self._recent)
            if self.anchor and request.recent_item:
                request = replace(request, similar_to=self.anchor.item_id)
        self.request, self.user = request, user
        self.assignment = self.rival = None
        if placement is None:
            placement = engine.placement(request.placement)
            if assignment := engine.assigner.assign(request, user, now):
                self.assignment, placement = assignment, assignment.placement
                self.rival = assignment.rival
        self.placement = placement
        self.count = request.count

        self._history = user.history
        self.feed = paging.decode(request.page_token) if request.page_token else NO_ITEMS
        """The items of its earlier pages."""
        self._shown = self.feed
        if self.anchor and request.similar_to:
            self._history = NO_HISTORY.add((self.anchor.number, now, 1.0, math.nan, True))
            self._shown = np.append(self._shown, self.anchor.number)
        self.route = placement.route(self._history.count)
        self.filter, is_empty_row = None, request.recent_item and not self.anchor
        if placement.filter or request.filter or request.top_category or is_empty_row:
            self.filter = filtering.bind(engine, placement, request, self._values())
        self.rules = self._bind_rules() if placement.rules or request.rules else None
        self.reset()

    @property
    def filters(self) -> list[Filter]:
        """Its own and its rules'."""
        of_rules = [each.filter for each in self.rules.active] if self.rules else []
        return [self.filter, *of_rules] if self.filter else of_rules

    def _bind_rules(self) -> Rules:
        return Rules(self.engine, self.placement, self.request, self._values(), len(self.feed))

    def _values(self) -> Values:
        user = self.user
        return Values(user.profile, self.request.context, self.anchor, user.history, self.now)

    def reset(self) -> None:
        """Forget all that the stages have done."""
        request, engine = self.request, self.engine
        self.wanted = self.count
        """The length below which the fallbacks are asked."""
        self.ranking = Ranking.empty()
        """The list as the latest stage left it."""
        self.reranked = RerankerLog()
        self.degraded: list[str] = []
        self.has_more = False
        self.seconds = 0.0
        """Its share of the time that its group took."""
        explain = request.explain or request.why_not
        self.trace = Trace(engine.catalogue, request.count, engine.model) if explain else None
        self._deeper: tuple[int, ...] = _DEEPER_SHORTLISTS
        self.limit = 0

    def begin(self) -> Self:
        """Work out what is eligible, and what plugins are asked."""
        if not self.limit:
            self._set_up(SHORTLIST)
            if self.filter:
                self.degraded += filtering.problems(self.engine, self.filter)
        return self

    def _set_up(self, shortlist: int) -> None:
        engine, request, user, history = self.engine, self.request, self.user, self._history
        self.limit, degraded = self.count + shortlist, self.degraded
        self.rankings: dict[str, Ranking] = {}
        """Each strategy's answer, so that none is asked twice."""
        self.queries: dict[str, Query] = {}
        """For each strategy that answered, what it was asked."""
        interests = (*request.interests, *user.interests)
        self.eligibility = Eligibility(
            engine,
            self.placement,
            request,
            self.filter,
            user.history,
            self._shown,
            self.reranked.removed,
            self.now,
            interests,
        )
        settings = engine.config.interests
        since_shift = settings.follow_shifts and engine.interests.since_shift(history)
        self.query = Query(
            request_id=self.request_id,
            user_id=user.user_id,
            placement=request.placement,
            history=history.discounted(since_shift, settings.discount) if since_shift else history,
            profile=dict(user.profile) if user.profile else user.profile,  # the cache keeps its own
            interests=interests,
            context=request.context,
            count=self.count,
            limit=self.limit,
            now=self.now,
            clock=engine.state.clock or self.now,
            deadline=self.deadline,
            rng=engine.rng if request.seed is None else np.random.default_rng(request.seed),
            candidates=self.eligibility.candidates,
            diversity=request.diversity,
            prefetch=request.prefetch,
            dry_run=request.dry_run,
            recent_items=self._recent,
            listed_items=self.eligibility.listed,
            similar=bool(request.similar_to),
            memo={},
            degrade=lambda cause: degraded.append(str(cause)),
            _eligibility=self.eligibility,
            on_streak=engine.interests.is_on_streak(
                history, min(self.now, engine.state.clock or self.now)
            ),
            _taste=partial(engine.interests.taste, history),
        )

    @property
    def is_inline(self) -> bool:
        """It never has to wait for a plugin."""
        if self.rival and not self.engine.is_inline(
            self.rival, self.rival.route(self._history.count).use
        ):
            return False
        return self.engine.is_inline(self.placement, self.route.use)

    def under(self, placement: Placement) -> "RequestContext":
        """This request on a placement with the same eligibility, sharing `rankings`."""
        other = object.__new__(RequestContext)
        other.__dict__ = self.__dict__.copy()  # a replay does this often, and `copy.copy` is slow
        other.placement, other.route = placement, placement.route(self._history.count)
        other.reranked = RerankerLog()
        other.rules = other._bind_rules() if placement.rules or self.request.rules else None
        return other

    def within(self, items: Ints) -> "RequestContext":
        """A side request for the best of some sorted items. It calls no LLM and reports nothing."""
        other = copy.copy(self)
        other.eligibility = eligibility = self.eligibility.within(items)
        other.rankings, other.queries, other.degraded, other.trace = {}, {}, [], None
        other.query = replace(
            self.query,
            candidates=eligibility.candidates,
            dry_run=True,
            memo={},
            degrade=other.degraded.append,
            _eligibility=eligibility,
        )
        return other

    def advance(self, stage: str, ranking: Ranking) -> None:
        self.ranking = ranking
        if self.trace:
            self.trace.stage(stage, ranking)

    def failed(self, plugin: PluginRunner, error: Exception) -> None:
        REQUEST_ID.set(self.request_id)
        self.degraded.append(plugin.failed(error))

    def skip(self, reranker: PluginRunner) -> None:
        """Go on without a reranker that gave no answer, unless it is known to enforce a rule."""
        if reranker.required or reranker.name in self.reranked.removed.values():
            self._deeper = ()
            self.advance(reranker.name, Ranking.empty())
        if reranker.required and not len(self.reranked.approved):
            self.degraded.append(f"{reranker.name} is required, so the list is empty")

    def needs_another_pass(self) -> bool:
        """Whether rerankers left too few, and it has been set up to try further items."""
        if len(self.ranking) < len(self.reranked.approved):
            self.advance("the earlier pass", self.reranked.approved)
        is_short = len(self.ranking) < self.count
        return is_short and self.reranked.start_over(self.ranking) and self.deepen()

    def deepen(self) -> bool:
        """Start again with a longer shortlist, if the list is short and that could help."""
        if len(self.ranking) >= self.count or not self._deeper or time.monotonic() > self.deadline:
            return False
        self._set_up(self._deeper[0])
        self._deeper, self.wanted = self._deeper[1:], self.limit
        return len(self.eligibility.any_besides(self.ranking.items, 1)) > 0


Group = Sequence[RequestContext]
"""Requests with the same engine, placement and route."""
