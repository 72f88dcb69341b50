"""A placement is one spot in a product where recommendations show."""

from itertools import pairwise

from pydantic import Field, field_validator

from thawline.config.base import Duration, Settings
from thawline.config.rules import Rule


class Route(Settings):
    name: str
    use: str
    """The strategy that answers."""
    below: int | None = Field(None, gt=0)
    """Takes users with fewer interactions than this. The last route takes the rest."""


class Placement(Settings):
    routes: tuple[Route, ...] = Field(min_length=1)
    """Tried in order; each has a `name`, the strategy to `use`, and a `below` unless last."""
    fallback: tuple[str, ...] = ()
    """Strategies that fill a list, in order, when the route's own fails or falls short."""
    rerank: tuple[str, ...] = ()
    """Rerankers, in order."""
    filter: str = ""
    """A standing filter, which a request's own filter narrows further."""
    rules: tuple[Rule, ...] = ()
    """What to [boost, bury or pin](rules.md)."""
    max_age: Duration | None = None
    """Leaves out items published longer ago than this."""
    repeats: bool = False
    """Allows items that the user has interacted with, unless they disliked them."""
    exclude_recent: bool = False
    """Leaves out the request's `recent_item_ids`, even with `repeats`."""
    candidates_only: bool = False
    """Only reorders `candidate_ids`: all come back if `count` is unset, whatever the history."""
    top_up: bool = True
    """Fills a list that the strategies leave short with any eligible items."""
    bare_items: bool | None = None
    """Allows items that are known only from events. Unset, only if the catalogue is partial."""
    one_per: tuple[str, ...] = ("title",)
    """A feed has one item for each value of these: `title`, first `category` or an attribute."""
    fatigue: float = Field(1.0, ge=0, le=100)
    """Each recent showing multiplies an ignored item's rank by 1 plus this; 0 turns it off."""
    public_fields: tuple[str, ...] = ()
    """Item fields that a [token](browsers.md) may ask for and filter by. `title` adds reasons."""

    @field_validator("routes")
    @classmethod
    def _cover_everyone_once(cls, routes: tuple[Route, ...]) -> tuple[Route, ...]:
        bounds = [route.below or 0 for route in routes[:-1]]
        if routes[-1].below is not None or any(a >= b for a, b in pairwise([0, *bounds])):
            raise ValueError("every route but the last needs a `below`, each above the one before")
        if len({route.name for route in routes}) < len(routes):
            raise ValueError("two routes have the same name")
        return routes

    @property
    def filters(self) -> dict[str, str]:
        """Its own filter and its rules', each by the key that it stands under."""
        return {"": self.filter} | {f".rules.{n}": rule.filter for n, rule in enumerate(self.rules)}

    @property
    def strategies(self) -> tuple[str, ...]:
        return (*(route.use for route in self.routes), *self.fallback)

    @property
    def eligibility(self) -> tuple[object, ...]:
        """Equal for placements that allow the same items."""
        by_item = self.filter, self.max_age, self.bare_items, self.one_per, self.top_up
        return *by_item, self.repeats, self.exclude_recent, self.candidates_only

    def route(self, interactions: int) -> Route:
        for route in self.routes:
            if route.below is None or interactions < route.below:
                break
        return route
