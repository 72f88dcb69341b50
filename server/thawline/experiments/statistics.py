"""Comparisons of two variants that stay valid however often they are looked at."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaln, stdtr, stdtrit

from thawline.experiments.results import Comparison, Interval

ALPHA = 0.05
MIN_USERS = 50
MIN_NONZERO = 10
"""Below these, a mean is too far from normal for its interval to be trusted."""

# The mixture's variance is that of an estimate from this many users a variant. It makes intervals
# tightest at about 2,500 users, and within a tenth of that from 500 to 50,000.
_MIXTURE_USERS = 300
_MIXTURE_PAIRS = 100  # the same for interleaving, which decides with far fewer users
_SPLIT_PRIOR = 100
_FEWEST_CAPPED = 3

Column = NDArray[np.float64]


class Sample(NamedTuple):
    users: int
    mean: float
    variance: float
    """Of one user's contribution to the mean."""
    nonzero: int

    @classmethod
    def of(cls, numerator: Column, denominator: Column) -> "Sample":
        """A ratio of sums over users, with its variance by the delta method."""
        users = len(numerator)
        if not users:
            return cls(0, 0.0, 0.0, 0)
        mean = numerator.sum() / denominator.sum()
        residuals = (numerator - mean * denominator) / denominator.mean()
        # The floor keeps rounding from telling two constant groups apart.
        variance = max(np.square(residuals).sum() / max(users - 1, 1), (1e-9 * mean) ** 2, 1e-60)
        return cls(users, float(mean), float(variance), int(np.count_nonzero(numerator)))

    @property
    def noise(self) -> float:
        """The variance of the mean."""
        return self.variance / self.users


def compare(control: Sample, other: Sample, alpha: float = ALPHA) -> Comparison | None:
    smaller, both = min(control.users, other.users), control.users + other.users
    if smaller < MIN_USERS or (control.nonzero + other.nonzero) * smaller < MIN_NONZERO * both:
        return None
    difference, noise = other.mean - control.mean, control.noise + other.noise
    error = math.sqrt(noise)
    z = _boundary(control, other, alpha)
    freedom = noise**2 / sum(each.noise**2 / (each.users - 1) for each in (control, other))
    t = float(stdtrit(freedom, 1 - ALPHA / 2))
    return Comparison(
        difference=difference,
        interval=Interval(low=difference - z * error, high=difference + z * error),
        lift=difference / control.mean if control.mean > 0 else None,
        lift_interval=_fieller(control, other, z),
        fixed_interval=Interval(low=difference - t * error, high=difference + t * error),
        fixed_p_value=2 * float(stdtr(freedom, -abs(difference) / error)),
    )


def compare_paired(control: Column, other: Column) -> Comparison | None:
    """The difference between two shares of a total, to both of which each user contributes."""
    if (users := len(control)) < MIN_USERS:
        return None
    leads, totals = other - control, other + control
    mean = float(leads.sum() / totals.sum())
    # The variance under no preference is used where it is larger, as in a score test.
    squares = max(
        np.square(leads).sum(), np.square(leads - mean * totals).sum(), totals.mean() ** 2
    )
    error = math.sqrt(squares) / totals.sum()
    z = math.sqrt(_z_squared(users / _MIXTURE_PAIRS, ALPHA))
    t = float(stdtrit(users - 1, 1 - ALPHA / 2))
    return Comparison(
        difference=mean,
        interval=Interval(low=max(mean - z * error, -1), high=min(mean + z * error, 1)),
        lift=None,
        lift_interval=None,
        fixed_interval=Interval(low=mean - t * error, high=mean + t * error),
        fixed_p_value=2 * float(stdtr(users - 1, -abs(mean) / error)),
    )


def outlier_cap(values: Column, percentile: float) -> float:
    """Where to winsorise: a percentile of the values above 0, but below the largest few."""
    positive = np.sort(values[values > 0])
    if percentile >= 100 or len(positive) < 2 * MIN_NONZERO:
        return math.inf
    return float(positive[-1 - max(int(len(positive) * (1 - percentile / 100)), _FEWEST_CAPPED)])


def cuped(groups: Sequence[tuple[Column, Column, Column]]) -> list[Sample]:
    """Samples of (numerator, denominator, covariate), less what the covariate predicts.

    The covariate must date from before enrolment. All groups share one slope, fitted within each.
    """
    plain = [Sample.of(top, bottom) for top, bottom, _ in groups]
    covariates = np.concatenate([covariate for *_, covariate in groups])
    if np.count_nonzero(covariates) < MIN_USERS or min(each.users for each in plain) < MIN_USERS:
        return plain
    covariance = variance = 0.0
    for (top, bottom, covariate), sample in zip(groups, plain, strict=True):
        centred = covariate - covariate.mean()
        covariance += centred @ (top - sample.mean * bottom) / bottom.mean()
        variance += centred @ centred
    if variance <= 1e-12 * (covariates @ covariates):
        return plain
    return [
        Sample.of(
            top - covariance / variance * (covariate - covariates.mean()) * bottom.mean(), bottom
        )._replace(nonzero=sample.nonzero)
        for (top, bottom, covariate), sample in zip(groups, plain, strict=True)
    ]


def split_p_value(users: Sequence[int], shares: Sequence[float]) -> float:
    """Evidence against the configured shares: one over a Dirichlet-multinomial Bayes factor."""
    counts, expected = np.array(users), np.array(shares)
    prior = _SPLIT_PRIOR * expected
    mixture = (gammaln(prior + counts) - gammaln(prior)).sum()
    mixture -= gammaln(_SPLIT_PRIOR + counts.sum()) - gammaln(_SPLIT_PRIOR)
    return math.exp(min(0.0, (counts * np.log(expected)).sum() - mixture))


def _z_squared(ratio: float, alpha: float) -> float:
    """The normal-mixture sequential probability ratio test, inverted. `ratio` is that of the
    mixture's variance to the estimate's."""
    return (1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha))


def _boundary(control: Sample, other: Sample, alpha: float) -> float:
    """In standard errors."""
    z_squared = _z_squared(2 / (1 / control.users + 1 / other.users) / _MIXTURE_USERS, alpha)
    # A small group that happens to lack the rare large outcomes also underrates its own variance,
    # so the pooled variance is used where it is larger.
    pooled = control.variance / other.users + other.variance / control.users
    return math.sqrt(z_squared * max(1.0, pooled / (control.noise + other.noise)))


def _fieller(control: Sample, other: Sample, z: float) -> Interval | None:
    """The lifts that the data allow. It leaves out 0 exactly when the difference's does."""
    a, b = control.mean, other.mean
    slack_a, slack_b = z * z * control.noise, z * z * other.noise
    if a <= 0 or (firmness := a * a - slack_a) <= 0:
        return None
    reach = math.sqrt(slack_a * b * b + slack_b * firmness)
    return Interval(low=(a * b - reach) / firmness - 1, high=(a * b + reach) / firmness - 1)
