"""Training batches: windows of events, with their targets and sampled negatives."""

from typing import NamedTuple

import numpy as np

from thawline.plugin import Flags, Ints, Vectors, compiled
from thawline_plugins.neural.stream import Stream
from thawline_plugins.sequential import gaps
from thawline_plugins.sequential.hyperparameters import Hyperparameters
from thawline_plugins.sequential.options import SequentialOptions

_UNIFORM_NEGATIVES = 256
_SIZE_MULTIPLE = (
    32  # sizes are multiples of this, as torch compiles and keeps a kernel for each shape
)
_MASK_RATE = 0.3
_LOOKAHEAD = 0.7 ** np.arange(3)
_MASKED_LOGIT = -1e4


class Batch(NamedTuple):
    items: Ints
    """The distinct items of the batch. `inputs` and `targets` are indices into these."""
    inputs: Ints
    gaps: Ints
    users: Ints
    loss_mask: Flags
    """Where in the windows a prediction is made. What follows has a row for each of those."""
    targets: Ints
    weights: Vectors
    offsets: Vectors
    """Added to the logits, these make a softmax over `items` estimate one over all unseen items."""


class Batches:
    def __init__(
        self,
        stream: Stream,
        params: Hyperparameters,
        options: SequentialOptions,
        rng: np.random.Generator,
    ) -> None:
        self._stream, self._rng, self._masked = stream, rng, options.masked
        self._windows, self._length = params.windows, options.window
        self._tiles = stream.tiles(options.window, rng)
        self._weights = np.trim_zeros(np.array([1, *params.lookahead * _LOOKAHEAD], np.float32))
        self.events = params.windows * options.window
        """In each batch."""

        size = len(stream.counts)
        missed = (1 - stream.counts / len(stream)) ** self.events * (
            1 - 1 / size
        ) ** _UNIFORM_NEGATIVES
        self._log_q_correction = -np.log1p(-missed).astype(np.float32)
        self._columns = np.full(size, -1)

    def sample(self, favoured: Ints, share: float) -> Batch:
        """About `share` of the windows are placed over one of the `favoured` events."""
        rng, placed = self._rng, self._rng.binomial(self._windows, share)
        firsts = [next(self._tiles) for _ in range(self._windows - placed)]
        firsts.extend(rng.choice(favoured, placed) - rng.integers(self._length, size=placed) - 1)
        return self._batch_of(
            (np.array(firsts)[:, None] + np.arange(self._length + 1)) % len(self._stream)
        )

    def _batch_of(self, events: Ints) -> Batch:
        stream, columns = self._stream, self._columns
        items = self._items(events)
        columns[items] = np.arange(len(items))

        later = events[:, 1:]
        read = later if self._masked else events[:, :-1]
        loss_mask = self._loss_mask(later)
        targets, weights = self._targets(events, loss_mask)
        offsets = np.empty((len(targets), len(items)), np.float32)
        _fill_offsets(
            offsets,
            events,
            loss_mask,
            stream.items,
            stream.starts,
            columns,
            self._log_q_correction[items],
        )
        batch = Batch(
            items,
            columns[stream.items[read]],
            gaps.bucket(stream.gaps[later]),
            stream.starts[read],
            loss_mask,
            columns[stream.items[targets]],
            weights,
            offsets,
        )
        columns[items] = -1
        return batch

    def _items(self, events: Ints) -> Ints:
        present = np.unique(self._stream.items[events])
        drawn = self._rng.integers(
            len(self._columns), size=_UNIFORM_NEGATIVES + _SIZE_MULTIPLE // 2
        )
        others = self._rng.permutation(np.setdiff1d(drawn, present))
        spare = (len(present) + len(others)) % _SIZE_MULTIPLE
        return np.concatenate((present, others[spare if spare < len(others) else 0 :]))

    def _loss_mask(self, events: Ints) -> Flags:
        loss_mask: Flags = self._stream.novel[events] & self._stream.follows[events]
        if self._masked:
            # The last step is always hidden, as it is in a request.
            loss_mask[:, :-1] &= self._rng.random(loss_mask[:, :-1].shape) < _MASK_RATE
        places = np.flatnonzero(loss_mask)
        spare = len(places) % _SIZE_MULTIPLE if len(places) > 4 * _SIZE_MULTIPLE else 0
        loss_mask.flat[self._rng.choice(places, spare, replace=False)] = False
        return loss_mask

    def _targets(self, events: Ints, loss_mask: Flags) -> tuple[Ints, Vectors]:
        """The next few events all count, which gives rare items more to learn from."""
        stream, (windows, steps) = self._stream, np.nonzero(loss_mask)
        ahead = steps[:, None] + 1 + np.arange(len(self._weights))
        targets = events[windows[:, None], np.minimum(ahead, self._length)]
        own = (stream.starts[targets] == stream.starts[targets[:, :1]]) & (
            targets >= targets[:, :1]
        )
        weights = self._weights * (own & (ahead <= self._length) & stream.novel[targets])
        return targets, weights / weights.sum(axis=1, keepdims=True)


@compiled
def _fill_offsets(
    offsets: Vectors,
    events: Ints,
    loss_mask: Flags,
    items: Ints,
    starts: Ints,
    columns: Ints,
    log_q_correction: Vectors,
) -> None:
    """The logQ correction of sampled softmax, except for the user's own items.

    The user's coming items were sure to be in the batch. Earlier ones are masked, so that
    the network spends nothing on learning what the host enforces anyway.
    """
    row, filled = np.empty(len(log_q_correction), np.float32), 0
    for window, run in enumerate(events):
        for step in range(1, len(run)):
            event = run[step]
            if step == 1 or event == starts[event]:
                _start_user(row, log_q_correction, event, run[step:], items, starts, columns)
            if loss_mask[window, step - 1]:
                for column in range(len(row)):
                    offsets[filled, column] = row[column]
                filled += 1
            row[columns[items[event]]] = _MASKED_LOGIT


@compiled
def _start_user(
    row: Vectors,
    log_q_correction: Vectors,
    event: int,
    rest: Ints,
    items: Ints,
    starts: Ints,
    columns: Ints,
) -> None:
    for column in range(len(row)):
        row[column] = log_q_correction[column]
    for coming in rest:
        if starts[coming] != starts[event]:
            break
        row[columns[items[coming]]] = 0
    # The cap keeps a crawler's endless history from slowing every batch.
    for earlier in range(max(starts[event], event - 5_000), event):
        if columns[items[earlier]] >= 0:
            row[columns[items[earlier]]] = _MASKED_LOGIT
