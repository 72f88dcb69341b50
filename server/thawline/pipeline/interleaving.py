"""Team-draft interleaving: one list from two variants' rankings, each item credited to one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from thawline.config import Placement
from thawline.pipeline.context import RequestContext
from thawline.plugin import Label, Ranking
from thawline.plugin.ranking import text_of

CONTROL, OTHER, NEITHER = "0", "1", "-"


def team_draft(
    control: Sequence[int], other: Sequence[int], rng: np.random.Generator
) -> dict[int, str]:
    """The merged items in order, each with its team.

    In each round both sides pick their best remaining item, and a coin says whose stands first.
    An item that both pick, or that has no opponent, says nothing about which is the better.
    """
    teams: dict[int, str] = {}
    queues = [(item for item in ranking if item not in teams) for ranking in (control, other)]
    for coin in rng.random(len(control) + len(other)).tolist():
        first, second = next(queues[0], None), next(queues[1], None)
        if first is not None and second is not None and first != second:
            pair = [(first, CONTROL), (second, OTHER)]
            teams.update(pair if coin < 0.5 else pair[::-1])
        elif (item := second if first is None else first) is not None:
            teams[item] = NEITHER
        else:
            break
    return teams


class Interleaving:
    """One request under both variants. A strategy that both use is asked once."""

    def __init__(self, context: RequestContext, rival: Placement) -> None:
        self.context = context
        self.rival = context.begin().under(rival)
        self.rival.trace = context.trace and replace(context.trace, stages=[])
        self._eligibility = context.eligibility  # before either's rerankers have narrowed it

    def merge(self) -> None:
        """Leave the interleaved ranking in `context`."""
        context, rival, rng = self.context, self.rival, self.context.query.rng
        rankings = context.ranking, rival.ranking
        # Two sets of pins could claim one slot, so a coin picks a set. Pins belong to no team.
        chosen = context if rng.random() < 0.5 else rival
        pinning, context.rules = chosen.ranking, chosen.rules
        pins = [item for item in pinning.items.tolist() if item in pinning.pinned]
        control, other = (
            [item for item in each.items.tolist() if item not in each.pinned and item not in pins]
            for each in rankings
        )
        context.teams = teams = dict.fromkeys(pins, NEITHER) | team_draft(control, other, rng)
        own = {item for item in control if teams[item] != OTHER}
        if chosen is context:
            own.update(pins)

        def either(first: Label, second: Label) -> Label:
            return lambda item: text_of(first if item in own else second, item)

        merged = Ranking(
            np.fromiter(teams, np.int64),
            1 / np.arange(1.0, len(teams) + 1),  # the variants' scores are not comparable
            either(context.ranking.reason, rival.ranking.reason),
            either(context.ranking.source, rival.ranking.source),
            pinning.pinned,
        )
        removed = context.reranked.removed | rival.reranked.removed
        context.reranked.removed = {item: by for item, by in removed.items() if item not in teams}
        context.eligibility, context.seconds = self._eligibility, context.seconds + rival.seconds
        context.advance("interleaving", context.eligibility.clean(merged, len(merged)))
