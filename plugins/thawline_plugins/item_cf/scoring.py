"""From a history to scores."""

import numpy as np

from thawline.plugin import Floats, Ints, Vectors, compiled, compiled_in_place
from thawline_plugins.item_cf.graph import (
    CLOCK,
    COUNT,
    DAMPING,
    LIVE,
    OLDEST,
    SCALE,
    SIZE,
    TICKS,
    WIDTH,
    Graph,
    Neighbours,
    Shape,
)
from thawline_plugins.shared.cutoff import cutoff

_DEPTH = 32
_FAINT = 0.02
_PATIENCE = 2.0
_TOTAL, _STRONGEST = range(2)


def new_scratch(items: int) -> Vectors:
    """Room for `gather` to add up in. It leaves it as it was."""
    return np.zeros((items, 2), np.float32)


@compiled
def gather(
    graph: Graph,
    shape: Shape,
    scratch: Vectors,
    history: Ints,
    interest: Floats,
    last_time: int,
    repeat_odds: float,
    wanted: int,
) -> tuple[Ints, Floats, Ints, int]:
    """Every item that a history leads to, its score and the item that led there most.

    The last value says how many stand first: all that score as well as the best `wanted` new ones.
    """
    starts, neighbours, weights, scales, tallies, heads, live_neighbours, live_weights, dials = (
        graph
    )
    items, size, say = np.empty(2 * _DEPTH * WIDTH + len(history) + 1, np.int64), 0, 1.0
    # Today's fashions say little about a user who was last here long ago.
    absence = max(dials[CLOCK] - last_time, 0) / shape.half_life / _PATIENCE if shape.memory else 0
    for age in range(min(len(history), _DEPTH)):
        source = history[-1 - age]
        weight = say * interest[-1 - age]
        weight *= (tallies[source, COUNT] + shape.shrink) ** -shape.source_damping
        live = int(tallies[source, LIVE])
        if live:
            factor = weight * _fade(heads[live, SCALE] - dials[TICKS] - absence, shape)
            found = live_neighbours[live, : int(heads[live, SIZE])]
            size = _spread(found, live_weights[live], factor, age, scratch, items, size)
        for row in range(2 * source + (live > 0), min(2 * source + 2, len(scales))):
            if row % 2:
                factor = weight * shape.memory * _fade(scales[row], shape)
            else:
                factor = weight * _fade(scales[row] - dials[TICKS] - absence, shape)
            start, end = starts[row], starts[row + 1]
            size = _spread(
                neighbours[start:end], weights[start:end], factor, age, scratch, items, size
            )
        say *= shape.recency
        if say < _FAINT:
            break

    mass = 0.0
    for at in range(size):
        scratch[items[at], _TOTAL] *= tallies[items[at], DAMPING]
        mass += scratch[items[at], _TOTAL]
    size = _add_own(history, interest, repeat_odds * (mass or 1.0), scratch, items, size)
    return _collect(items[:size], history, scratch, wanted)


@compiled
def look_up(items: Ints, scores: Floats, asked: Ints, scratch: Vectors) -> Floats:
    found = np.empty(len(asked))
    for at in range(len(items)):
        scratch[items[at], _TOTAL] = scores[at]
    for at in range(len(asked)):
        found[at] = scratch[asked[at], _TOTAL] or np.nan
    for item in items:
        scratch[item, _TOTAL] = 0
    return found


@compiled_in_place
def _fade(octaves: float, shape: Shape) -> float:
    return float(np.exp2(max(octaves, -2 * OLDEST) * shape.power))


@compiled_in_place
def _spread(
    neighbours: Neighbours,
    weights: Vectors,
    weight: float,
    age: int,
    scratch: Vectors,
    items: Ints,
    size: int,
) -> int:
    # No branches, which would be mispredicted: the strongest part carries its age in its low bits.
    bits, factor, least = scratch.view(np.int32), np.float32(weight), np.float32(1e-30)
    for column in range(len(neighbours)):
        item, part = np.uint32(neighbours[column]), np.float32(factor * weights[column] + least)
        items[np.uint32(size)] = item
        size += bits[item, _STRONGEST] == 0
        scratch[item, _TOTAL] += part
        tagged = part.view(np.int32) & -_DEPTH | age
        bits[item, _STRONGEST] = max(bits[item, _STRONGEST], tagged)
    return size


@compiled_in_place
def _add_own(
    history: Ints, interest: Floats, mass: float, scratch: Vectors, items: Ints, size: int
) -> int:
    """Share `mass` among the user's own items, by how often and how lately they were chosen."""
    if mass:
        mass /= np.log1p(len(history) / _DEPTH) + 1e-9
        for age in range(len(history)):
            item = history[-1 - age]
            items[size] = item
            size += scratch[item, _TOTAL] == 0
            scratch[item, _TOTAL] += max(mass * interest[-1 - age] / (age + _DEPTH), 1e-30)
    return size


@compiled
def _collect(
    items: Ints, history: Ints, scratch: Vectors, wanted: int
) -> tuple[Ints, Floats, Ints, int]:
    bits, size = scratch.view(np.int32), len(items)
    for item in history:
        bits[item, _STRONGEST] = -1
    scores, ordered, sources = np.empty(size), np.empty(size, np.int64), np.empty(size, np.int64)
    for at in range(size):
        scores[at] = scratch[items[at], _TOTAL] * (bits[items[at], _STRONGEST] >= 0)
    bar, front, back = cutoff(scores, wanted), 0, size - 1
    for item in items:
        score, tagged = scratch[item, _TOTAL], bits[item, _STRONGEST]
        leads = score >= bar
        at = front if leads else back
        front, back = front + leads, back - 1 + leads
        ordered[at], scores[at] = item, score
        sources[at] = item if tagged < 0 else history[len(history) - 1 - (tagged & _DEPTH - 1)]
        bits[item, _TOTAL] = bits[item, _STRONGEST] = 0
    for item in history:
        bits[item, _STRONGEST] = 0
    return ordered, scores, sources, front
