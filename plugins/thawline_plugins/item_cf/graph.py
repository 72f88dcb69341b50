"""Each item's neighbours: fitted rows, which stay mapped, under a bounded set of live rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import Floats, Ints, State, Vectors, compiled_in_place
from thawline_plugins.shared.repeats import holds

WIDTH = 128
"""The most neighbours that an item has."""

SPAN = 10
"""Events up to this many steps apart in a history make a pair."""

LIVE_ROWS = 32_768

OLDEST = 20.0
"""Half-lives after which evidence fades no further, so that a stale item keeps its neighbours."""

COUNT, DAMPING, LIVE = range(3)
"""Columns of `Graph.tallies`. `LIVE` is the item's live row, or 0 for none."""

OWNER, SIZE, SCALE, TOUCHED = range(4)
"""Columns of `Graph.heads`. A row's weights are in units of 2 ** `SCALE`."""

CLOCK, TICKS, HAND = range(3)
"""Cells of `Graph.dials`: the newest time, the same in half-lives, and the next row to reuse."""

Neighbours = NDArray[np.int32]


class Shape(NamedTuple):
    """What `fit` tunes. A pair scores weight ** power / (source's count ** a * target's ** b)."""

    half_life: float = np.inf
    """Of a pair's weight, in microseconds."""
    memory: float = 0.001
    """The weight of pairs that never fade, beside those that do."""
    recency: float = 0.7
    """What each step back in the user's history multiplies an item's say by."""
    backward: float = 0.15
    """The weight of a pair against its order."""
    nearness: float = 0.8
    """What each step between two events multiplies their pair's weight by."""
    target_damping: float = 0.3
    source_damping: float = 0.75
    shrink: float = 50.0
    """Added to both counts, so that a rare item's chance pairs count for less."""
    power: float = 0.85


class Rows(NamedTuple):
    """Row `r` is `neighbours[starts[r]:starts[r + 1]]`, in units of 2 ** `scales[r]`.

    Item `i` has row `2 * i`, which live events go on from. Where its pairs fade, row `2 * i + 1`
    holds them unfaded.
    """

    starts: Ints
    neighbours: Neighbours
    weights: Vectors
    scales: Floats

    @classmethod
    def empty(cls) -> "Rows":
        return cls(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, "f4"), np.zeros(0))


class Graph(NamedTuple):
    starts: Ints
    neighbours: Neighbours
    weights: Vectors
    scales: Floats
    tallies: Vectors
    heads: Floats
    live_neighbours: Neighbours
    live_weights: Vectors
    dials: Floats

    @classmethod
    def of(cls, rows: Rows, counts: Floats, clock: float, shape: Shape) -> "Graph":
        # Fitted arrays are always read-only views, so that Numba compiles each kernel once.
        fitted = Rows._make(np.broadcast_to(array, array.shape) for array in rows)
        tallies = np.zeros((len(counts), 3), np.float32)
        tallies[:, COUNT] = counts
        tallies[:, DAMPING] = (counts + shape.shrink) ** -shape.target_damping
        live = np.zeros((LIVE_ROWS, WIDTH), np.int32), np.zeros((LIVE_ROWS, WIDTH), np.float32)
        return cls(*fitted, tallies, np.zeros((LIVE_ROWS, 4)), *live, np.array([clock, 0.0, 1.0]))

    def holding(self, items: int, shape: Shape) -> "Graph":
        missing = np.zeros((max(items - len(self.tallies), 0), 3), np.float32)
        missing[:, DAMPING] = shape.shrink**-shape.target_damping
        return self._replace(tallies=np.concatenate((self.tallies, missing)))

    def snapshot(self) -> State:
        used = np.flatnonzero(self.heads[:, SIZE]).max(initial=0) + 1
        live = {name: getattr(self, name)[:used].copy() for name in _BY_LIVE_ROW}
        return {**live, "tallies": self.tallies.copy(), "dials": self.dials.copy()}

    def resumed(self, state: State) -> "Graph":
        for name in _BY_LIVE_ROW:
            getattr(self, name)[: len(state[name])] = state[name]
        return self._replace(tallies=np.array(state["tallies"]), dials=np.array(state["dials"]))


_BY_LIVE_ROW = ("heads", "live_neighbours", "live_weights")


@compiled_in_place
def repeats(earlier: Ints, item: int) -> bool:
    """Whether an event only repeats a recent one. It then makes no pairs."""
    return holds(earlier[-2 * SPAN :], item)


@compiled_in_place
def learn(
    graph: Graph, shape: Shape, items: Ints, times: Ints, item: int, time: int, weight: float
) -> None:
    """Pair an event with those around it in its user's history."""
    at = len(items)
    while at > 0 and times[at - 1] > time:
        at -= 1
    if repeats(items[:at], item):
        return
    tallies, heads, dials = graph.tallies, graph.heads, graph.dials
    neighbours, weights = graph.live_neighbours, graph.live_weights
    tallies[item, COUNT] += 1
    tallies[item, DAMPING] = (tallies[item, COUNT] + shape.shrink) ** -shape.target_damping
    # A long silence counts as one half-life, or the first event after it would erase the past.
    ahead = (time - dials[CLOCK]) / shape.half_life
    tick = dials[TICKS] + min(max(ahead, -OLDEST), 1.0)
    dials[CLOCK], dials[TICKS] = max(dials[CLOCK], time), max(dials[TICKS], tick)
    for step in range(max(at - SPAN, 0), min(at + SPAN, len(items))):
        if items[step] == item:
            continue
        first, second = (items[step], item) if step < at else (item, items[step])
        amount = min(weight, 1.0) * shape.nearness ** (at - 1 - step if step < at else step - at)
        for source, target, share in ((first, second, 1.0), (second, first, shape.backward)):
            row = int(tallies[source, LIVE]) or _revive(graph, source, tick)
            _add(heads[row], neighbours[row], weights[row], target, amount * share, tick, shape)


@compiled_in_place
def _add(
    head: Floats,
    neighbours: Neighbours,
    weights: Vectors,
    target: int,
    amount: float,
    tick: float,
    shape: Shape,
) -> None:
    size, head[TOUCHED] = int(head[SIZE]), 1.0
    if tick - head[SCALE] > OLDEST:
        fade = np.exp2((head[SCALE] - tick) * shape.power)
        for column in range(size):
            weights[column] = max(weights[column] * fade, 1e-12)
        head[SCALE] = tick
    amount *= np.exp2(tick - head[SCALE])
    # With no early exits, both searches are SIMD. Positive floats sort as their bits do.
    column = size
    for other in range(size):
        column = min(column, other if neighbours[other] == target else size)
    if column < size:
        weights[column] = (weights[column] ** (1 / shape.power) + amount) ** shape.power
        return
    if size == WIDTH:
        bits, weakest = weights.view(np.int32), 2**62
        for other in range(WIDTH):
            weakest = min(weakest, bits[other] * WIDTH + other)
        column = weakest % WIDTH
    neighbours[column], weights[column] = target, amount**shape.power
    head[SIZE] = min(size + 1, WIDTH)


@compiled_in_place
def _revive(graph: Graph, item: int, tick: float) -> int:
    """Copy an item's fitted row into a live one, whose last owner falls back on its own."""
    heads, row = graph.heads, int(graph.dials[HAND])
    while heads[row, TOUCHED]:
        heads[row, TOUCHED] = 0.0
        row = row % (len(heads) - 1) + 1
    graph.dials[HAND] = row % (len(heads) - 1) + 1
    if heads[row, SIZE]:
        graph.tallies[int(heads[row, OWNER]), LIVE] = 0
    graph.tallies[item, LIVE] = row
    start, size, scale = 0, 0, tick
    if 2 * item < len(graph.scales) and graph.starts[2 * item + 1] > graph.starts[2 * item]:
        start, scale = graph.starts[2 * item], graph.scales[2 * item]
        size = graph.starts[2 * item + 1] - start
    for column in range(size):
        graph.live_neighbours[row, column] = graph.neighbours[start + column]
        graph.live_weights[row, column] = graph.weights[start + column]
    heads[row, OWNER], heads[row, SIZE], heads[row, SCALE] = item, size, scale
    return row
