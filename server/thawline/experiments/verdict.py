"""From figures to a sentence that says what to do."""

from collections.abc import Sequence
from typing import NamedTuple

from thawline.config.experiments import Experiment
from thawline.experiments.results import METRICS, Comparison, VariantResult, Verdict
from thawline.experiments.statistics import MIN_NONZERO, MIN_USERS

SPLIT_ALPHA = 0.001
MIN_OWN_SHARE = 0.5
MAX_CROSSED = 0.1


class Decision(NamedTuple):
    verdict: Verdict
    summary: str
    winner: str | None = None


def decide(
    experiment: Experiment, variants: Sequence[VariantResult], split_p_value: float, ended: bool
) -> Decision:
    if flaw := _flaw(variants, split_p_value):
        return Decision("not trustworthy", f"Not trustworthy: {flaw}.")
    control, *others = variants
    metric = METRICS[experiment.primary].title
    measured = {
        each.name: comparison
        for each in others
        if (comparison := each.metrics[experiment.primary].comparison)
    }
    changes = ", and ".join(f"{name} changes {metric} by {each}" for name, each in measured.items())
    standing = f"against {control.name}, {changes}"

    if better := [name for name, each in measured.items() if each.sign > 0]:
        best = max(better, key=lambda name: measured[name].difference)
        summary = f"{best} wins: against {control.name}, it changes {metric} by {measured[best]}."
        if rivals := [name for name in better if name != best]:
            summary += f" Also ahead of {control.name}, and perhaps as good: {', '.join(rivals)}."
        if costs := _costs(next(each for each in others if each.name == best)):
            summary += f" But it is behind on {costs}."
        return Decision("winner", summary, best)

    if len(measured) == len(others):
        contenders = [each for each in measured.values() if each.sign == 0]
        if not contenders:
            return Decision("winner", f"{control.name} wins: {changes}.", control.name)
        if all(_is_within(each, experiment.margin / 100) for each in contenders):
            summary = f"No difference of {experiment.margin:g}% or more: {standing}."
            return Decision("no difference", summary)
    elif not (users := sum(each.users for each in variants)):
        standing = "nobody is enrolled. `thawline doctor` says whether it waits for a training"
    else:
        standing = (
            f"{users:,} users are enrolled, and {metric} needs at least {MIN_USERS} measured "
            f"in each variant, about {MIN_NONZERO} of them with an outcome"
        )
    opening = "It ended without enough data" if ended else "Not enough data yet"
    return Decision("not enough data", f"{opening}: {standing}.")


def _flaw(variants: Sequence[VariantResult], split_p_value: float) -> str:
    users = sum(each.users for each in variants)
    if split_p_value < SPLIT_ALPHA:
        found = ", ".join(
            f"{each.name} has {each.users:,} users where {each.share * users:,.0f} were expected"
            for each in variants
        )
        return f"the sample ratio is off ({found}), so something drops or adds users in one variant"
    for each in variants:
        if each.users >= MIN_USERS and (own := each.own_share) is not None and own < MIN_OWN_SHARE:
            return (
                f"{each.name}'s own strategy served only {own:.0%} of its lists in full, so this "
                "mostly measures its fallback. A response's `degraded` gives the cause"
            )
    if users >= MIN_USERS and (crossed := sum(v.crossed_users for v in variants)) > (
        MAX_CROSSED * users
    ):
        return (
            f"{crossed / users:.0%} of users were served more than one variant, "
            "as happens when two ids that are both enrolled get merged"
        )
    return ""


def _is_within(comparison: Comparison, margin: float) -> bool:
    lift = comparison.lift_interval
    return lift is not None and -margin < lift.low and lift.high < margin


def _costs(variant: VariantResult) -> str:
    return " and ".join(
        f"{METRICS[metric].title}, at {estimate.comparison}"
        for metric, estimate in variant.metrics.items()
        if estimate.comparison and estimate.comparison.sign < 0
    )
