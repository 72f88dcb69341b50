"""How the first source's order, click rates and novelty weigh against each other."""

import numpy as np

from thawline.plugin import Floats, Ints, compiled, compiled_in_place


@compiled
def merits(
    shapes: Floats, rates: Floats, ranks: Floats, count: int, limit: int, trust: float
) -> Floats:
    """A geometric mean of each item's standing in the first source and a hopeful click rate."""
    scores = np.empty(len(shapes))
    for row in range(len(shapes)):
        hope = (shapes[row] + np.sqrt(shapes[row])) / rates[row]
        standing = count / (count + min(ranks[row, 0], limit))
        scores[row] = hope * (standing / hope) ** (1 / (1 + trust))
    return scores


@compiled
def contenders(proposed: Ints, wildcards: Ints, kept: Ints) -> Ints:
    """The proposed items, in their order, and then the wildcards, less those that are `kept`."""
    items, size = np.empty(len(proposed) + len(wildcards), np.int64), 0
    for at in range(len(items)):
        wild = at >= len(proposed)
        items[size] = wildcards[at - len(proposed)] if wild else proposed[at]
        taken = False
        for other in range(len(kept)):
            taken |= kept[other] == items[size]
        for other in range(size if wild else 0):
            taken |= items[other] == items[size]
        size += not taken
    return items[:size]


@compiled
def hints(
    items: Ints,
    published: Ints,
    likeness: Floats,
    proposed: Ints,
    ranks: Floats,
    count: int,
    half_life: float,
) -> Floats:
    """The click rate to expect of `contenders` before any evidence, as a multiple of the usual.

    It is higher for an item that the first source favours, or that is new and like its leaders.
    """
    expected, newest, row = np.empty(len(items)), -np.inf, 0
    for time in published:
        newest = max(newest, time)
    for at in range(len(items)):
        alike = likeness[at] if likeness[at] > 0 else 0.0
        expected[at] = (1.0 + alike) / (1 + (newest - published[at]) / half_life)
        while row < len(proposed) and proposed[row] != items[at]:
            row += 1
        if row < len(proposed):
            expected[at] = max(expected[at], 2 * count / (count + ranks[row, 0]))
    return expected


@compiled_in_place
def put_best_first(items: Ints, shapes: Floats, rates: Floats, luck: Floats, count: int) -> int:
    """Move to the front up to `count` items whose click rates, `luck` deviations up, are best."""
    for at, shape in enumerate(shapes):
        # Wilson and Hilferty: the cube root of a Gamma variable is close to normal.
        luck[at] = shape * (1 - 1 / (9 * shape) + luck[at] / (3 * np.sqrt(shape))) ** 3 / rates[at]
    for place in range(min(count, len(items))):
        for at in range(place, len(items)):
            if luck[at] > luck[place]:
                items[place], items[at] = items[at], items[place]
                luck[place], luck[at] = luck[at], luck[place]
    return min(count, len(items))
