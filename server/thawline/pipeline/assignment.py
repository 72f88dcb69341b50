"""Which variant of an experiment a request gets."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Mapping
from hashlib import blake2b
from itertools import accumulate
from typing import NamedTuple

from thawline.config import Config, Placement
from thawline.config.experiments import Experiment
from thawline.config.variants import affects, enrols, thresholds
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.log import Participation
from thawline.pipeline.request import Request
from thawline.state import User

INTERLEAVED = "interleaved"
"""The variant of everyone in an interleaving experiment."""


class Assignment(NamedTuple):
    experiment: str
    variant: str
    placement: Placement
    """The placement as this variant has it."""
    enrols: bool
    """Whether the variants would answer this request differently, which enrols the user."""
    participations: tuple[Participation, ...] = ()
    """This experiment, and the others that the list counts for."""
    rival: Placement | None = None
    """The placement whose list is interleaved with that of `placement`."""
    redirect: str | None = None
    is_exclusive: bool = True
    """No other experiment on the placement can change this list."""


class Assigner:
    def __init__(self, config: Config, is_trained: Callable[[str], bool]) -> None:
        self.untrained: dict[str, list[str]] = {}
        """For each experiment, the plugins that it waits for."""
        self._splits: dict[str, list[_Split]] = {}
        for name, experiment in sorted(
            config.unshipped_experiments.items(),
            key=lambda each: (each[1].kind != "holdout", each[1].period, each[0]),
        ):
            split = _Split(name, config)
            self._splits.setdefault(experiment.placement, []).append(split)
            self.untrained[name] = [each for each in split.plugins if not is_trained(each)]

    def assign(self, request: Request, user: User, now: int) -> Assignment | None:
        if request.variant:
            return self._forced(request, now)
        if request.placement not in self._splits or not user.unit:
            return None
        return self._assign([request.placement], request, user, now)

    def _assign(self, path: list[str], request: Request, user: User, now: int) -> Assignment | None:
        """`path` holds the placements that redirects have led through."""
        leading: Assignment | None = None
        counted: list[Participation] = []
        for split in self._splits.get(path[-1], ()):
            if not split.start <= now < split.end or self.untrained[split.name]:
                continue
            if found := split.assign(request, user):
                if found.is_exclusive and split.is_holdout:
                    return found
                if not (leading and leading.is_exclusive):
                    leading = found
                elif found.is_exclusive:  # a profile's list of values can match both targets
                    continue
                counted += found.participations
        if not leading:
            return None
        if (redirect := leading.redirect) and redirect not in path:
            inner = self._assign([*path, redirect], request, user, now)
            if inner:
                leading = leading._replace(placement=inner.placement, rival=inner.rival)
                counted += inner.participations
        return leading._replace(participations=tuple(counted)) if len(counted) > 1 else leading

    def _forced(self, request: Request, now: int) -> Assignment:
        """Works before the start too, so that a variant can be checked before anyone sees it."""
        splits = [split for split in self._splits.get(request.placement, ()) if now < split.end]
        choices = [(split, variant) for split in splits for variant in split.placements]
        for split, variant in choices:
            if request.variant in (variant, f"{split.name}.{variant}"):
                return Assignment(split.name, variant, split.placements[variant], enrols=False)
        known = ", ".join(variant for _, variant in choices) or "none"
        raise InvalidInput(f"variant {quoted(request.variant)} is not on this placement ({known})")


def draws(experiment: str, unit: str) -> tuple[float, float]:
    """Two independent numbers in [0, 1): one for taking part, and one for the variant.

    With a single number, raising the traffic would move users between variants.
    """
    digest = blake2b(f"{experiment}\0{unit}".encode(), digest_size=8).digest()
    return int.from_bytes(digest[:4]) / 2**32, int.from_bytes(digest[4:]) / 2**32


def entry(name: str, experiment: Experiment, unit: str) -> float:
    """A user takes part while the traffic, as a fraction, is above this."""
    if experiment.traffic_from is None:
        return draws(name, unit)[0]
    place = draws(f"placements.{experiment.placement}", unit)[0]
    return (place - experiment.traffic_from / 100) % 1


class _Split:
    def __init__(self, name: str, config: Config) -> None:
        self.name = name
        self._experiment = experiment = config.experiments[name]
        self.start, self.end = experiment.period
        self.is_holdout = experiment.kind == "holdout"
        self.placements = config.variants(name)
        variants, base = list(self.placements.values()), config.placements[experiment.placement]
        needed = variants[:1] if self.is_holdout else variants  # it outlasts the live strategies
        self.plugins = sorted({n for each in needed for n in (*each.strategies, *each.rerank)})
        self._indexes = {variant: index for index, variant in enumerate(self.placements)}
        self._bounds = list(accumulate(experiment.shares))[:-1]
        self._traffic = experiment.live_traffic
        self._thresholds = thresholds([base, *variants])
        self._assignments = [
            [self._assignment(index, variants, base, least) for index in range(len(variants))]
            for least in (0, *self._thresholds)
        ]

    def _assignment(
        self, index: int, variants: list[Placement], base: Placement, interactions: int
    ) -> Assignment:
        variant, placement = self._experiment.variants[index], variants[index]
        name, redirect, rival = variant.name, variant.redirect, None
        enrolling, exclusive = enrols(variants, interactions), affects(variants, base, interactions)
        if self.is_holdout:
            enrolling, exclusive = True, index == 0
        elif self._experiment.kind == "interleaving":
            name, redirect, placement = INTERLEAVED, None, variants[0]
            rival = variants[1] if enrolling else None
        own = (Participation(self.name, name, enrolling),)
        return Assignment(self.name, name, placement, enrolling, own, rival, redirect, exclusive)

    def assign(self, request: Request, user: User) -> Assignment | None:
        experiment = self._experiment
        if not (
            (self._traffic == 1 or entry(self.name, experiment, user.unit) < self._traffic)
            and _matches(experiment.target.profile, user.profile)
            and _matches(experiment.target.context, request.context)
        ):
            return None
        if not experiment.assigned_by:
            index = bisect_right(self._bounds, draws(self.name, user.unit)[1])
        elif not (named := request.context.get(experiment.assigned_by)):
            return None
        elif (index := self._indexes.get(named, -1)) < 0:
            raise InvalidInput(
                f"context.{experiment.assigned_by}: {quoted(named)} is not a variant of "
                f"{self.name} ({', '.join(self._indexes)})"
            )
        interactions = 1 if request.similar_to else user.history.count
        return self._assignments[bisect_right(self._thresholds, interactions)][index]


def _matches(wanted: Mapping[str, Collection[object]], given: Mapping[str, object]) -> bool:
    for key, choices in wanted.items():
        value = given.get(key)
        if not any(each in choices for each in (value if isinstance(value, list) else [value])):
            return False
    return True
