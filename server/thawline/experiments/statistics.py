"""Comparisons of two groups of users that stay valid however often they are looked at."""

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
_SPLIT_PRIOR = 100


class Sample(NamedTuple):
    users: int
    mean: float
    variance: float
    """Of one user's contribution to the mean."""
    nonzero: int

    @classmethod
    def of(cls, numerator: NDArray[np.float64], denominator: NDArray[np.float64]) -> "Sample":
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


def split_p_value(users: Sequence[int], shares: Sequence[float]) -> float:
    """Evidence against the configured shares: one over a Dirichlet-multinomial Bayes factor."""
    counts, expected = np.array(users), np.array(shares)
    prior = _SPLIT_PRIOR * expected
    mixture = (gammaln(prior + counts) - gammaln(prior)).sum()
    mixture -= gammaln(_SPLIT_PRIOR + counts.sum()) - gammaln(_SPLIT_PRIOR)
    return math.exp(min(0.0, (counts * np.log(expected)).sum() - mixture))


def _boundary(control: Sample, other: Sample, alpha: float) -> float:
    """In standard errors: the normal-mixture sequential probability ratio test, inverted."""
    ratio = 2 / (1 / control.users + 1 / other.users) / _MIXTURE_USERS
    z_squared = (1 + 1 / ratio) * (math.log1p(ratio) - 2 * math.log(alpha))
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
