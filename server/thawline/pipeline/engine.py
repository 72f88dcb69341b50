"""One config and one model, with all that they have learnt from the log."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.log import Entries, Item
from thawline.domain.model import CONTENT_PART, INTERESTS_PART, Part, State
from thawline.domain.records import EMPTY
from thawline.pipeline import registry
from thawline.pipeline.assignment import Assigner
from thawline.pipeline.dislikes import Dislikes
from thawline.pipeline.editions import Editions
from thawline.pipeline.fatigue import RecentlyShown
from thawline.pipeline.host import LocalHost
from thawline.pipeline.last_requests import LastRequests
from thawline.pipeline.plugin_runner import PluginRunner
from thawline.plugin import Changes, Host
from thawline.state import Catalogue, ServingState, User
from thawline.state.filters import Expression
from thawline.state.interests import Interests


class Engine:
    def __init__(
        self,
        config: Config,
        items: Iterable[Item],
        parts: Mapping[str, Part],
        *,
        snapshots: Mapping[str, Part] = EMPTY,
        catalogue: State | None = None,
        model: str = "",
        start: int = 0,
        host: Callable[[str], Host] = LocalHost,
        cache_bytes: float = math.inf,
        seed: int | None = 0,
    ) -> None:
        """A plugin with no model, or no way to take a snapshot, learns from after `start`.

        With a snapshot of the `catalogue`, `items` are those that have changed since.
        """
        self.config = config
        self.model = model
        self.rng = np.random.default_rng(seed)
        self.recently_shown = RecentlyShown()
        self.last_requests = LastRequests()
        content = parts.get(CONTENT_PART)
        fits = content and content.digest == registry.digest(config.content)
        self.catalogue = Catalogue(
            items, config.content, content.state if content and fits else None, catalogue
        )
        tastes = parts.get(INTERESTS_PART)
        self.interests = Interests(
            config.interests, self.catalogue, tastes.state if tastes else None
        )
        self.catalogue.set_audience_sizes(self.interests.audience_sizes)
        self.dislikes = Dislikes(self.catalogue, self.interests.topics, config.events.rating_scale)
        self.editions = Editions(self.catalogue)
        self.plugins = {
            name: self._start(name, parts.get(name), snapshots.get(name), start, host(name))
            for name in config.plugins_in_use()
        }
        self.prefetchers = {
            name for name, each in self.plugins.items() if getattr(each.plugin, "prefetches", False)
        }
        self.reading_wait: dict[str, float] = {}
        for name in self.prefetchers:
            self.reading_wait |= getattr(self.plugins[name].plugin, "reading_wait", {})
        self._learners = [each for each in self.plugins.values() if each.learns and each.ready]
        self.state = ServingState(self.catalogue, config.events, cache_bytes)
        readers = [each for each in self._learners if each.plugin.reads_events]
        self.state.position = min((each.position for each in readers), default=start)
        self.has_unsaved_erasure = False
        self.assigner = Assigner(config, self.is_trained)
        self._inline_routes: dict[object, bool] = {}
        self.asked_by = cache(lambda strategy: config.with_sources([strategy]))
        """A strategy and all its sources."""

    @property
    def problems(self) -> list[str]:
        problems = [each.problem for each in self.plugins.values() if each.problem]
        for key, placement in self.config.all_placements():
            for under, text in placement.filters.items():
                expression = self.catalogue.filters.parse(text)
                problems += self.filter_problems(expression, f"{key}{under}: the")
        return problems

    @property
    def is_backlogged(self) -> bool:
        """A plugin on its own thread has much left to learn, so it should be given no more yet."""
        return any(each.is_backlogged for each in self._learners)

    def is_trained(self, name: str) -> bool:
        runner = self.plugins[name]
        trained = runner.fitted or not runner.plugin.defines("fit")
        return trained and all(self.is_trained(source) for source in runner.sources)

    def is_inline(self, placement: Placement, strategy: str) -> bool:
        """Whether a request on this route never has to wait for a plugin."""
        key = strategy, placement.fallback, placement.rerank
        if key not in self._inline_routes:
            names = *self.config.with_sources([strategy, *placement.fallback]), *placement.rerank
            self._inline_routes[key] = all(self.plugins[name].inline for name in names)
        return self._inline_routes[key]

    def filter_problems(self, expression: Expression, whose: str) -> list[str]:
        """A misspelt name would empty a filter's lists, or let everything pass."""
        if not (expression.fields and len(self.catalogue)):
            return []
        problems = self.catalogue.filters.fields.problems(expression)
        return [f"{whose} filter has the {problem}" for problem in problems]

    def placement(self, name: str) -> Placement:
        try:
            return self.config.placements[name]
        except KeyError:
            known = ", ".join(self.config.placements)
            raise InvalidInput(f"placement {quoted(name)} is not one of {known}") from None

    def apply(self, entries: Entries, users: Mapping[str, User]) -> None:
        changes = self.state.apply(entries, users)
        self.interests.update(changes.items)
        if changes.items:
            self.editions.update(changes.items)
            self.dislikes.catalogue_changed()
        for runner in self._learners:
            runner.update(changes, entries.position)
        for user_id in entries.erased_users:
            self.recently_shown.forget(user_id)
            self.last_requests.forget(user_id)
            self.catalogue.content.readings.clear()  # the store knows which may stay
            self.has_unsaved_erasure = True

    def index(self, numbers: Sequence[int]) -> None:
        """Index items that were applied without their content, and announce them again."""
        if changed := self.catalogue.content.index(numbers):
            self.interests.update(changed)
            self.dislikes.catalogue_changed()
            for runner in self._learners:
                runner.update(Changes(items=changed), self.state.position)
            if not self.catalogue.content.pending:
                self.interests.topics.reset()  # clusters may have been found without these items

    def wait_for_learning(self) -> None:
        """Block until the plugins on threads have learnt all that was applied. Not for servers."""
        for runner in self._learners:
            runner.wait_for_learning()

    def close(self) -> None:
        for runner in self.plugins.values():
            runner.close()

    def _start(
        self, name: str, fitted: Part | None, snapshot: Part | None, start: int, host: Host
    ) -> PluginRunner:
        """If loading fails, it tries again without the snapshot, and then without the model."""
        spec = self.config.strategies.get(name) or self.config.rerankers[name]
        runner = PluginRunner(registry.create(self.config, name, self.catalogue, host), spec, start)
        try:
            known = runner.load(fitted, snapshot)
        except Exception as error:
            cause = runner.failed(error)
            runner.close()
            runner = self._start(name, fitted if snapshot else None, None, start, host)
            if fitted and not runner.fitted:
                runner.problem = f"{cause} while loading its model, and serves untrained"
            return runner
        if runner.learns and runner.ready and runner.plugin.reads_events:
            items = self.catalogue.items.changed_after(known).tolist()
            runner.update(Changes(items=items), runner.position)
        return runner
