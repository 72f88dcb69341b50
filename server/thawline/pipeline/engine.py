"""One config and one model, following the log and answering requests."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.clock import SECOND
from thawline.domain.errors import InvalidInput, NotFound, quoted
from thawline.domain.log import Entries, Item
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part
from thawline.domain.records import EMPTY
from thawline.pipeline import paging, registry, stages
from thawline.pipeline.assignment import Assigner
from thawline.pipeline.eligibility import Eligibility
from thawline.pipeline.fatigue import Ignored
from thawline.pipeline.host import LocalHost
from thawline.pipeline.lockstep import give_way
from thawline.pipeline.node import Node
from thawline.pipeline.request import Answer, Request
from thawline.pipeline.run import Run
from thawline.pipeline.trace import Trace
from thawline.plugin import Changes, History, Host, Query, Taste
from thawline.plugin.arrays import NO_ITEMS
from thawline.plugin.history import NO_HISTORY
from thawline.state import Catalogue, State, User
from thawline.state.interests import Interests

SHORTLIST = 40
"""How many more items than it will show a request has ranked."""


class Engine:
    def __init__(
        self,
        config: Config,
        items: Sequence[Item],
        parts: Mapping[str, Part],
        *,
        snapshots: Mapping[str, Part] = EMPTY,
        model: str = "",
        start: int = 0,
        host: Callable[[str], Host] = LocalHost,
        cache_bytes: float = math.inf,
        seed: int | None = 0,
    ) -> None:
        """A plugin with no model, or no way to take a snapshot, learns from after `start`."""
        self.config = config
        self.model = model
        self.rng = np.random.default_rng(seed)
        self.ignored = Ignored()
        content = parts.get(CONTENT_PART)
        fits = content and content.digest == registry.digest(config.content)
        self.catalogue = Catalogue(
            items, config.content, content.state if content and fits else None
        )
        tastes = parts.get(INTERESTS_PART)
        self.interests = Interests(
            config.interests, self.catalogue, tastes.state if tastes else None
        )
        self.nodes = {
            name: self._node(name, parts.get(name), snapshots.get(name), start, host(name))
            for name in config.plugins_in_use()
        }
        self.direct = all(node.direct for node in self.nodes.values())
        """No request ever waits for a plugin."""
        self._learners = [node for node in self.nodes.values() if node.learns and node.ready]
        self.state = State(self.catalogue, config.events, cache_bytes)
        readers = [node for node in self._learners if node.plugin.reads_events]
        self.state.position = min((node.position for node in readers), default=start)
        self.has_unsaved_erasure = False
        self.assigner = Assigner(config, self.is_trained)

    def is_trained(self, name: str) -> bool:
        node = self.nodes[name]
        trained = node.fitted or not node.plugin.defines("fit")
        return trained and all(self.is_trained(source) for source in node.sources)

    def beneath(self, name: str) -> list[Node]:
        """A strategy and all its sources."""
        return [self.nodes[each] for each in self.config.with_sources([name])]

    def apply(self, entries: Entries, users: Mapping[str, User]) -> None:
        changes = self.state.apply(entries, users)
        self.interests.update(changes.items)
        for node in self._learners:
            node.update(changes, entries.position)
        for user_id in entries.erased_users:
            self.ignored.forget(user_id)
            self.has_unsaved_erasure = True

    async def recommend(
        self, request: Request, user: User, now: int, deadline: float = math.inf
    ) -> Answer:
        placement = self.placement(request.placement)
        if request.recent_item_ids:
            user = user._replace(history=self.with_recent(user.history, request, now))
        assigned = self.assigner.assign(request, user, now)
        if assigned:
            placement = assigned.placement
        run = self.begin(request, placement, user, now, deadline)
        route = placement.route(run.query.history.count)
        # Items beside an item's page are not a feed, so they do not tire.
        ignored = b"" if request.similar_to else self.ignored.of(user, request.placement, now)
        page, more = await stages.compose(run, placement, route.use, ignored)
        await give_way()

        items, ids, feed = page.items.tolist(), self.catalogue.ids, page.items
        if request.page_token:
            feed = np.concatenate((paging.decode(request.page_token), feed))
        answer = Answer(
            page.items,
            [ids[item] for item in items],
            page.scores.tolist(),
            stages.texts(page.source, items, run),
            stages.texts(page.reason, items, run),
            route.name,
            route.use,
            user.history.count,
            run.degraded,
            paging.encode(feed) if more else "",
            run.trace,
        )
        if assigned:
            answer.experiment, answer.variant = assigned.experiment, assigned.variant
            answer.counts = assigned.counts
        if run.trace:
            for item_id in request.why_not:
                objection = run.rules.objection(self.catalogue.number(item_id), page.items)
                run.trace.why_not[item_id] = objection or run.trace.fate(item_id)
        return answer

    def begin(
        self,
        request: Request,
        placement: Placement,
        user: User,
        now: int,
        deadline: float = math.inf,
    ) -> Run:
        """Set a request up, so that its strategies can be asked."""
        history = user.history
        shown = paging.decode(request.page_token) if request.page_token else NO_ITEMS
        if request.similar_to:
            anchor = self.catalogue.number(request.similar_to)
            if anchor is None or self.catalogue[anchor].deleted:
                raise NotFound(f"item_id {quoted(request.similar_to)} is not in the catalogue")
            history = NO_HISTORY.add((anchor, now, 1.0, math.nan, True))
            shown = np.append(shown, anchor)
        rules = Eligibility(self.catalogue, placement, request, user.history, shown, now)
        degraded: list[str] = []
        settings = self.config.interests
        since_shift = settings.follow_shifts and self.interests.since_shift(history)
        query = Query(
            user.user_id,
            history.discounted(since_shift, settings.discount) if since_shift else history,
            user.profile,
            (*request.interests, *user.interests),
            request.context,
            request.count,
            request.count + SHORTLIST,
            now,
            self.state.clock or now,
            deadline,
            self.rng,
            rules.candidates,
            request.diversity,
            request.prefetch,
            bool(request.similar_to),
            {},
            degraded.append,
            rules,
            lambda: self.taste(history),
        )
        explain = request.explain or request.why_not
        trace = Trace(self.catalogue, request.count, self.model) if explain else None
        return Run(self.nodes, query, rules, degraded, trace)

    def placement(self, name: str) -> Placement:
        try:
            return self.config.placements[name]
        except KeyError:
            known = ", ".join(self.config.placements)
            raise InvalidInput(f"placement {quoted(name)} is not one of {known}") from None

    def taste(self, history: History) -> Taste:
        return self.interests.taste(history)

    def close(self) -> None:
        for node in self.nodes.values():
            node.close()

    def _node(
        self, name: str, fitted: Part | None, snapshot: Part | None, start: int, host: Host
    ) -> Node:
        spec = self.config.strategies.get(name) or self.config.rerankers[name]
        node = Node(registry.create(self.config, name, self.catalogue, host), spec, start)
        try:
            known = node.load(fitted, snapshot)
        except Exception as error:
            node.failed(error)
            node.close()
            return self._node(name, fitted if snapshot else None, None, start, host)
        if node.learns and node.ready and node.plugin.reads_events:
            items = [item.number for item in self.catalogue.items if item.position > known]
            node.update(Changes(items=items), node.position)
        return node

    def with_recent(self, history: History, request: Request, now: int) -> History:
        """The session's items that the log does not hold yet, as clicks just made."""
        items = self.catalogue.numbers(request.recent_item_ids)
        items = items[~np.isin(items, history.seen)]
        for age, item in enumerate(items.tolist(), 1 - len(items)):
            history = history.add((item, now + age * SECOND, 1.0, math.nan, True))
        return history
