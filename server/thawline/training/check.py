"""The held-out check that a new model must pass to go live.

Both models are scored on the same requests, so that a hard day counts against neither. The live
model has been fitted on some of them, so for those it gets the scores from its own check.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypedDict

import numpy as np

from thawline.config import Config, Placement
from thawline.domain.model import Part
from thawline.evaluation import metrics
from thawline.evaluation.lists import ReplayedLists
from thawline.evaluation.replay import alone
from thawline.plugin import Floats, Ints, State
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


class Comparison(TypedDict):
    """One strategy's NDCG under the new model and the live one, on the same requests."""

    requests: int
    ndcg: float
    baseline: float
    difference: metrics.Estimate
    passed: bool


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
    # A request for a repeat, say, is a sure miss for a strategy whose placement shows none.
    showable = {n: plan.split.under([each]).targets[lists.rows] for n, each in placements.items()}
    held_out: dict[str, Any] = {"requests": len(lists.rows), "strategies": lists.report(showable)}
    passed, reason = True, "there is no usable model to compare it with"
    if live:
        theirs = _live_scores(plan, fitter, lists, live, judged)
        compared = _compare(ours, theirs, lists.users, config.training.tolerance)
        held_out["comparison"] = {"version": live.version.number, "strategies": compared}
        passed = all(each["passed"] for each in compared.values())
        reason = _reason(compared, live.version.number)
    record = {_POSITIONS: plan.split.future.positions[lists.rows], **ours}
    return CheckResult(passed, reason, held_out, record)


def _compare(
    ours: Mapping[str, Floats], theirs: Mapping[str, Floats], users: Ints, tolerance: float
) -> dict[str, Comparison]:
    """For each strategy on which both models answered the same requests of several users."""
    compared = {}
    for name in ours:
        both = ~np.isnan(ours[name] - theirs[name])
        new, old = ours[name][both], theirs[name][both]
        difference = metrics.mean(new - old, users[both], signed=True)
        margin = metrics.mean(new - (1 - tolerance) * old, users[both])
        if difference and margin and margin["high"] is not None:
            compared[name] = Comparison(
                requests=len(new),
                ndcg=float(new.mean()),
                baseline=float(old.mean()),
                difference=difference,
                passed=margin["high"] >= 0,
            )
    return compared


def _reason(compared: Mapping[str, Comparison], version: int) -> str:
    if not compared:
        return f"version {version} could not be compared"
    losses = {name: each for name, each in compared.items() if not each["passed"]}
    changes = "; ".join(f"{name} {_change(each)}" for name, each in (losses or compared).items())
    if losses:
        return f"its NDCG is below version {version}'s: {changes}"
    return f"its NDCG against version {version}'s: {changes}"


def _change(comparison: Comparison) -> str:
    scale, spec = (base, "+.1%") if (base := comparison["baseline"]) else (1, "+.4f")
    difference = comparison["difference"]
    value, low, high = (
        format((each or 0) / scale, spec)
        for each in (difference["value"], difference["low"], difference["high"])
    )
    return f"{value} ({low} to {high})"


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
