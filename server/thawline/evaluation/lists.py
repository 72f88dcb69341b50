"""The lists that a replay would have shown."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from thawline.config import Config, Placement
from thawline.domain.model import Part
from thawline.domain.records import EMPTY
from thawline.evaluation import metrics
from thawline.evaluation.replay import Step, engine_for, narrowed, replay, slow_strategies
from thawline.evaluation.splits import Split
from thawline.plugin import Flags, Floats, Ints

LENGTHS = {
    "all": (0, math.inf),
    "0": (0, 0),
    "1-4": (1, 4),
    "5-9": (5, 9),
    "10-49": (10, 49),
    "50+": (50, math.inf),
    "0-9": (0, 9),
    "10+": (10, math.inf),
}
"""The groups of a report, by the user's number of interactions."""


@dataclass(frozen=True)
class ReplayedLists:
    """One entry for each request, and one table for each name that answered."""

    rows: Ints
    users: Ints
    lengths: Ints
    relevant: csr_array
    """Requests × items."""
    shown: Mapping[str, Ints]
    """Requests × slots, with -1 in an empty slot."""
    candidate_recall: Mapping[str, Floats]
    """The share of the relevant items that the strategy or one of its sources proposed."""
    diversity: Mapping[str, Floats]
    popularity: Ints
    """By item: its interactions in the whole log."""
    failures: Mapping[str, int]
    """How often each plugin raised or timed out."""

    def ndcg(self, name: str) -> Floats:
        return metrics.accuracy(self.shown[name], self.relevant)["ndcg"]

    def report(self, scored: Mapping[str, Flags] = EMPTY) -> dict[str, Any]:
        """Name, then group of `LENGTHS`, then metric. Empty groups are left out.

        `scored` has the requests that count for a name, where not all do.
        """
        every = np.ones(len(self.rows), np.bool_)
        reports = {name: self._report(name, scored.get(name, every)) for name in self.shown}
        return {name: report for name, report in reports.items() if report or name not in scored}

    def differences(self) -> dict[str, dict[str, metrics.Estimate | None]]:
        """For each two names, the first one's NDCG less the second one's, on the same requests."""
        ndcg = {name: self.ndcg(name) for name in self.shown}
        return {
            name: {
                other: metrics.mean(ndcg[name] - ndcg[other], self.users, signed=True)
                for other in ndcg
                if other != name
            }
            for name in ndcg
        }

    def _report(self, name: str, scored: Flags) -> dict[str, Any]:
        shown = self.shown[name]
        values = metrics.accuracy(shown, self.relevant)
        values["candidate_recall"] = self.candidate_recall[name]
        values["diversity"] = self.diversity[name]
        values["novelty"] = metrics.novelty(shown, self.popularity)
        report = {}
        for group, (least, most) in LENGTHS.items():
            if (rows := scored & (least <= self.lengths) & (self.lengths <= most)).any():
                users = self.users[rows]
                report[group] = {
                    "requests": int(rows.sum()),
                    **{key: metrics.mean(each[rows], users) for key, each in values.items()},
                    "coverage": metrics.coverage(shown[rows], users, len(self.popularity)),
                }
        return report


def collect(
    config: Config,
    split: Split,
    parts: Mapping[str, Part],
    placements: Mapping[str, Placement],
    rows: Ints,
    *,
    count: int = 10,
    seconds: float = math.inf,
    patience: float = math.inf,
    visit: Callable[[Step], Awaitable[None]] | None = None,
) -> ReplayedLists:
    """Ask each placement before each of the rows, or as many of them as the time allows."""
    config = narrowed(config, placements.values())
    slow = {
        strategy: placement
        for placement in placements.values()
        for strategy in slow_strategies(config, placement.strategies)
    }
    shown = {name: np.full((len(rows), count), -1) for name in placements}
    recall = {name: np.zeros(len(rows)) for name in placements}
    relevant = split.under(placements.values()).relevant(rows)
    liked = relevant.indices.astype(np.int64)

    async def walk() -> int:
        answered = 0
        for step in replay(engine, split, rows, count, seconds, patience):
            for strategy, placement in slow.items():
                await step.prefetch(placement, strategy)
            span = slice(answered, answered + len(step.rows))
            wanted = [liked[a:b] for a, b in pairwise(relevant.indptr[span.start : span.stop + 1])]
            for name, placement in placements.items():
                for at, items in enumerate(await step.shown(placement), answered):
                    shown[name][at, : len(items)] = items
                recall[name][span] = step.proposed(placement, wanted)
            if visit:
                await visit(step)
            answered += len(step.rows)
        return answered

    with engine_for(config, split, parts) as engine:
        rows = rows[: asyncio.run(walk())]
    shown = {name: lists[: len(rows)] for name, lists in shown.items()}
    counts = {name: each.plugin.host.counts["failures"] for name, each in engine.plugins.items()}
    items = [log.events.items[log.interactions] for log in (split.past, split.future)]
    return ReplayedLists(
        rows,
        split.future.events.users[rows],
        split.lengths[rows],
        relevant[: len(rows)],
        shown,
        {name: each[: len(rows)] for name, each in recall.items()},
        {name: metrics.diversity(each, engine.catalogue.vectors) for name, each in shown.items()},
        np.bincount(np.concatenate(items), minlength=len(split.past.items)),
        {name: int(failures) for name, failures in counts.items() if failures},
    )
