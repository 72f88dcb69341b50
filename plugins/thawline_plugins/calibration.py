"""Makes a list's topics match the user's own (Steck, 2018), and explores after a sudden shift."""

import numpy as np
from pydantic import Field

from thawline.plugin import Floats, Ints, Options, Query, Ranking, Reranker, Vectors, compiled

_PRIOR_EVENTS = 3
_SMOOTHING = 0.05
_EXPLORED_POOL = 50


class CalibrationOptions(Options):
    strength: float = Field(
        0.2, ge=0, le=1, description="0 keeps the order, 1 matches the user's topics only."
    )
    shift_strength: float = Field(
        0.3, ge=0, le=1, description="The strength while a sudden shift is fresh."
    )
    explore: float = Field(
        0.1, ge=0, le=1, description="The share of a list that explores after a sudden shift."
    )


class Calibration(Reranker):
    """Matches a list's topics to the user's, and explores after a sudden shift."""

    options: CalibrationOptions
    inline = True

    def rerank(self, query: Query, ranking: Ranking) -> Ranking:
        taste, events = query.taste, query.history.count
        since = taste.since_shift
        strength = self.options.shift_strength if since else self.options.strength
        if strength and events:
            target, shares = taste.compare(ranking.items, query.now)
            # A click or two is not yet a distribution.
            strength *= events / (events + _PRIOR_EVENTS)
            ranking = ranking.take(_calibrated_order(target, shares, query.count, strength))
        return self._explore(query, ranking, since) if since else ranking

    def _explore(self, query: Query, ranking: Ranking, since: int) -> Ranking:
        """Give the last slots to items drawn at random from around the new interest."""
        slots = min(round(self.options.explore * query.count), query.count - 1)
        if not slots or len(ranking) < query.count:
            return ranking
        likeness = self.catalogue.likeness(query.history.items[-since:], np.ones(since), ())
        pool = query.top(*likeness.nearest(_EXPLORED_POOL + since)).items
        pool = pool[~np.isin(pool, ranking.items[: query.count])]
        if not len(items := query.rng.permutation(pool)[:slots]):
            return ranking
        drawn = Ranking(items, np.zeros(len(items)), "Something new to try", self.name)
        return ranking.take(slice(query.count - len(items))).then(drawn).then(ranking)


@compiled
def _calibrated_order(target: Floats, shares: Vectors, count: int, strength: float) -> Ints:
    """Fill each slot with the item that best trades its rank against the list's KL divergence."""
    size = len(shares)
    # Ranks, unlike scores, mean the same for every strategy.
    relevance = -(1 - strength) * np.log(np.arange(1, size + 1))
    order, taken = np.empty(size, np.int64), np.zeros(size, np.bool_)
    list_mass = target * _SMOOTHING * count
    for slot in range(size):
        best, best_value = -1, -np.inf
        for row in range(size):
            if taken[row]:
                continue
            if slot >= count:
                best = row
                break
            gain, known = 0.0, 0.0
            for topic in range(len(target)):
                known += shares[row, topic]
                if shares[row, topic] and list_mass[topic] > 0:
                    gain += target[topic] * np.log1p(shares[row, topic] / list_mass[topic])
            # Scaled so that a topic at its target share gains about 1, like an item without topics.
            gain = gain * (slot + 1 + _SMOOTHING * count) if known else 1.0
            value = relevance[row] + 4 * strength * gain
            if value > best_value:
                best, best_value = row, value
        order[slot], taken[best] = best, True
        for topic in range(len(target)):
            list_mass[topic] += shares[best, topic]
    return order
