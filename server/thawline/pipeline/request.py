"""What goes into the pipeline, and what comes out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from thawline.config import Config, Rule
from thawline.domain import limits
from thawline.domain.errors import InvalidInput
from thawline.domain.log import Item, Participation
from thawline.domain.validation import (
    check_attributes,
    check_count,
    check_size,
    check_text,
    check_texts,
)
from thawline.pipeline.trace import Trace
from thawline.plugin import Ints

DEFAULT_COUNT = 10


def default_count(config: Config, placement: str, candidates: int) -> int:
    """A placement that only reorders gives back all that it is given."""
    found = config.placements.get(placement)
    if candidates and found and found.candidates_only:
        return min(candidates, limits.COUNT)
    return DEFAULT_COUNT


@dataclass(slots=True)
class Request:
    """The fields mean what they do in `RecommendRequest`."""

    user_id: str = ""
    count: int = DEFAULT_COUNT
    placement: str = "default"
    filter: str = ""
    exclude_item_ids: Sequence[str] = ()
    candidate_ids: Sequence[str] = ()
    recent_item_ids: Sequence[str] = ()
    interests: Sequence[str] = ()
    context: Mapping[str, str] = field(default_factory=dict)
    page_token: str = ""
    explain: bool = False
    why_not: Sequence[str] = ()
    diversity: float | None = None
    variant: str = ""
    fields: Sequence[str] = ()
    dry_run: bool = False
    rules: Sequence[Rule] = ()
    recent_item: int = 0
    recent_item_type: str = ""
    top_category: int = 0
    similar_to: str = ""
    """An item that stands in for the user's history."""
    prefetch: bool = False
    taken: Ints | None = None
    """The items of the earlier lists in a `distinct` batch."""
    recent_are_new: bool = False
    """Each of `recent_item_ids` is a further click, even on an item that the user has seen."""
    seed: int | None = None
    """Fixes the random draws, so that asking again gives the same list."""

    @property
    def cost(self) -> float:
        """Roughly how many plain requests take as long, which bounds the time of a batch."""
        listed = len(self.candidate_ids) + len(self.recent_item_ids) + len(self.exclude_item_ids)
        filtered = bool(self.filter or self.top_category) + len(self.rules)
        extras = len(self.why_not) + len(self.interests) + 4 * (filtered + self.explain)
        size = max(self.count / DEFAULT_COUNT, 1) * (1 + len(self.fields) / 50)
        return size + listed / 200 + len(self.filter) / 80 + extras

    def check(self) -> None:
        check_count(self.count)
        check_text("user_id", self.user_id, limits.ID_LENGTH)
        if self.filter:
            check_text("filter", self.filter, limits.FILTER_LENGTH)
        for name in ("exclude_item_ids", "candidate_ids", "recent_item_ids"):
            if item_ids := getattr(self, name):
                check_size(name, item_ids, limits.ITEM_LIST)
                check_text(name, max(item_ids, key=len), limits.ID_LENGTH)
                check_text(name, "".join(item_ids), limits.ID_LENGTH * limits.ITEM_LIST)
        if self.interests:
            check_texts("interests", self.interests)
        if self.context:
            check_attributes("context", self.context)
        if self.why_not:
            check_texts("why_not", self.why_not, limits.ID_LENGTH)
        if self.fields:
            check_texts("fields", self.fields, limits.ID_LENGTH)
        if self.rules:
            check_size("rules", self.rules, limits.RULES)
            filters = "".join(rule.filter for rule in self.rules)
            check_text("the text of the rules' filters", filters, limits.FILTER_LENGTH)
        if self.recent_item or self.top_category or self.recent_item_type:
            self._check_row()
        if self.diversity is not None and not 0 <= self.diversity <= 1:
            raise InvalidInput("diversity must be from 0 to 1")

    def _check_row(self) -> None:
        if min(self.recent_item, self.top_category) < 0:
            raise InvalidInput("recent_item and top_category count from 1")
        if sum(map(bool, (self.similar_to, self.recent_item, self.top_category))) > 1:
            raise InvalidInput("a row takes only one of item_id, recent_item and top_category")
        if self.recent_item_type and not self.recent_item:
            raise InvalidInput("recent_item_type needs recent_item")
        check_text("recent_item_type", self.recent_item_type, limits.ID_LENGTH)


@dataclass(slots=True)
class Answer:
    request_id: str
    items: Ints
    item_ids: list[str]
    scores: list[float]
    sources: list[str]
    reasons: list[str]
    route: str
    strategy: str
    interactions: int
    degraded: list[str]
    next_page_token: str
    trace: Trace | None
    fields: Sequence[dict[str, Any]] = ()
    """For each item, if the request named any."""
    warnings: Sequence[str] = ()
    """About the request. Unlike `degraded`, they say nothing against the list."""
    about: Item | None = None
    """The anchor that `recent_item` or `top_category` found."""
    experiment: str = ""
    variant: str = ""
    enrols: bool = False
    """Whether this list counts towards the experiment's results."""
    participations: tuple[Participation, ...] = ()
    teams: str = ""
