"""Two experiments may share a placement only if no list could belong to both."""

from collections.abc import Mapping
from itertools import combinations

from thawline.config.experiments import Experiment
from thawline.config.placements import Placement
from thawline.config.variants import affects, thresholds


def check_overlaps(
    experiments: Mapping[str, Experiment], placements: Mapping[str, Placement]
) -> None:
    for (name, one), (later_name, other) in combinations(experiments.items(), 2):
        if one.placement != other.placement or _have_separate_users(one, other):
            continue
        base = placements[one.placement]
        ones = list(one.resolve(name, placements).values())
        others = list(other.resolve(later_name, placements).values())
        if one.kind == "holdout" or any(
            affects(ones, base, interactions) and affects(others, base, interactions)
            for interactions in (0, *thresholds([base, *ones, *others]))
        ):
            raise ValueError(
                f"experiments.{later_name}: experiments.{name} runs on the placement "
                f"{one.placement!r} for the same users at the same time. Give them different "
                "routes, targets or ranges of `traffic_from`, or one an `end` and the other a "
                "`start`"
            )


def check_shipping(name: str, experiment: Experiment, unshipped: Mapping[str, Experiment]) -> None:
    """Shipping copies a variant's placement without its experiments, whose users would drop out."""
    target = next(each.redirect for each in experiment.variants if each.name == experiment.ship)
    for inner, other in unshipped.items():
        if other.placement == target != experiment.placement:
            raise ValueError(
                f"experiments.{name}.ship: experiments.{inner} tests the placement {target!r}, and "
                f"would lose these users. Remove it, or ship it too and put it above {name}"
            )


def _have_separate_users(one: Experiment, other: Experiment) -> bool:
    starts, ends = zip(one.period, other.period, strict=True)
    if min(ends) <= max(starts) or (one.kind == "holdout") != (other.kind == "holdout"):
        return True  # a holdout goes first, and keeps its users out of the others
    if one.kind == "holdout":
        return False
    if one.traffic_from is not None and other.traffic_from is not None:
        lower, upper = sorted((each.traffic_from or 0, each.traffic) for each in (one, other))
        if sum(lower) <= upper[0]:
            return True
    targets = (one.target.profile, other.target.profile), (one.target.context, other.target.context)
    return any(set(a[key]).isdisjoint(b[key]) for a, b in targets for key in a.keys() & b.keys())
