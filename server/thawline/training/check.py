"""The held-out check that a new model must pass to go live.

Both models are scored on the same requests, so that a hard day counts against neither. The live
model has been fitted on some of them, so for those it gets the scores from its own check.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.model import Part
from thawline.evaluation import metrics
from thawline.evaluation.lists import ReplayedLists
from thawline.evaluation.replay import alone
from thawline.plugin import Floats, State
from thawline.store import Version
from thawline.training.fitting import Fitter
from thawline.training.plan import Plan
from thawline.training.process import Failure
from thawline.training.smoke_test import failing

CHECK_PART = "_check"
"""The positions of the events that a version was checked on, and each strategy's NDCG on them."""

CHECK_DIGEST = "own lists"
"""Names the way of scoring, since scores that were made in another way cannot be compared."""

_POSITIONS = "_positions"
_MAX_CATCH_UP = 20_000


class Live(NamedTuple):
    """The model in service."""

    version: Version
    parts: Mapping[str, Part]


@dataclass
class CheckResult:
    passed: bool
    reason: str
    held_out: dict[str, Any] = field(default_factory=lambda: {"requests": 0, "strategies": {}})
    record: State = field(default_factory=dict)


def check(config: Config, plan: Plan | None, fitter: Fitter, live: Live | None) -> CheckResult:
    """`live` is None where a new model is needed whatever it scores."""
    if plan is None:
        return CheckResult(True, "there are too few events for a held-out check")
    placements = {n: alone(plan.traffic[n].placement, n) for n in fitter.working(plan.traffic)}
    try:
        lists = fitter.replay(placements, plan.check_rows)
    except Failure as failure:
        return CheckResult(live is None, f"the held-out check did not finish: {failure}")
    fitter.fitted.errors |= failing(lists.failures, len(lists.rows))
    serving = {name for _, each in config.all_placements() for name in each.strategies}
    judged = {name: placements[name] for name in fitter.working(placements) if name in serving}
    ours = {name: _served(lists, plan, name) for name in judged}
    passed, reason = True, "there is no usable model to compare it with"
    if live:
        theirs = _live_scores(plan, fitter, lists, live, judged)
        passed, reason = _compare(ours, theirs, lists, 1 - config.training.tolerance, live)
    held_out = {"requests": len(lists.rows), "strategies": lists.report()}
    record = {_POSITIONS: plan.split.future.positions[lists.rows], **ours}
    return CheckResult(passed, reason, held_out, record)


def _compare(
    ours: Mapping[str, Floats],
    theirs: Mapping[str, Floats],
    lists: ReplayedLists,
    keep: float,
    live: Live,
) -> tuple[bool, str]:
    baseline, losses, compared = f"version {live.version.number}", [], False
    for name in ours:
        margins = ours[name] - keep * theirs[name]
        margin, both = metrics.mean(margins, lists.users), ~np.isnan(margins)
        if margin and margin["high"] is not None:
            compared = True
            if margin["high"] < 0:
                new, old = ours[name][both].mean(), theirs[name][both].mean()
                losses.append(f"{name} scores {new:.4f} against {old:.4f}")
    if losses:
        return False, f"its NDCG is below {baseline}'s: {'; '.join(losses)}"
    return (
        True,
        f"it holds up against {baseline}" if compared else f"{baseline} could not be compared",
    )


def _served(lists: ReplayedLists, plan: Plan, name: str) -> Floats:
    """NDCG, or NaN for a user whom the routes send elsewhere."""
    return np.where(plan.traffic[name].rows[lists.rows], lists.ndcg(name), np.nan)


def _live_scores(
    plan: Plan, fitter: Fitter, lists: ReplayedLists, live: Live, judged: Mapping[str, Placement]
) -> dict[str, Floats]:
    positions = plan.split.future.positions[lists.rows]
    scores = {name: np.full(len(positions), np.nan) for name in judged}
    stored = live.parts.get(CHECK_PART)
    record = stored.state if stored and stored.digest == CHECK_DIGEST else {}
    for name in scores.keys() & record.keys():
        _, now, then = np.intersect1d(positions, record[_POSITIONS], return_indices=True)
        scores[name][now] = record[name][then]
    if len(unseen := np.flatnonzero(positions > live.version.position)):
        parts = {name: _renumbered(part, plan) for name, part in live.parts.items()}
        with suppress(Failure):  # a live model that cannot answer must not block a new one
            answered = fitter.replay(judged, lists.rows[unseen], parts)
            for name in judged:
                scores[name][unseen[: len(answered.rows)]] = _served(answered, plan, name)
    return scores


def _renumbered(part: Part, plan: Plan) -> Part:
    """A stored part, with its position in the replay's numbering."""
    logs = plan.split.past, plan.split.future
    learnt = sum(int((log.positions <= part.position).sum()) for log in logs)
    return part._replace(position=max(learnt, len(plan.split.past) - _MAX_CATCH_UP))
