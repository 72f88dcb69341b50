"""The classic similarities, which ignore order and time."""

from typing import NamedTuple

import numpy as np

from thawline.plugin import Events, Floats, Ints, compiled
from thawline_plugins.item_cf.building import write_row
from thawline_plugins.item_cf.graph import WIDTH, Graph, Hyperparameters, Rows

PLAIN = Hyperparameters(recency=1.0, target_damping=0.0, source_damping=0.0, power=1.0)

_MIN_COMMON, _FULLY_TRUSTED = 2, 10
_PER_USER = 1_000
"""Only a user's latest items are compared, since the work grows with their square."""


class _Csr(NamedTuple):
    """A sparse matrix by rows."""

    starts: Ints
    columns: Ints
    values: Floats

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats) -> "_Csr":
        order = np.argsort(rows, kind="stable")
        return cls(np.concatenate(([0], np.bincount(rows).cumsum())), columns[order], values[order])


def cosine(events: Events) -> Graph:
    liked = _latest(events.liked)
    return _graph(liked, liked.weights, over_common=False)


def adjusted_cosine(events: Events) -> Graph:
    rated = _latest(events.take(~np.isnan(events.ratings)))
    sums, counts = np.bincount(rated.users, rated.ratings), np.bincount(rated.users)
    return _graph(rated, rated.ratings - sums[rated.users] / counts[rated.users], over_common=True)


def _latest(events: Events) -> Events:
    """Each user's last event on each of their latest items."""
    keys = events.users * (events.items.max(initial=0) + 1) + events.items
    events = events.take(np.sort(len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]))
    rows, starts = events.by_user
    return events.take(rows[starts[events.users[rows] + 1] - np.arange(len(rows)) <= _PER_USER])


def _graph(events: Events, values: Floats, over_common: bool) -> Graph:
    by_item = _Csr.of(events.items, events.users, values)
    by_user = _Csr.of(events.users, events.items, values)
    squares = np.bincount(events.items, values**2).astype(np.float64)
    rows = Rows.allocate(2 * len(squares), WIDTH * (np.diff(by_item.starts) >= _MIN_COMMON).sum())
    _compare(by_item, by_user, squares, over_common, rows)
    return Graph.empty(np.diff(by_item.starts).astype(np.float64), PLAIN).over(rows.trimmed())


@compiled
def _compare(by_item: _Csr, by_user: _Csr, squares: Floats, over_common: bool, rows: Rows) -> None:
    """`over_common` measures the vectors' lengths over the users that both items have."""
    sums, found = np.zeros((len(squares), 4)), np.empty(len(squares) + 1, np.int64)
    for item in range(len(squares)):
        size = 0
        for entry in range(by_item.starts[item], by_item.starts[item + 1]):
            user, own = by_item.columns[entry], by_item.values[entry]
            for at in range(by_user.starts[user], by_user.starts[user + 1]):
                other, theirs = by_user.columns[at], by_user.values[at]
                found[size] = other
                size += sums[other, 0] == 0
                for column, term in enumerate((1.0, own * theirs, own * own, theirs * theirs)):
                    sums[other, column] += term
        likeness, support = np.full(size, np.nan), sums[found[:size], 0]
        for at, other in enumerate(found[:size]):
            common, product, left, right = sums[other]
            if other != item and common >= _MIN_COMMON and product > 0:
                lengths = np.sqrt(left * right if over_common else squares[item] * squares[other])
                likeness[at] = product / lengths * min(common / _FULLY_TRUSTED, 1.0)
            sums[other] = 0.0
        write_row(rows, 2 * item, found, likeness, support, likeness, WIDTH)
        rows.starts[2 * item + 2] = rows.starts[2 * item + 1]
