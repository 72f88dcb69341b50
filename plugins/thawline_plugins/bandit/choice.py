"""How the first source's order, click rates and novelty weigh against each other."""

import numpy as np

from thawline.plugin import Flags, Floats, Ints, compiled, compiled_in_place, contains

_OPTIMISM = 1.5
"""Standard deviations added to a click rate, or an unlucky start would bury a good item."""


@compiled
def contenders(proposed: Ints, wildcards: Ints, allowed: Flags) -> Ints:
    """The proposed items, and then the allowed wildcards that are not among them."""
    items, size = np.empty(len(proposed) + len(wildcards), np.int64), len(proposed)
    for at in range(size):
        items[at] = proposed[at]
    for at, item in enumerate(wildcards):
        items[size] = item
        size += allowed[at] and not contains(items[:size], item)
    return items[:size]


@compiled
def hints(published: Ints, likeness: Floats, ranks: Floats, count: int, half_life: float) -> Floats:
    """The click rate to expect of `contenders` before any evidence, as a multiple of the usual.

    It is higher for an item that the first source favours, or that is new and like its leaders.
    """
    expected, newest = np.empty(len(published)), -np.inf
    for time in published:
        newest = max(newest, time)
    for at in range(len(published)):
        alike = likeness[at] if likeness[at] > 0 else 0.0
        expected[at] = (1 + alike) / (1 + (newest - published[at]) / half_life)
        if at < len(ranks):
            expected[at] = max(expected[at], 1.5 * count / (count + ranks[at, 0]))
    return expected


@compiled
def merits(
    shapes: Floats, rates: Floats, ranks: Floats, count: int, limit: int, trust: float
) -> Floats:
    """A geometric mean of each item's standing in the first source and its optimistic rate."""
    scores = np.empty(len(ranks))
    for row in range(len(ranks)):
        bound = (shapes[row] + _OPTIMISM * np.sqrt(shapes[row])) / rates[row]
        standing = count / (count + min(ranks[row, 0], limit))
        scores[row] = bound * (standing / bound) ** (1 / (1 + trust))
    return scores


@compiled_in_place
def put_best_first(
    items: Ints, shapes: Floats, rates: Floats, z_scores: Floats, kept: Ints, count: int
) -> int:
    """Move to the front the items, not `kept`, whose click rates are best at their `z_scores`.

    It says how many it found, which is at most `count`.
    """
    for at, shape in enumerate(shapes):
        # Wilson and Hilferty: the cube root of a Gamma variable is close to normal.
        draw = shape * (1 - 1 / (9 * shape) + z_scores[at] / (3 * np.sqrt(shape))) ** 3 / rates[at]
        z_scores[at] = -np.inf if contains(kept, items[at]) else draw
    for place in range(count):
        for at in range(place, len(items)):
            if z_scores[at] > z_scores[place]:
                items[place], items[at] = items[at], items[place]
                z_scores[place], z_scores[at] = z_scores[at], z_scores[place]
        if place == len(items) or z_scores[place] == -np.inf:
            return place
    return count
