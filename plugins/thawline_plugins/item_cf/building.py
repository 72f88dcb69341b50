"""Fitted rows, from the whole log."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from thawline.plugin import (
    Events,
    Floats,
    Ints,
    Vectors,
    compiled,
    compiled_in_place,
    first_choices,
    top_k,
    user_tags,
)
from thawline_plugins.item_cf.graph import (
    CHOICES,
    MAX_SUPPORT,
    SPAN,
    TICKS,
    WIDTH,
    Graph,
    Hyperparameters,
    Rows,
    count_recent,
    is_rare,
    tick_of,
)

_MAX_HALF_LIVES = 900
_SUM, _PENDING, _USERS = range(3)
_Indices = NDArray[np.int32]


class Histories(NamedTuple):
    """Events user by user, and where each item occurs among them."""

    steps: _Indices
    """How many events the user had before."""
    items: _Indices
    amounts: Floats
    """What an event's pairs with earlier ones weigh: 0 for a repeat."""
    repeated_at: _Indices
    """The next event on the same item, by this user or a later one."""
    occurrences: _Indices
    item_starts: Ints
    choices: _Indices
    """The events that are no repeats, in time order."""
    choice_users: Ints
    choice_times: Ints

    @classmethod
    def of(cls, liked: Events) -> "Histories":
        (rows, starts), first = liked.by_user, first_choices(liked)
        items = liked.items[rows].astype(np.int32)
        occurrences = np.argsort(items, kind="stable").astype(np.int32)
        item_starts = np.concatenate(([0], np.bincount(items).cumsum()))
        places, repeated_at, steps = (np.arange(len(rows), dtype=np.int32) for _ in range(3))
        places[rows] = steps
        steps -= starts[:-1].astype(np.int32).repeat(np.diff(starts))
        repeated_at[occurrences] = np.roll(occurrences, -1)
        repeated_at[occurrences[item_starts[1:] - 1]] = len(rows)
        amounts = (np.minimum(liked.weights, 1.0) * first)[rows]
        choices = places[first], user_tags(liked)[first], liked.times[first]
        return cls(steps, items, amounts, repeated_at, occurrences, item_starts, *choices)


def build(histories: Histories, params: Hyperparameters) -> Graph:
    counts = np.bincount(histories.items, histories.amounts > 0).astype(np.float64)
    graph, faded = Graph.empty(counts, params), histories.amounts.copy()
    _fade(histories, graph.item_stats, graph.scalars, params.half_life, faded)
    # A rare item's further neighbours are noise, and on a large catalogue most of the model.
    widths = np.minimum(24 + 4 * counts, WIDTH).astype(np.int64)
    widths = np.column_stack((widths, widths * (params.half_life < np.inf and params.memory > 0)))
    rows = Rows.allocate(widths.size, widths.sum())
    _pair(histories, faded, counts, graph.scalars[CHOICES], widths.ravel(), params, rows)
    return graph.over(rows.trimmed())


@compiled
def write_row(
    rows: Rows, row: int, found: Ints, weights: Floats, support: Floats, merits: Floats, width: int
) -> None:
    """Write the next row: the `width` neighbours of most merit. NaN is no neighbour."""
    end = rows.starts[row]
    for at in top_k(merits, width) if len(merits) > width else np.flatnonzero(merits > 0):
        rows.neighbours[end], rows.weights[end] = found[at], weights[at]
        rows.support[end] = min(support[at], MAX_SUPPORT)
        end += 1
    rows.starts[row + 1] = end


@compiled
def _fade(
    histories: Histories, stats: Vectors, scalars: Floats, half_life: float, amounts: Floats
) -> None:
    """Run the clock through the log, fade the amounts to its end, and count ticks from there."""
    ticks = np.empty(len(histories.choices))
    for at in range(len(ticks)):
        ticks[at] = tick_of(
            scalars, histories.choice_users[at], histories.choice_times[at], half_life
        )
    for at, event in enumerate(histories.choices):
        tick = max(ticks[at] - scalars[TICKS], -_MAX_HALF_LIVES)
        amounts[event] *= np.exp2(tick)
        count_recent(stats, scalars, histories.items[event], tick)
    scalars[TICKS] = 0.0


@compiled
def _pair(
    histories: Histories,
    faded: Floats,
    counts: Floats,
    choices: float,
    widths: Ints,
    params: Hyperparameters,
    rows: Rows,
) -> None:
    steps, items, lasting, repeated_at, occurrences, item_starts = histories[:6]
    count, by_gap = len(counts), np.ones(SPAN + 1)
    for gap in range(2, SPAN + 1):
        by_gap[gap] = by_gap[gap - 1] * params.nearness
    damping = (counts + params.shrink) ** -params.target_damping
    cells, found = np.zeros((count, 3)), np.empty(count + 1, np.int64)
    weights, support, merits = np.empty((3, count))
    for row in range(len(widths)):
        item, amounts, size, largest = row // 2, lasting if row % 2 else faded, 0, 1e-300
        for at in occurrences[item_starts[item] : item_starts[item + (widths[row] > 0)]]:
            for other in range(at - min(SPAN, steps[at]), min(at + SPAN + 1, len(items))):
                earlier, later, target = min(at, other), max(at, other), items[other]
                amount = amounts[later] * (1.0 if other > at else params.backward)
                same_user = steps[later] >= later - earlier
                if same_user and target != item and amount > 0 and repeated_at[earlier] > later:
                    found[size] = target
                    size += cells[target, _USERS] == 0
                    alone = is_rare(counts[item], choices) and lasting[other] > 0
                    _contribute(cells[target], amount * by_gap[later - earlier], alone)
                    largest = max(largest, cells[target, _SUM])
        kept = 0
        for target in found[:size]:
            if cells[target, _SUM] > 0:
                weight = max(cells[target, _SUM] / largest, 1e-9) ** params.power
                found[kept], weights[kept], support[kept] = target, weight, cells[target, _USERS]
                merits[kept] = weight * damping[target]
                kept += 1
            cells[target, _SUM] = cells[target, _PENDING] = cells[target, _USERS] = 0.0
        rows.scales[row] = np.log2(largest)
        write_row(rows, row, found, weights, support, merits[:kept], widths[row])


@compiled_in_place
def _contribute(cell: Floats, amount: float, alone: bool) -> None:
    cell[_USERS] += 1
    if not alone:
        amount, cell[_PENDING] = min(amount, cell[_PENDING]), max(amount, cell[_PENDING])
    cell[_SUM] += amount
