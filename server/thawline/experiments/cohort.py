"""What each enrolled user has done since, as columns."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from thawline.config.experiments import Metric
from thawline.domain.clock import DAY
from thawline.experiments.statistics import Sample
from thawline.store.experiments.outcomes import RETENTION_DAY, Outcomes

Column = NDArray[np.float64]


@dataclass(frozen=True)
class Cohort:
    variants: NDArray[np.str_]
    enrolled: Column
    maturity: Column
    """Interactions at enrolment."""
    lists: Column
    crossed: Column
    """1 for a user who was also served another variant, as two merged ids can have been."""
    ratios: dict[Metric, tuple[Column, Column]]
    """Each metric is one sum over another. It leaves out users whose denominator is 0."""

    def sample(self, metric: Metric, chosen: NDArray[np.bool_]) -> Sample:
        numerator, denominator = self.ratios[metric]
        chosen = chosen & (denominator > 0)
        return Sample.of(numerator[chosen], denominator[chosen])


def cohort_of(outcomes: Outcomes, until: int) -> Cohort:
    rows = outcomes.users
    figures = np.array([row[2:] for row in rows], np.float64).reshape(-1, 7)
    enrolled, maturity, clicks, conversions, value, interactions, on_the_day = figures.T
    lists, slots, crossed = _served(outcomes)
    days = np.maximum((until - enrolled) / DAY, 1)
    everyone = np.ones(len(rows))
    ratios: dict[Metric, tuple[Column, Column]] = {
        "click_through": (clicks, slots),
        "conversion": (np.sign(conversions), everyone),
        "value": (value, everyone),
        "interactions_per_day": (interactions, days),
        "retention": (np.sign(on_the_day), everyone * (days >= RETENTION_DAY + 1)),
    }
    variants = np.array([row[1] for row in rows], np.str_)
    return Cohort(variants, enrolled, maturity, lists, crossed, ratios)


def _served(outcomes: Outcomes) -> Column:
    own = {row[0]: row[1] for row in outcomes.users}
    served = {user_id: [0, 0, 0] for user_id in own}
    for user_id, variant, lists, slots in outcomes.totals:
        if variant == own.get(user_id):
            served[user_id][0] += lists
            served[user_id][1] += slots
        elif user_id in own:
            served[user_id][2] = 1
    return np.array(list(served.values()), np.float64).reshape(-1, 3).T
