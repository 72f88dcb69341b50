"""Which variant of an experiment a request gets."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from thawline.config import Config, Placement
from thawline.domain.errors import InvalidInput, quoted
from thawline.pipeline.request import Request
from thawline.state import User


class Assignment(NamedTuple):
    experiment: str
    variant: str
    placement: Placement
    """The placement as this variant has it."""
    enrols: bool
    """Whether the variants would answer this request differently, which enrols the user."""


class Assigner:
    def __init__(self, config: Config, is_trained: Callable[[str], bool]) -> None:
        self.untrained: dict[str, list[str]] = {}
        """For each experiment, the plugins that it waits for."""
        self._splits: dict[str, list[_Split]] = {}
        for name, experiment in sorted(config.experiments.items(), key=lambda each: each[1].period):
            split = _Split(name, config)
            self._splits.setdefault(experiment.placement, []).append(split)
            self.untrained[name] = [each for each in split.plugins if not is_trained(each)]

    def assign(self, request: Request, user: User, now: int) -> Assignment | None:
        if request.variant:
            return self._forced(request, now)
        for split in self._splits.get(request.placement, ()):
            if split.start <= now < split.end and user.unit and not self.untrained[split.name]:
                return split.assign(request, user)
        return None

    def _forced(self, request: Request, now: int) -> Assignment:
        """Works before the start too, so that a variant can be checked before anyone sees it."""
        splits = [split for split in self._splits.get(request.placement, ()) if now < split.end]
        for split in splits:
            if placement := split.placements.get(request.variant):
                return Assignment(split.name, request.variant, placement, enrols=False)
        known = ", ".join(name for split in splits for name in split.placements) or "none"
        raise InvalidInput(f"variant {quoted(request.variant)} is not on this placement ({known})")


def draws(experiment: str, unit: str) -> tuple[float, float]:
    """Two independent numbers in [0, 1): one for taking part, and one for the variant.

    With a single number, raising the traffic would move users between variants.
    """
    digest = blake2b(f"{experiment}\0{unit}".encode(), digest_size=8).digest()
    return int.from_bytes(digest[:4]) / 2**32, int.from_bytes(digest[4:]) / 2**32


def thresholds(placements: Collection[Placement]) -> list[int]:
    return sorted({route.below for each in placements for route in each.routes if route.below})


class _Split:
    def __init__(self, name: str, config: Config) -> None:
        experiment = config.experiments[name]
        self.name = name
        self.start, self.end = experiment.period
        self.placements = experiment.resolve(name, config.placements)
        variants = self.placements.values()
        self.plugins = sorted({n for each in variants for n in (*each.strategies, *each.rerank)})
        self._variants = list(self.placements.items())
        self._bounds = list(accumulate(experiment.shares))[:-1]
        self._traffic = experiment.traffic / 100
        self._target = experiment.target
        self._thresholds = thresholds(variants)
        differs = [_differ(variants, interactions) for interactions in (0, *self._thresholds)]
        # Variants that never differ are an A/A test, which enrols everyone.
        self._enrols = differs if any(differs) else [True] * len(differs)

    def assign(self, request: Request, user: User) -> Assignment | None:
        entry, choice = draws(self.name, user.unit)
        if not (
            entry < self._traffic
            and _matches(self._target.profile, user.profile)
            and _matches(self._target.context, request.context)
        ):
            return None
        variant, placement = self._variants[bisect_right(self._bounds, choice)]
        interactions = 1 if request.similar_to else user.history.count
        enrols = self._enrols[bisect_right(self._thresholds, interactions)]
        return Assignment(self.name, variant, placement, enrols and not request.prefetch)


def _differ(placements: Collection[Placement], interactions: int) -> bool:
    first, *others = (dict(each, routes=each.route(interactions).use) for each in placements)
    return any(other != first for other in others)


def _matches(wanted: Mapping[str, Collection[object]], given: Mapping[str, object]) -> bool:
    for key, choices in wanted.items():
        value = given.get(key)
        if not any(each in choices for each in (value if isinstance(value, list) else [value])):
            return False
    return True
