"""What a variant changes in a placement, and for which users that makes a difference."""

import json
from collections.abc import Collection

from pydantic import Field, ValidationError

from thawline.config.base import Settings, refusal
from thawline.config.placements import Placement

RANKING_KEYS = {"routes", "fallback", "rerank"}
"""Of a placement. The others say which items may be shown at all, and how often."""


class Variant(Settings):
    name: str = Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")
    weight: float = Field(50, gt=0, le=1e6)
    """Its share of the experiment's users, relative to the other weights."""
    placement: str | None = None
    """Another placement that serves in place of the experiment's."""
    use: dict[str, str] = Field(default_factory=dict)
    """By route name, the strategy that answers."""
    below: dict[str, int] = Field(default_factory=dict)
    """By route name, the threshold."""
    fallback: tuple[str, ...] | None = None
    """Replaces the placement's fallback."""
    rerank: tuple[str, ...] | None = None
    """Replaces the placement's rerankers."""

    @property
    def changes(self) -> list[str]:
        """As the config has them, such as `use.cold = "popular"`."""
        stated = self.model_dump(include={"placement", "fallback", "rerank"}, exclude_none=True)
        for field, by_route in ("use", self.use), ("below", self.below):
            stated |= {f"{field}.{route}": value for route, value in by_route.items()}
        return [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in stated.items()]

    @property
    def redirect(self) -> str | None:
        """The placement that it stands for unchanged, experiments included."""
        return self.placement if len(self.changes) == 1 else None

    def applied_to(self, base: Placement, key: str) -> Placement:
        routes = {route.name: dict(route) for route in base.routes}
        for field, changes in ("use", self.use), ("below", self.below):
            for route, value in changes.items():
                if route not in routes:
                    raise ValueError(f"{key}.{field}: no route {route!r}, only {', '.join(routes)}")
                routes[route][field] = value
        try:
            checked = Placement.model_validate({"routes": list(routes.values())})
        except ValidationError as error:
            raise ValueError(str(refusal(error, key, "below"))) from None
        lists = self.model_dump(include={"fallback", "rerank"}, exclude_none=True)
        return base.model_copy(update={"routes": checked.routes, **lists})


def thresholds(placements: Collection[Placement]) -> list[int]:
    return sorted({route.below for each in placements for route in each.routes if route.below})


def differ(placements: Collection[Placement], interactions: int) -> bool:
    first, *others = (dict(each, routes=each.route(interactions).use) for each in placements)
    return any(other != first for other in others)


def enrols(variants: Collection[Placement], interactions: int) -> bool:
    """Variants that never differ are an A/A test, which enrols everyone."""
    return differ(variants, interactions) or not any(
        differ(variants, each) for each in (0, *thresholds(variants))
    )


def affects(variants: Collection[Placement], base: Placement, interactions: int) -> bool:
    """Whether an experiment needs such a user's list to itself."""
    return enrols(variants, interactions) or differ([base, *variants], interactions)
