"""A language model's guess at each item's appeal, as a prior on its popularity."""

from typing import NamedTuple

import numpy as np

from thawline.plugin import (
    DAY,
    HOUR,
    MAX_APPEAL,
    Appeal,
    Catalogue,
    Events,
    Floats,
    Ints,
    Query,
    first_choices,
    top_k,
)

MOST_VOTES = 5.0
"""No item starts with more, so a handful of real users overrule any note."""

_USUAL_SLOPE, _SLOPE_SPREAD = 0.6, 0.25
"""With a capable model, each point of appeal nearly doubles an item's audience."""
_ODDS_OF_USE = 3.0
"""Before any event, that a model's notes are worth something."""
_FRESH_BOOST, _FRESH_HALF_LIFE, _FRESH_FOR = 1_000.0, 6 * HOUR, 4 * DAY
"""How much likelier an item is at its `publish_time`."""
_LEADERS = 2_048
_LEAST_LIFT = 0.2


class PriorVotes(NamedTuple):
    """The votes that items start with: the parameters of a Dirichlet prior."""

    by_item: Floats
    """NaN without notes, or if not yet published. The last entry stands for all later items."""
    total: float
    mean: float
    leaders: Ints

    def of(self, items: Ints, default: float = np.nan) -> Floats:
        votes = self.by_item.take(items, mode="clip")
        votes[np.isnan(votes)] = default
        return votes


class AppealPrior:
    """An item is expected to be chosen in proportion to exp(slope × appeal)."""

    def __init__(self, catalogue: Catalogue, enabled: bool = True) -> None:
        self.slope = _USUAL_SLOPE
        self._catalogue, self._enabled = catalogue, enabled
        self._latest: tuple[Appeal, tuple[int, int], PriorVotes] | None = None

    @property
    def appeal(self) -> Appeal | None:
        """None where there are no notes, or training has found them to be worth nothing."""
        return self._catalogue.appeal if self._enabled and self.slope else None

    def fit(self, liked: Events) -> float:
        self.slope, self._latest = _USUAL_SLOPE, None
        if appeal := self.appeal:
            users = np.bincount(liked.items[first_choices(liked)], minlength=len(self._catalogue))
            self.slope = _slope(appeal.scores[appeal.ranked], users[appeal.ranked])
        return self.slope

    def lift(self, items: Ints) -> Floats:
        """The click rate to expect of each item, as a multiple of the median item's.

        Rates differ less than audiences do, and even an item with no appeal must get its trial.
        """
        if not (appeal := self.appeal):
            return np.ones(len(items))
        return np.fmax(np.exp(self.slope / 2 * (appeal.of(items) - appeal.median)), _LEAST_LIFT)

    def votes(self, query: Query) -> PriorVotes | None:
        """The same object for as long as neither the notes nor the hour change."""
        if not (appeal := self.appeal):
            return None
        present = min(query.now, query.clock or query.now)
        hours = (present // HOUR, query.now // HOUR + 1) if len(appeal.dated) else (0, 0)
        if not (self._latest and self._latest[0] is appeal and self._latest[1] == hours):
            self._latest = appeal, hours, self._votes(appeal, hours[0] * HOUR, hours[1] * HOUR)
        return self._latest[2]

    def _votes(self, appeal: Appeal, present: int, until: int) -> PriorVotes:
        odds, times = np.exp(self.slope * (appeal.scores - MAX_APPEAL)), appeal.publish_times
        np.fmax(odds, 0, out=odds)
        odds[appeal.dated[times >= until]] = 0
        total = odds.sum()
        rows = np.flatnonzero(times > present - _FRESH_FOR)
        ages = np.maximum(present - times[rows], 0)
        odds[appeal.dated[rows]] *= 1 + _FRESH_BOOST * np.exp2(-ages / _FRESH_HALF_LIFE)
        odds *= total / (odds.sum() or 1)  # fresh items gain what the others lose
        votes = MOST_VOTES * odds / (1 + odds)
        total = float(votes.sum()) or 1.0
        votes[odds == 0] = np.nan
        return PriorVotes(votes, total, total / len(appeal.ranked), top_k(votes, _LEADERS))


def _slope(appeal: Floats, users: Ints) -> float:
    """The posterior mean under a spike-and-slab prior, or 0 if the spike is the likelier.

    The estimate is by the method of moments, and its error is that under shuffled notes, which
    allows for a few hits having most of the events.
    """
    if not (users.any() and appeal.var()):
        return _USUAL_SLOPE
    shares = users / users.sum()
    estimate = (shares @ appeal - appeal.mean()) / appeal.var()
    error = shares @ shares / appeal.var()  # as variances, like `spread`
    spread = _SLOPE_SPREAD**2 + error
    useless = -(estimate**2) / error - np.log(error)
    useful = -((estimate - _USUAL_SLOPE) ** 2) / spread - np.log(spread) + 2 * np.log(_ODDS_OF_USE)
    slope = _USUAL_SLOPE + (estimate - _USUAL_SLOPE) * _SLOPE_SPREAD**2 / spread
    return max(float(slope), 0.0) if useful > useless else 0.0
