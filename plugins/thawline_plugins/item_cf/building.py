"""Fitted rows, from the whole log."""

from typing import NamedTuple

import numpy as np

from thawline.plugin import Events, Floats, Ints, compiled
from thawline_plugins.item_cf.graph import SPAN, WIDTH, Graph, Rows, Shape, repeats
from thawline_plugins.shared.cutoff import cutoff

_MOST_HALF_LIVES = 900


class Histories(NamedTuple):
    """Events user by user, and where each item occurs among them."""

    users: Ints
    items: Ints
    rows: Ints
    """Where each event stands in time order."""
    amounts: Floats
    """What an event's pairs with earlier ones weigh."""
    occurrences: Ints
    item_starts: Ints

    @classmethod
    def of(cls, liked: Events) -> "Histories":
        rows, starts = liked.by_user
        items, amounts = liked.items[rows], np.minimum(liked.weights[rows], 1.0)
        item_starts = np.concatenate(([0], np.bincount(items).cumsum()))
        occurrences = _index(items, starts, item_starts.copy(), amounts)
        return cls(liked.users[rows], items, rows, amounts, occurrences, item_starts)

    def counts(self) -> Floats:
        return np.bincount(self.items, self.amounts > 0).astype(np.float64)


def build(histories: Histories, times: Ints, shape: Shape) -> Graph:
    silences = np.minimum(np.diff(times, prepend=times[:1]) / shape.half_life, 1.0)
    ages = np.minimum(silences.sum() - silences.cumsum(), _MOST_HALF_LIVES)
    faded = histories.amounts * np.exp2(-ages)[histories.rows]
    counts = histories.counts()
    # A rare item's further neighbours are noise, and on a large catalogue most of the model.
    widths = np.minimum(24 + 4 * counts, WIDTH).astype(np.int64)
    widths = np.column_stack((widths, widths * (shape.half_life < np.inf and shape.memory > 0)))
    rows = room_for(widths.ravel())
    damping = (counts + shape.shrink) ** -shape.target_damping
    _pair(histories, faded, damping, widths.ravel(), shape, rows)
    return Graph.of(trimmed(rows), counts, times.max(initial=0), shape)


def room_for(widths: Ints) -> Rows:
    size = widths.sum()
    starts, scales = np.zeros(len(widths) + 1, np.int64), np.zeros(len(widths))
    return Rows(starts, np.empty(size, np.int32), np.empty(size, np.float32), scales)


def trimmed(rows: Rows) -> Rows:
    size = rows.starts[-1]
    return rows._replace(neighbours=rows.neighbours[:size], weights=rows.weights[:size])


@compiled
def keep(rows: Rows, row: int, found: Ints, weights: Floats, merits: Floats, width: int) -> None:
    """Write the next row: the `width` neighbours of most merit."""
    bar = cutoff(merits, width) if len(found) > width else 0.0
    start = end = rows.starts[row]
    # Those just at the bar may be too many, so the clear leaders go in first.
    for low, high in ((bar * 1.125, np.inf), (bar, bar * 1.125)):
        for at in range(len(found)):
            if low <= merits[at] < high and merits[at] > 0 and end - start < width:
                rows.neighbours[end], rows.weights[end] = found[at], weights[at]
                end += 1
    rows.starts[row + 1] = end


@compiled
def _index(items: Ints, starts: Ints, free: Ints, amounts: Floats) -> Ints:
    occurrences = np.empty(len(items), np.int64)
    for user in range(len(starts) - 1):
        for at in range(starts[user], starts[user + 1]):
            occurrences[free[items[at]]] = at
            free[items[at]] += 1
            if repeats(items[starts[user] : at], items[at]):
                amounts[at] = 0.0
    return occurrences


@compiled
def _pair(
    histories: Histories, faded: Floats, damping: Floats, widths: Ints, shape: Shape, rows: Rows
) -> None:
    users, items, _, lasting, occurrences, item_starts = histories
    count, by_gap = len(damping), np.ones(SPAN + 1)
    for gap in range(2, SPAN + 1):
        by_gap[gap] = by_gap[gap - 1] * shape.nearness
    sums, found = np.zeros(count), np.empty(count + 1, np.int64)
    weights, merits = np.empty(count), np.empty(count)
    for row in range(len(widths)):
        item, amounts, size, largest = row // 2, lasting if row % 2 else faded, 0, 1e-300
        for at in occurrences[item_starts[item] : item_starts[item + (widths[row] > 0)]]:
            for other in range(max(at - SPAN, 0), min(at + SPAN + 1, len(items))):
                target = items[other]
                amount = amounts[other] if other > at else amounts[at] * shape.backward
                if users[other] == users[at] and target != item and amount > 0:
                    found[size] = target
                    size += sums[target] == 0
                    sums[target] += amount * by_gap[abs(other - at)]
                    largest = max(largest, sums[target])
        for at in range(size):
            weight = max(sums[found[at]] / largest, 1e-9)
            weights[at] = weight if shape.power == 1 else weight**shape.power
            merits[at], sums[found[at]] = weights[at] * damping[found[at]], 0.0
        rows.scales[row] = np.log2(largest)
        keep(rows, row, found[:size], weights, merits[:size], widths[row])
