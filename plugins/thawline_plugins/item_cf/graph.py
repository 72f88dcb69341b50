"""Each item's neighbours: fitted rows, which stay mapped, under a bounded set of live rows.

A user adds to a pair once. The largest such contribution stays pending, outside the rows, so a
pair needs two users. Only where the source is too rare to reach many lists does one user suffice.
"""

import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import (
    Counters,
    Floats,
    Ints,
    State,
    Vectors,
    compiled_in_place,
    contains,
    read_only,
    writable,
)
from thawline.plugin.counters import claim

WIDTH = 128
"""The most neighbours that an item has."""

SPAN = 10
"""Events up to this many steps apart in a history make a pair."""

LIVE_ROWS = 32_768

OLDEST = 20.0
"""Half-lives after which evidence fades no further, so that a stale item keeps its neighbours."""

MAX_SUPPORT = 2**16 - 1

_STATS = 7
COUNT, DAMPING, LIVE, RECENT, RECENT_PENDING, LINKER, LINKS = range(_STATS)
"""Columns of `Graph.item_stats`. `LIVE` is the item's live row, or 0 for none. `RECENT` is its
faded count without the newest user, who is pending; both are in units of 2 ** `LANDMARK`.
`LINKER` is the last user to lead a rare item to this one, and `LINKS` how often in a row."""

OWNER, SIZE, SCALE, TOUCHED = range(4)
"""Columns of `Graph.live_headers`. A row's weights are in units of 2 ** `SCALE`."""

CLOCK, TICKS, NEWEST, NEWEST_USER, LANDMARK, CHOICES, NEXT_ROW = range(7)
"""Cells of `Graph.scalars`: the newest time that two users have reached, the same in half-lives,
the newest event's time and user, a past tick, the sum of all counts, and the next row to reuse."""

_RARE_SHARE = 0.02 / (2 * SPAN)
_LEVEL_OFFSET = 100.0  # keeps a pending pair's level above 0, which marks a free row

Neighbours = NDArray[np.int32]
Support = NDArray[np.uint16]


class Hyperparameters(NamedTuple):
    """What `fit` tunes. A pair scores weight ** power / (source's count ** a * target's ** b)."""

    half_life: float = np.inf
    """Of a pair's weight, in microseconds."""
    memory: float = 0.001
    """The weight of pairs that never fade, beside those that do."""
    recency: float = 0.7
    """What each step back in the user's history multiplies an item's weight by."""
    backward: float = 0.15
    """The weight of a pair against its order."""
    nearness: float = 0.8
    """What each step between two events multiplies their pair's weight by."""
    target_damping: float = 0.3
    source_damping: float = 0.75
    shrink: float = 50.0
    """Added to both counts, so that a rare item's chance pairs count for less."""
    power: float = 0.85
    trend: float = 0.0
    """A target's score is multiplied by sqrt(1 + trend * its faded count)."""


class Rows(NamedTuple):
    """A CSR matrix: row `r` is `neighbours[starts[r]:starts[r + 1]]`, in units of 2 ** `scales[r]`.

    Item `i` has row `2 * i`, which live events go on from. Where its pairs fade, row `2 * i + 1`
    holds them unfaded. `support` is the number of users behind each pair.
    """

    starts: Ints
    neighbours: Neighbours
    weights: Vectors
    support: Support
    scales: Floats

    @classmethod
    def allocate(cls, rows: int = 0, size: int = 0) -> "Rows":
        cells = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.uint16)
        return cls(np.zeros(rows + 1, np.int64), *cells, np.zeros(rows))

    def trimmed(self) -> "Rows":
        used = slice(self.starts[-1])
        cells = self.neighbours[used], self.weights[used], self.support[used]
        return Rows(self.starts, *cells, self.scales)


class Graph(NamedTuple):
    starts: Ints
    neighbours: Neighbours
    weights: Vectors
    support: Support
    scales: Floats
    item_stats: Vectors
    live_headers: Floats
    live_neighbours: Neighbours
    live_weights: Vectors
    live_support: Support
    scalars: Floats

    @classmethod
    def empty(cls, counts: Floats, params: Hyperparameters) -> "Graph":
        item_stats, scalars = np.zeros((len(counts), _STATS), np.float32), np.zeros(7)
        item_stats[:, COUNT] = counts
        item_stats[:, DAMPING] = (counts + params.shrink) ** -params.target_damping
        scalars[CHOICES], scalars[NEXT_ROW] = counts.sum(), 1
        live = _live_rows(np.int32), _live_rows(np.float32), _live_rows(np.uint16)
        return cls(
            *_read_only(Rows.allocate()), item_stats, np.zeros((LIVE_ROWS, 4)), *live, scalars
        )

    def over(self, rows: Rows) -> "Graph":
        return self._replace(**_read_only(rows)._asdict())

    def grown(self, items: int, params: Hyperparameters) -> "Graph":
        if items <= len(self.item_stats):
            return self
        missing = np.zeros((items - len(self.item_stats), _STATS), np.float32)
        missing[:, DAMPING] = params.shrink**-params.target_damping
        return self._replace(item_stats=np.concatenate((self.item_stats, missing)))

    def snapshot(self) -> State:
        used = np.flatnonzero(self.live_headers[:, SIZE]).max(initial=0) + 1
        live = {name: getattr(self, name)[:used].copy() for name in _BY_LIVE_ROW}
        return {**live, "item_stats": self.item_stats.copy(), "scalars": self.scalars.copy()}

    def resumed(self, state: State) -> "Graph":
        for name in _BY_LIVE_ROW:
            getattr(self, name)[: len(state[name])] = state[name]
        item_stats, scalars = writable(state["item_stats"]), np.array(state["scalars"])
        return self._replace(item_stats=item_stats, scalars=scalars)


_BY_LIVE_ROW = ("live_headers", "live_neighbours", "live_weights", "live_support")


def _live_rows(cell: type[np.generic]) -> NDArray[Any]:
    """Zeros that take memory only once they are used, which `np.zeros` does not promise."""
    pages = mmap.mmap(-1, LIVE_ROWS * WIDTH * np.dtype(cell).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, cell).reshape(LIVE_ROWS, WIDTH)


def _read_only(rows: Rows) -> Rows:
    """As mapped rows are, so that Numba compiles each kernel once."""
    return Rows._make(read_only(np.asarray(array)) for array in rows)


def new_pending() -> Counters:
    """By source and target: the log2 of the pending contribution. The smallest make room."""
    return Counters.empty(1, [np.inf])


@compiled_in_place
def is_rare(count: float, choices: float) -> bool:
    """The 2 * SPAN such items that a user can pair with one target make up 2% of all choices."""
    return count <= _RARE_SHARE * choices


@compiled_in_place
def tick_of(scalars: Floats, user: int, time: int, half_life: float) -> float:
    """An event's time in half-lives. It takes two users to move the clock on."""
    if user != scalars[NEWEST_USER]:
        reached = max(min(time, scalars[NEWEST]), scalars[CLOCK])
        # A long silence counts as one half-life, or the first events after it would erase the past.
        scalars[TICKS] += min((reached - scalars[CLOCK]) / half_life, 1.0)
        scalars[CLOCK] = reached
    if time >= scalars[NEWEST]:
        scalars[NEWEST], scalars[NEWEST_USER] = time, user
    return float(scalars[TICKS] + min(max((time - scalars[CLOCK]) / half_life, -OLDEST), 1.0))


@compiled_in_place
def count_recent(stats: Vectors, scalars: Floats, item: int, tick: float) -> None:
    if tick - scalars[LANDMARK] > 4 * OLDEST:
        fade, scalars[LANDMARK] = np.exp2(scalars[LANDMARK] - tick), tick
        for other in range(len(stats)):
            stats[other, RECENT] *= fade
            stats[other, RECENT_PENDING] *= fade
    amount, pending = np.exp2(tick - scalars[LANDMARK]), stats[item, RECENT_PENDING]
    stats[item, RECENT] += min(amount, pending)
    stats[item, RECENT_PENDING] = max(amount, pending)


@compiled_in_place
def learn(
    graph: Graph,
    pending: Counters,
    params: Hyperparameters,
    items: Ints,
    times: Ints,
    user: int,
    item: int,
    time: int,
    weight: float,
) -> None:
    """Pair a user's first event on an item with those around it."""
    stats, scalars = graph.item_stats, graph.scalars
    stats[item, COUNT] += 1
    stats[item, DAMPING] = (stats[item, COUNT] + params.shrink) ** -params.target_damping
    scalars[CHOICES] += 1
    tick, at = tick_of(scalars, user, time, params.half_life), len(items)
    count_recent(stats, scalars, item, tick)
    while at > 0 and times[at - 1] > time:
        at -= 1
    start = max(at - SPAN, 0)
    for step in range(start, min(at + SPAN, len(items))):
        if contains(items[step + 1 : at] if step < at else items[start:step], items[step]):
            continue
        first, second = (items[step], item) if step < at else (item, items[step])
        amount = min(weight, 1.0) * params.nearness ** (at - 1 - step if step < at else step - at)
        for source, target, share in ((first, second, 1.0), (second, first, params.backward)):
            level, users = tick + np.log2(amount * share), 1
            rare = is_rare(stats[source, COUNT], scalars[CHOICES])
            if not (rare and _take_link(stats[target], user)):
                level, users = _exchange(pending, source, target, level), 2
            if level > -_LEVEL_OFFSET:
                row = int(stats[source, LIVE]) or _make_live(graph, source, tick)
                _add(graph, row, target, level, users, tick, params.power)


@compiled_in_place
def learn_each(
    graph: Graph,
    pending: Counters,
    params: Hyperparameters,
    items: Ints,
    times: Ints,
    choices: Floats,
) -> None:
    """`learn` for histories laid end to end, since handing the graph over costs as much.

    `choices` has five numbers for each: its length, and the user, item, time and weight.
    """
    end = 0
    for at in range(0, len(choices), 5):
        start, end = end, end + int(choices[at])
        user, item, time = int(choices[at + 1]), int(choices[at + 2]), int(choices[at + 3])
        learn(
            graph,
            pending,
            params,
            items[start:end],
            times[start:end],
            user,
            item,
            time,
            choices[at + 4],
        )


@compiled_in_place
def _take_link(stats: Vectors, user: int) -> bool:
    """One visit leads 2 * SPAN items to a target. A user who keeps coming back gets no more."""
    stats[LINKS] = stats[LINKS] + 1 if stats[LINKER] == user else 1
    stats[LINKER] = user
    return bool(stats[LINKS] <= 2 * SPAN)


@compiled_in_place
def _exchange(pending: Counters, source: int, target: int, level: float) -> float:
    """Keep the larger of this and the pending level, and return the other."""
    row = claim(pending.keys, pending.rows, pending.unit, source, target)
    kept = pending.rows[row, 0] - _LEVEL_OFFSET
    pending.rows[row, 0] = max(kept, level) + _LEVEL_OFFSET
    return float(min(kept, level))


@compiled_in_place
def _add(
    graph: Graph, row: int, target: int, level: float, users: int, tick: float, power: float
) -> None:
    """Add 2 ** `level` to a pair. `users` is the support that it starts with, if it is new."""
    header, neighbours = graph.live_headers[row], graph.live_neighbours[row]
    weights, support = graph.live_weights[row], graph.live_support[row]
    size, header[TOUCHED] = int(header[SIZE]), 1.0
    if tick - header[SCALE] > OLDEST:
        fade = np.exp2((header[SCALE] - tick) * power)
        for column in range(size):
            weights[column] = max(weights[column] * fade, 1e-12)
        header[SCALE] = tick
    amount = np.exp2(level - header[SCALE])
    # With no early exits, both searches are SIMD. Positive floats sort as their bits do.
    column = size
    for other in range(size):
        column = min(column, other if neighbours[other] == target else size)
    if column < size:
        weights[column] = (weights[column] ** (1 / power) + amount) ** power
        support[column] = min(support[column] + 1, MAX_SUPPORT)
        return
    if size == WIDTH:
        bits, weakest = weights.view(np.int32), 2**62
        for other in range(WIDTH):
            weakest = min(weakest, bits[other] * WIDTH + other)
        column = weakest % WIDTH
    neighbours[column], weights[column], support[column] = target, max(amount**power, 1e-12), users
    header[SIZE] = min(size + 1, WIDTH)


@compiled_in_place
def _make_live(graph: Graph, item: int, tick: float) -> int:
    """Copy an item's fitted row into a live one, which the CLOCK eviction policy chooses."""
    headers, row = graph.live_headers, int(graph.scalars[NEXT_ROW])
    while headers[row, TOUCHED]:
        headers[row, TOUCHED] = 0.0
        row = row % (len(headers) - 1) + 1
    graph.scalars[NEXT_ROW] = row % (len(headers) - 1) + 1
    if headers[row, SIZE]:
        graph.item_stats[int(headers[row, OWNER]), LIVE] = 0
    graph.item_stats[item, LIVE] = row
    start, size, scale = 0, 0, tick
    if 2 * item < len(graph.scales) and graph.starts[2 * item + 1] > graph.starts[2 * item]:
        start, scale = graph.starts[2 * item], graph.scales[2 * item]
        size = graph.starts[2 * item + 1] - start
    for column in range(size):
        graph.live_neighbours[row, column] = graph.neighbours[start + column]
        graph.live_weights[row, column] = graph.weights[start + column]
        graph.live_support[row, column] = graph.support[start + column]
    headers[row, OWNER], headers[row, SIZE], headers[row, SCALE] = item, size, scale
    return row
