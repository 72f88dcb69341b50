"""From figures to a sentence that says what to do."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thawline.config.experiments import Experiment
from thawline.experiments.results import Comparison, Metric, VariantResult, Verdict
from thawline.experiments.statistics import MIN_NONZERO, MIN_USERS

SPLIT_ALPHA = 0.001
MIN_OWN_SHARE = 0.5
MAX_CROSSED = 0.1
_DOUBT = 0.1  # two-sided, so 5% on the side of harm
_LARGE_HARM = 0.2


class Decision(NamedTuple):
    verdict: Verdict
    summary: str
    winner: str | None = None


def decide(
    experiment: Experiment,
    metrics: Mapping[str, Metric],
    variants: Sequence[VariantResult],
    split_p_value: float,
    ended: bool,
) -> Decision:
    if flaw := _flaw(variants, split_p_value):
        return Decision("not trustworthy", f"Not trustworthy: {flaw}.")
    decision = _Judge(experiment, metrics, variants).decide(ended)
    if (primary := metrics[experiment.primary]).capped_users:
        note = f" {primary.title.capitalize()} is {primary.adjustments[0]}."
        return decision._replace(summary=decision.summary + note)
    return decision


class _Judge:
    def __init__(
        self,
        experiment: Experiment,
        metrics: Mapping[str, Metric],
        variants: Sequence[VariantResult],
    ) -> None:
        self._experiment, self._metrics, self._variants = experiment, metrics, variants
        self._control, self._primary = variants[0].name, metrics[experiment.primary]
        self._comparisons = {
            each.name: {
                metric: estimate.comparison
                for metric, estimate in each.metrics.items()
                if estimate.comparison
            }
            for each in variants[1:]
        }
        self._measured = {
            name: found[experiment.primary]
            for name, found in self._comparisons.items()
            if experiment.primary in found
        }

    def decide(self, ended: bool) -> Decision:
        measured, control, names = self._measured, self._control, list(self._comparisons)
        signs = {name: self._primary.judge(measured.get(name)) for name in names}
        harms = {name: harm for name in names if (harm := self._guardrails(name, -1))}
        breaches = "".join(f" {name} harms {harm}." for name, harm in harms.items())
        contenders = [name for name in names if signs[name] >= 0 and name not in harms]
        ahead = [name for name in contenders if signs[name] > 0]
        doubts = {name: doubt for name in ahead if (doubt := self._doubts(name))}
        if better := [name for name in ahead if name not in doubts]:
            return self._win(better, breaches)

        changes = ", and ".join(
            f"{name} changes {self._primary.title} by {each}" for name, each in measured.items()
        )
        standing = f"against {control}, {changes}"
        if all(sign < 0 for sign in signs.values()):
            gains = {name: gain for name in names if (gain := self._guardrails(name, 1))}
            but = "".join(f" But {name} is ahead on {gain}." for name, gain in gains.items())
            return Decision("winner", f"{control} wins: {changes}.{but}", control)
        if not contenders:
            aside = f" Against it, {changes}." if changes else ""
            summary = f"Guardrail breached:{breaches} Keep {control}.{aside}"
            return Decision("guardrail breached", summary)
        if len(measured) < len(names):
            standing = self._shortage()
        elif not ahead and all(self._is_within_margin(measured[name]) for name in contenders):
            unit = " points" if self._experiment.kind == "interleaving" else "%"
            margin = f"{self._experiment.margin:g}{unit}"
            return Decision(
                "no difference", f"No difference of {margin} or more: {standing}.{breaches}"
            )
        opening = "It ended without enough data" if ended else "Not enough data yet"
        but = "".join(f" But {name} may harm {doubt}." for name, doubt in doubts.items())
        return Decision("not enough data", f"{opening}: {standing}.{but}{breaches}")

    def _win(self, better: list[str], breaches: str) -> Decision:
        measured, control, title = self._measured, self._control, self._primary.title
        best = max(better, key=lambda name: abs(measured[name].difference))
        summary = f"{best} wins: against {control}, it changes {title} by {measured[best]}."
        if rivals := [name for name in better if name != best]:
            summary += f" Also ahead of {control}, and perhaps as good: {', '.join(rivals)}."
        found = self._comparisons[best]
        if costs := [name for name in found if self._metrics[name].judge(found[name]) < 0]:
            summary += f" But it is behind on {self._listed(best, costs)}."
        return Decision("winner", summary + breaches, best)

    def _guardrails(self, variant: str, sign: int) -> str:
        """Those on which it is significantly better (1) or worse (-1)."""
        found = self._comparisons[variant]
        guarded = (name for name in found if self._metrics[name].is_guardrail)
        return self._listed(
            variant, [n for n in guarded if self._metrics[n].judge(found[n]) == sign]
        )

    def _doubts(self, variant: str) -> str:
        """Guardrails that look harmed. Clicks are far more numerous than sales, so without this a
        variant would win on them before its harm is proven."""
        doubtful = [
            name
            for name, each in self._comparisons[variant].items()
            if self._metrics[name].is_guardrail
            and (each.fixed_p_value < _DOUBT or abs(each.lift or 0) > _LARGE_HARM)
            and (each.difference > 0) == self._metrics[name].lower_is_better
        ]
        return self._listed(variant, doubtful)

    def _listed(self, variant: str, metrics: list[str]) -> str:
        found = self._comparisons[variant]
        return " and ".join(f"{self._metrics[name].title}, at {found[name]}" for name in metrics)

    def _is_within_margin(self, comparison: Comparison) -> bool:
        interleaved, margin = self._experiment.kind == "interleaving", self._experiment.margin / 100
        span = comparison.interval if interleaved else comparison.lift_interval
        return span is not None and -margin < span.low and span.high < margin

    def _shortage(self) -> str:
        title = self._primary.title
        if self._experiment.kind == "interleaving":
            control = self._variants[0]
            return (
                f"{control.users:,} users are enrolled, and {title} needs {MIN_USERS} who chose "
                f"between the variants, not {control.metrics[self._experiment.primary].users}"
            )
        return (
            f"{sum(each.users for each in self._variants):,} users are enrolled, and {title} needs "
            f"at least {MIN_USERS} measured in each variant, about {MIN_NONZERO} of them with an "
            "outcome"
        )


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
