"""Finds the sources that a blend can do without, by backward elimination."""

import math
from collections.abc import Collection, Sequence
from functools import cached_property

import numpy as np

from thawline.plugin import Floats, Vectors
from thawline_plugins.blend import fitting
from thawline_plugins.blend.features import FeatureBuilder
from thawline_plugins.blend.fitting import Estimate
from thawline_plugins.blend.targets import Target

_MIN_TARGETS, _MAX_TARGETS = 1_000, 4_000
_MIN_HISTORY = 10
_KEPT = 2
"""Sources that are always asked, so that one of them can know what the other has not seen."""
_MAX_LOST_FINDS = 0.005
"""The share of NDCG that may come from items which only spare sources propose."""
_MAX_LOST_NATS = 0.015
"""Of each request's log-likelihood. NDCG itself is too noisy to show so small a loss."""


def without(targets: Sequence[Target], spare: Collection[str]) -> list[Target]:
    """The targets as the host would ask them with these spare sources, less those not found."""
    return [each for target in targets if len((each := _served(target, spare)).items)]


def spare_sources(
    targets: Sequence[Target], lasting: Sequence[Target], builder: FeatureBuilder, seed: int
) -> list[str]:
    """Weakest first, each source becomes spare if the blend does as well without it.

    It must surely do as well on `targets`, and not surely worse on `lasting`, which are fewer.
    """
    if len(targets) < _MIN_TARGETS or builder.sources <= _KEPT:
        return []
    # What helps a newcomer changes with each click, which a mean over them all would hide.
    if np.median([each.query.history.count for each in targets]) < _MIN_HISTORY:
        return []
    targets = targets[:: math.ceil(len(targets) / _MAX_TARGETS)]
    main, later = _Trial(targets, builder, seed), _Trial(lasting, builder, seed)
    ranks = np.array([each.labels @ (1 / (1 + each.query.table.ranks)) for each in targets])
    spare: list[str] = []
    for column in ranks.mean(axis=0).argsort()[:-_KEPT].tolist():
        fewer = [*spare, targets[0].query.table.names[column]]
        if main.does_as_well(fewer) and not later.does_worse(fewer):
            spare = fewer
    return spare


class _Trial:
    """Trains on every other target with fewer sources, and compares with all on the rest."""

    def __init__(self, targets: Sequence[Target], builder: FeatureBuilder, seed: int) -> None:
        self._training, self._held_out = targets[::2], targets[1::2]
        self._builder, self._seed = builder, seed

    def does_as_well(self, spare: list[str]) -> bool:
        gains, found = self._full[1], self._found(spare)
        if gains[list(found)].sum() <= (1 - _MAX_LOST_FINDS) * gains.sum():
            return False
        nats, ndcg = map(Estimate.of, self._losses(spare, found))
        return nats.mean + nats.error < _MAX_LOST_NATS and ndcg.mean <= 2 * ndcg.error

    def does_worse(self, spare: list[str]) -> bool:
        if (
            min(len(found := self._found(spare)), len(without(self._training, spare)))
            < fitting.MIN_TARGETS
        ):
            return False
        nats = Estimate.of(self._losses(spare, found)[0])
        return nats.mean - nats.error > _MAX_LOST_NATS

    @cached_property
    def _full(self) -> tuple[list[Vectors], Floats]:
        return self._answers([], self._held_out)

    def _found(self, spare: list[str]) -> dict[int, Target]:
        served = (_served(each, spare) for each in self._held_out)
        return {row: each for row, each in enumerate(served) if len(each.items)}

    def _answers(
        self, spare: list[str], held_out: Sequence[Target]
    ) -> tuple[list[Vectors], Floats]:
        """Each request's logits, and its NDCG."""
        builder = self._builder
        training = fitting.lists_of(without(self._training, spare), builder)
        network = fitting.fit(training, builder.all_features, builder.sources, self._seed)
        lists = fitting.lists_of(held_out, builder)
        return lists.split(network.scores(lists.features)), fitting.ndcg(network, lists)

    def _losses(self, spare: list[str], found: dict[int, Target]) -> tuple[Floats, Floats]:
        """For each request: the log-likelihood lost on the same candidates, and the NDCG lost."""
        (full, gains), (logits, own_gains) = self._full, self._answers(spare, list(found.values()))
        nats = []
        for (row, target), own in zip(found.items(), logits, strict=True):
            labels = target.labels
            same = self._held_out[row].query.table.items.searchsorted(target.query.table.items)
            nats.append(_log_loss(own, labels) - _log_loss(full[row][same], labels))
        return np.array(nats), gains[list(found)] - own_gains


def _served(target: Target, spare: Collection[str]) -> Target:
    query, table = target.query, target.query.table
    usual = (r for name, r in zip(table.names, table.rankings, strict=True) if name not in spare)
    if spare and query.is_covered_by(usual):
        return target.asked(query.with_table(table.without(spare)))
    return target


def _log_loss(logits: Vectors, labels: Vectors) -> float:
    return float(np.logaddexp.reduce(logits) - logits @ labels)
