"""The held-out check that a new model must pass to go live."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.model import Part
from thawline.evaluation import metrics
from thawline.evaluation.lists import Lists
from thawline.evaluation.metrics import Estimate
from thawline.evaluation.replay import alone
from thawline.plugin import Floats
from thawline.store import Version
from thawline.training.fitting import Fitter
from thawline.training.plan import Plan
from thawline.training.process import Failure

_FEWEST_UNSEEN = 100
_LONGEST_CATCH_UP = 20_000


class Live(NamedTuple):
    """The model in service."""

    version: Version
    parts: Mapping[str, Part]


@dataclass
class Verdict:
    passed: bool
    reason: str
    scores: dict[str, Estimate | None] = field(default_factory=dict)
    """NDCG of each strategy that a route or fallback names, on the users whom it serves."""
    held_out: dict[str, Any] = field(default_factory=lambda: {"requests": 0, "strategies": {}})


def check(config: Config, plan: Plan | None, fitter: Fitter, live: Live | None) -> Verdict:
    """`live` is None where a new model is needed whatever it scores."""
    if plan is None:
        return Verdict(True, "there are too few events for a held-out check")
    placements = {
        name: alone(audience.placement, name)
        for name, audience in plan.audiences.items()
        if fitter.fitted.errors.keys().isdisjoint(config.with_sources([name]))
    }
    try:
        lists = fitter.check(placements)
    except Failure as failure:
        return Verdict(live is None, f"the held-out check did not finish: {failure}")
    serving = {name for _, each in config.all_placements() for name in each.strategies}
    judged = {name: placement for name, placement in placements.items() if name in serving}
    scores = {name: metrics.mean(_served(lists, plan, name), lists.users) for name in judged}
    held_out = {"requests": len(lists.rows), "strategies": lists.report()}
    if live is None:
        return Verdict(True, "there is no usable model to compare it with", scores, held_out)
    keep = 1 - config.training.tolerance
    losses = _paired(plan, fitter, lists, live, judged, keep)
    if losses is None:
        losses = _recorded(scores, (live.version.report or {}).get("scores", {}), keep)
    rival = f"version {live.version.number}"
    if losses:
        return Verdict(False, f"NDCG is below {rival}'s: {'; '.join(losses)}", scores, held_out)
    return Verdict(True, f"it holds up against {rival}", scores, held_out)


def _served(lists: Lists, plan: Plan, name: str) -> Floats:
    return np.where(plan.audiences[name].rows[lists.rows], lists.ndcg(name), np.nan)


def _paired(
    plan: Plan, fitter: Fitter, new: Lists, live: Live, judged: Mapping[str, Placement], keep: float
) -> list[str] | None:
    """Both models answer the same requests. None if the live one has learnt from nearly all."""
    unseen = np.flatnonzero(plan.split.future.positions[new.rows] > live.version.position)
    if len(unseen) < _FEWEST_UNSEEN:
        return None
    parts = {name: _renumbered(part, plan) for name, part in live.parts.items()}
    try:
        old = fitter.challenge(parts, judged, new.rows[unseen])
    except Failure:
        return None
    losses = []
    for name in judged:
        ours, theirs = _served(new, plan, name)[unseen[: len(old.rows)]], _served(old, plan, name)
        margin = metrics.mean(ours - keep * theirs, old.users)
        if margin and margin["high"] is not None and margin["high"] < 0:
            losses.append(f"{name} {np.nanmean(ours):.4f} against {np.nanmean(theirs):.4f}")
    return losses


def _renumbered(part: Part, plan: Plan) -> Part:
    """A stored part, with its position in the replay's numbering."""
    logs = plan.split.past, plan.split.future
    learnt = sum(int((log.positions <= part.position).sum()) for log in logs)
    return part._replace(position=max(learnt, len(plan.split.past) - _LONGEST_CATCH_UP))


def _recorded(
    new: Mapping[str, Estimate | None], old: Mapping[str, Estimate | None], keep: float
) -> list[str]:
    """Compares with what the live model scored before it had seen these events."""
    losses = []
    for name, ours in new.items():
        if ours and (theirs := old.get(name)):
            margin = math.hypot(_margin(ours), keep * _margin(theirs))
            if ours["value"] + margin < keep * theirs["value"]:
                losses.append(f"{name} {ours['value']:.4f} against {theirs['value']:.4f}")
    return losses


def _margin(estimate: Estimate) -> float:
    return math.inf if estimate["high"] is None else estimate["high"] - estimate["value"]
