import numpy as np

from thawline.plugin import Floats, Ints


def scores_of(items: Ints, known: Ints, scores: Floats) -> Floats:
    """The scores of `items`, with NaN for those that are not among the distinct `known`."""
    if not len(known):
        return np.full(len(items), np.nan)
    order = known.argsort()
    rows = order[known[order[:-1]].searchsorted(items)]
    return np.where(known[rows] == items, scores[rows], np.nan)
