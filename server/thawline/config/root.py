"""The whole config, and the rules that span its tables."""

from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, PrivateAttr, StringConstraints, model_validator

from thawline.config.base import Settings
from thawline.config.content import ContentSettings
from thawline.config.events import EventSettings
from thawline.config.experiments import Experiment
from thawline.config.interests import InterestSettings
from thawline.config.llm import LlmSettings
from thawline.config.overlaps import check_overlaps, check_shipping
from thawline.config.placements import Placement
from thawline.config.segment import SegmentSettings
from thawline.config.server import ServerSettings
from thawline.config.storage import StorageSettings
from thawline.config.tokens import TokenSettings
from thawline.config.training import TrainingSettings

# Names become folder names and metric labels.
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]


class PluginSpec(Settings):
    model_config = ConfigDict(extra="allow")

    plugin: str
    """An installed plugin's name, or `module:Class`."""
    sources: tuple[str, ...] = ()
    """Other strategies whose answers this one gets as a table."""
    timeout: float | None = Field(None, gt=0)
    """Seconds that a request waits for it; by default the plugin's own choice, usually 1."""
    required: bool = False
    """For a reranker that enforces a rule: if it fails, the list is empty."""

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}


class Config(Settings):
    storage: StorageSettings = Field(default_factory=StorageSettings)
    server: ServerSettings = ServerSettings()
    tokens: TokenSettings = TokenSettings()
    segment: SegmentSettings = SegmentSettings()
    events: EventSettings = EventSettings()
    content: ContentSettings = ContentSettings()
    interests: InterestSettings = InterestSettings()
    llm: LlmSettings | None = None
    training: TrainingSettings = TrainingSettings()
    strategies: dict[Name, PluginSpec]
    rerankers: dict[Name, PluginSpec]
    placements: dict[Name, Placement]
    experiments: dict[Name, Experiment] = Field(default_factory=dict)
    _before_shipping: dict[str, Placement] = PrivateAttr(default_factory=dict)

    @property
    def unshipped_experiments(self) -> dict[str, Experiment]:
        return {name: each for name, each in self.experiments.items() if not each.ship}

    def variants(self, name: str) -> dict[str, Placement]:
        """An experiment's placement as each variant has it. What is shipped skips the held out."""
        experiment = self.experiments[name]
        if experiment.kind != "holdout":
            return experiment.resolve(name, self.placements)
        held_out, others = experiment.variant_names
        as_written = experiment.resolve(name, self.placements | self._before_shipping)
        return {held_out: as_written[held_out], others: self.placements[experiment.placement]}

    def all_placements(self) -> Iterator[tuple[str, Placement]]:
        """Every placement that can serve, variants included, with its config key."""
        for name, placement in self.placements.items():
            yield f"placements.{name}", placement
        for name in self.unshipped_experiments:
            for variant, placement in self.variants(name).items():
                yield f"experiments.{name}.variants.{variant}", placement

    def with_sources(self, names: Iterable[str]) -> list[str]:
        """These strategies and all beneath them, each after its sources."""
        found: dict[str, None] = {}
        for name in names:
            found |= dict.fromkeys([*self.with_sources(self.strategies[name].sources), name])
        return list(found)

    def plugins_in_use(self) -> dict[str, PluginSpec]:
        """What a placement or an experiment reaches, each after its sources."""
        placements = [placement for _, placement in self.all_placements()]
        strategies = self.with_sources(name for each in placements for name in each.strategies)
        rerankers = {name: self.rerankers[name] for each in placements for name in each.rerank}
        return {name: self.strategies[name] for name in strategies} | rerankers

    @model_validator(mode="after")
    def _inherit_conversions(self) -> Self:
        for name, each in self.experiments.items():
            if "conversions" not in each.model_fields_set:
                inherited = {"conversions": self.events.conversions}
                self.experiments[name] = each.model_copy(update=inherited)
        return self

    @model_validator(mode="after")
    def _ship(self) -> Self:
        unshipped = dict(self.experiments)
        for name, experiment in self.experiments.items():
            if experiment.ship:
                check_shipping(name, unshipped.pop(name), unshipped)
                shipped, where = self.variants(name)[experiment.ship], experiment.placement
                self._before_shipping.setdefault(where, self.placements[where])
                self.placements[where] = shipped
        return self

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for name in self.strategies.keys() & self.rerankers.keys():
            raise ValueError(f"rerankers.{name}: a strategy has the same name")
        for name, spec in self.strategies.items():
            _require(f"strategies.{name}.sources", spec.sources, "strategies", self.strategies)
        for key, placement in self.all_placements():
            _require(key, placement.strategies, "strategies", self.strategies)
            _require(f"{key}.rerank", placement.rerank, "rerankers", self.rerankers)
        check_overlaps(self.unshipped_experiments, self.placements)
        try:
            TopologicalSorter({n: spec.sources for n, spec in self.strategies.items()}).prepare()
        except CycleError as error:
            loop = error.args[1]
            raise ValueError(f"strategies.{loop[0]}.sources: a loop, {' <- '.join(loop)}") from None
        return self


def _require(key: str, names: Iterable[str], table: str, known: Iterable[str]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: [{table}] has no {name!r}, only {', '.join(known)}")
