"""From a history to scores."""

import numpy as np

from thawline.plugin import Floats, Ints, Vectors, compiled, compiled_in_place
from thawline_plugins.item_cf.graph import (
    CHOICES,
    CLOCK,
    COUNT,
    DAMPING,
    LANDMARK,
    LIVE,
    OLDEST,
    RECENT,
    SCALE,
    SIZE,
    SPAN,
    TICKS,
    WIDTH,
    Graph,
    Hyperparameters,
    Neighbours,
    Support,
)
from thawline_plugins.shared import SEVERAL_USERS
from thawline_plugins.shared.cutoff import cutoff

UNEXPLAINED, PLAUSIBLE, SPECIFIC = range(3)
"""How well an item's strongest source explains it."""

_DEPTH = 32
_CELLS = 2 * WIDTH
_ORIGINS = _DEPTH * _CELLS
"""An origin is a source's age, which of its two rows, and the column, in one number."""

_MIN_SHARE = 0.3
_PLAUSIBLE_COSINE, _SPECIFIC_COSINE = 0.1, 0.5
_SPECIFIC_LIFT, _LIFT_USERS = 25, 5
_NO_SOURCE = -1
_FAINT = 0.02
_PATIENCE = 2.0
_TOTAL, _STRONGEST = range(2)


def new_scratch(items: int) -> Vectors:
    """Room for `gather` to add up in. It leaves it as it was."""
    return np.zeros((items, 2), np.float32)


@compiled
def gather(
    graph: Graph,
    params: Hyperparameters,
    scratch: Vectors,
    history: Ints,
    interest: Floats,
    last_time: int,
    repeat_odds: float,
    least_support: int,
    wanted: int,
) -> tuple[Ints, Floats, Ints, Ints]:
    """Every item that a history leads to, and its score.

    The leaders stand first: all that score as well as the best `wanted` new ones. The last two
    arrays say, for each of them, which item led there most, and how well that explains it.
    """
    starts, neighbours, weights, support, scales, item_stats, live_headers = graph[:7]
    live_neighbours, live_weights, live_support, scalars = graph[7:]
    items, size, recency = np.empty(2 * _DEPTH * WIDTH + len(history) + 1, np.int64), 0, 1.0
    # Today's fashions say little about a user who was last here long ago.
    absence = (
        max(scalars[CLOCK] - last_time, 0) / params.half_life / _PATIENCE if params.memory else 0
    )
    for age in range(min(len(history), _DEPTH)):
        source = history[-1 - age]
        weight = recency * interest[-1 - age]
        weight *= (item_stats[source, COUNT] + params.shrink) ** -params.source_damping
        live = int(item_stats[source, LIVE])
        if live:
            factor = weight * _fade(live_headers[live, SCALE] - scalars[TICKS] - absence, params)
            found = live_neighbours[live, : int(live_headers[live, SIZE])]
            pairs = found, live_weights[live], live_support[live]
            size = _spread(*pairs, least_support, factor, age * _CELLS, scratch, items, size)
        for row in range(2 * source + (live > 0), min(2 * source + 2, len(scales))):
            if row % 2:
                factor = weight * params.memory * _fade(scales[row], params)
            else:
                factor = weight * _fade(scales[row] - scalars[TICKS] - absence, params)
            cells = slice(starts[row], starts[row + 1])
            fitted = neighbours[cells], weights[cells], support[cells]
            origin = age * _CELLS + row % 2 * WIDTH
            size = _spread(*fitted, least_support, factor, origin, scratch, items, size)
        recency *= params.recency
        if recency < _FAINT:
            break

    # What is similar does not depend on what is trending.
    mass, trend = 0.0, 0.0 if least_support else params.trend
    trend *= np.exp2(scalars[LANDMARK] - scalars[TICKS])
    for item in items[:size]:
        total = scratch[item, _TOTAL]
        scratch[item, _STRONGEST] *= scratch[item, _STRONGEST] >= np.float32(_MIN_SHARE) * total
        if trend:
            total *= np.sqrt(np.float32(1 + trend * item_stats[item, RECENT]))
        scratch[item, _TOTAL] = total * item_stats[item, DAMPING]
        mass += scratch[item, _TOTAL]
    size = _add_own(history, interest, repeat_odds * (mass or 1.0), scratch, items, size)
    ordered, scores, tags, leading = _collect(items[:size], history, scratch, wanted)
    sources, links = ordered[:leading].copy(), np.full(leading, UNEXPLAINED)
    for at in range(leading):
        if tags[at] > 0:
            age, cell = divmod(tags[at] % _ORIGINS, _CELLS)
            sources[at] = history[-1 - age]
            links[at] = _link(graph, sources[at], ordered[at], cell)
        elif tags[at] == 0:
            sources[at] = _NO_SOURCE
    return ordered, scores, sources, links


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
def _link(graph: Graph, source: int, target: int, cell: int) -> int:
    """Judge a pair by its users, against the number that the two items' popularity would give."""
    live, (lasting, column) = int(graph.item_stats[source, LIVE]), divmod(cell, WIDTH)
    if live and not lasting:
        users = graph.live_support[live, column]
    else:
        users = graph.support[graph.starts[2 * source + lasting] + column]
    counts = graph.item_stats[source, COUNT] * graph.item_stats[target, COUNT]
    if users < max(SEVERAL_USERS, _PLAUSIBLE_COSINE * np.sqrt(counts)):
        return UNEXPLAINED
    by_chance = counts * 2 * SPAN / graph.scalars[CHOICES]
    least = min(_SPECIFIC_COSINE * np.sqrt(counts), max(_SPECIFIC_LIFT * by_chance, _LIFT_USERS))
    return SPECIFIC if users >= least else PLAUSIBLE


@compiled_in_place
def _fade(octaves: float, params: Hyperparameters) -> float:
    return float(np.exp2(max(octaves, -2 * OLDEST) * params.power))


@compiled_in_place
def _spread(
    neighbours: Neighbours,
    weights: Vectors,
    support: Support,
    least_support: int,
    weight: float,
    origin: int,
    scratch: Vectors,
    items: Ints,
    size: int,
) -> int:
    # No branches, which would be mispredicted: the strongest part has its origin in its low bits.
    bits, factor, least = scratch.view(np.int32), np.float32(weight), np.float32(1e-30)
    for column in range(len(neighbours)):
        if least_support and support[column] < least_support:
            continue
        item, part = np.uint32(neighbours[column]), np.float32(factor * weights[column] + least)
        items[np.uint32(size)] = item
        size += bits[item, _STRONGEST] == 0
        scratch[item, _TOTAL] += part
        tagged = part.view(np.int32) & -_ORIGINS | origin + column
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
    scores, ordered, tags = np.empty(size), np.empty(size, np.int64), np.empty(size, np.int64)
    for at in range(size):
        scores[at] = scratch[items[at], _TOTAL] * (bits[items[at], _STRONGEST] >= 0)
    bar, front, back = cutoff(scores, wanted), 0, size - 1
    for item in items:
        score, tagged = scratch[item, _TOTAL], bits[item, _STRONGEST]
        leads = score >= bar
        at = front if leads else back
        front, back = front + leads, back - 1 + leads
        ordered[at], scores[at], tags[at] = item, score, tagged
        bits[item, _TOTAL] = bits[item, _STRONGEST] = 0
    for item in history:
        bits[item, _STRONGEST] = 0
    return ordered, scores, tags, front
