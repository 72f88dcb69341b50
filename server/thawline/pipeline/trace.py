"""What happened to a request that asked for an explanation."""

from dataclasses import dataclass, field
from typing import NamedTuple

from thawline.plugin import Catalogue, Ranking


class SourceTrace(NamedTuple):
    name: str
    seconds: float
    """Its own time, without that of its sources."""
    item_ids: list[str]
    scores: list[float]


class StageTrace(NamedTuple):
    name: str
    item_ids: list[str]
    dropped: list[str]
    """What was there before this stage and is now gone, or no longer among those to be shown."""


class RuleTrace(NamedTuple):
    name: str
    action: str
    item_ids: list[str]


@dataclass(slots=True)
class Trace:
    catalogue: Catalogue
    count: int
    model: str
    sources: list[SourceTrace] = field(default_factory=list)
    stages: list[StageTrace] = field(default_factory=list)
    rules: list[RuleTrace] = field(default_factory=list)
    why_not: dict[str, str] = field(default_factory=dict)

    def source(self, name: str, seconds: float, ranking: Ranking) -> None:
        self.sources.append(SourceTrace(name, seconds, self._ids(ranking), ranking.scores.tolist()))

    def stage(self, name: str, ranking: Ranking) -> None:
        after = self._ids(ranking)
        before = self.stages[-1].item_ids if self.stages else []
        shown = set(after[: self.count])
        dropped = [item_id for item_id in before[: self.count] if item_id not in shown]
        self.stages.append(StageTrace(name, after, dropped))

    def fate(self, item_id: str) -> str:
        """Why an eligible item is or is not in the list."""
        rules = [f"{rule.name} ({rule.action})" for rule in self.rules if item_id in rule.item_ids]
        return "; under the rule ".join([self._course(item_id), *rules])

    def _course(self, item_id: str) -> str:
        shown = self.stages[-1].item_ids
        if item_id in shown:
            return f"it is in the list, at place {shown.index(item_id) + 1}"
        for stage in reversed(self.stages):
            if item_id in stage.dropped:
                return f"it was among the first {self.count} until the stage {stage.name!r}"
        for source in reversed(self.sources):
            if item_id in source.item_ids:
                place = source.item_ids.index(item_id) + 1
                return f"{source.name} ranked it at place {place}, which was not enough"
        names = [source.name for source in self.sources]
        if len(names) == 1:
            return f"{names[0]} did not propose it"
        return f"none of {', '.join(names)} proposed it"

    def _ids(self, ranking: Ranking) -> list[str]:
        return [self.catalogue[item].item_id for item in ranking.items.tolist()]
