"""Training to a deadline."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, Ints, State, TrainingData
from thawline_plugins.neural.items import ItemTable
from thawline_plugins.neural.optimisers import Adam, Muon
from thawline_plugins.neural.running import Hardware, schedule, seeded
from thawline_plugins.neural.stream import Stream
from thawline_plugins.sequential import gaps
from thawline_plugins.sequential.batches import Batch, Batches
from thawline_plugins.sequential.export import export
from thawline_plugins.sequential.hyperparameters import Hyperparameters
from thawline_plugins.sequential.network import Dropout, Transformer
from thawline_plugins.sequential.options import SequentialOptions

_MATRIX_RATE, _VECTOR_RATE = 0.02, 0.005
_WARM_LR_SCALE, _WARM_EPOCHS = 0.5, 0.3  # as shares of a cold start's
_MAX_NEW_SHARE = 0.6  # the most of a warm start's windows that go to events since the last fit
_CHUNK = 256


def fit(
    data: TrainingData, catalogue: Catalogue, options: SequentialOptions, deadline: float
) -> State:
    stream = Stream(data.events.liked, len(catalogue))
    params = Hyperparameters.of(stream, options)
    with seeded(data.seed, params.windows * options.window):
        trainer = Trainer(stream, catalogue, options, params, data.seed)
        if data.previous:
            trainer.resume(data.previous)
        trainer.run(deadline)
        return trainer.finish()


class Trainer:
    def __init__(
        self,
        stream: Stream,
        catalogue: Catalogue,
        options: SequentialOptions,
        params: Hyperparameters,
        seed: int,
    ) -> None:
        self._stream = stream
        self._hardware = hardware = Hardware.best()
        self._batches = Batches(stream, params, options, np.random.default_rng(seed))
        self._items = ItemTable(
            catalogue, stream.counts, options.width, params.item_decay, hardware
        )
        self._network = Transformer(options).to(hardware.device)
        self._drop = Dropout(params.dropout, self._batches.events * options.width, hardware)
        stacks = [weight for weight in self._network.parameters() if weight.ndim == 3]
        others = [weight for weight in self._network.parameters() if weight.ndim < 3]
        self._optimisers = (
            Muon(stacks, _MATRIX_RATE, params.matrix_decay, hardware.precision),
            Adam(others, _VECTOR_RATE),
            self._items,
        )
        self._users = torch.ones(1, options.width + 1)
        """From the latest batch, to tune the approximate search on."""
        self._new_events: Ints = np.empty(0, np.int64)
        self._epochs, self._lr_scale, self._trained = params.epochs, 1.0, 0

    def resume(self, previous: State) -> None:
        """Warm start. The more of the log was trained on, the lower the epochs and the rate."""
        stream, names = self._stream, self._network.state_dict()
        self._network.load_state_dict({n: torch.tensor(previous[f"weights_{n}"]) for n in names})
        self._items.resume(previous)
        self._new_events = np.flatnonzero(stream.times > previous["newest"])
        self._trained = previous["trained"]
        settled = min(self._trained / len(stream), 1 - len(self._new_events) / len(stream))
        self._lr_scale = 1 - settled * (1 - _WARM_LR_SCALE)
        self._epochs *= 1 - settled * (1 - _WARM_EPOCHS)

    def run(self, deadline: float) -> None:
        stream, batches = self._stream, self._batches
        # A handful of new events would be overfitted if they filled their whole share.
        share = min(_MAX_NEW_SHARE, 4 * len(self._new_events) / len(stream))
        steps = self._epochs * len(stream) / batches.events
        for lr_factor in schedule(steps, deadline, len(stream.counts)):
            batch = batches.sample(self._new_events, share)
            if len(batch.targets):
                self._backward(batch)
                for optimiser in self._optimisers:
                    optimiser.step(self._lr_scale * lr_factor)
            self._trained += batches.events

    def finish(self) -> State:
        stream, weights = self._stream, self._network.state_dict()
        nearest_trained = gaps.nearest_trained(gaps.bucket(stream.gaps[stream.follows]))
        return {
            "graph": export(self._network, nearest_trained),
            "repeat_share": stream.repeat_share,
            "newest": int(stream.times.max()),
            "trained": self._trained,
            **{f"weights_{name}": weight.cpu().numpy() for name, weight in weights.items()},
            **self._items.finish(self._users.float().cpu().numpy()),
        }

    def _backward(self, batch: Batch) -> None:
        items = self._items.take(batch.items)
        users = self._predict(batch, items)
        by_user, by_item = self._gradients(batch, users, items.to(users.dtype))
        torch.autograd.backward((users * by_user).sum() + (items * by_item).sum())
        self._users = users.detach()

    @torch.no_grad()
    def _gradients(self, batch: Batch, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Cross-entropy gradients, by hand and in chunks, so the logits stay in the CPU cache."""
        tensor = self._hardware.tensor
        rows = users, tensor(batch.offsets), tensor(batch.targets), tensor(batch.weights)
        by_user, by_item = [], torch.zeros_like(items, dtype=torch.float32)
        slices = (torch.split(each, _CHUNK) for each in rows)
        for some, offsets, targets, weights in zip(*slices, strict=True):
            probabilities = offsets.add_((some @ items.T).float()).softmax(1)
            errors = probabilities.scatter_add_(1, targets, -weights).to(items.dtype)
            by_user.append(errors @ items)
            by_item += errors.T @ some
        return torch.cat(by_user), by_item

    def _predict(self, batch: Batch, items: Tensor) -> Tensor:
        network, tensor = self._network, self._hardware.tensor
        read, loss_mask = functional.embedding(tensor(batch.inputs), items), tensor(batch.loss_mask)
        if network.options.masked:
            read = torch.where(loss_mask[..., None], network.hidden_item, read)
        read = read.to(self._hardware.precision)
        users: Tensor = network(read, tensor(batch.gaps), tensor(batch.users), self._drop)
        return users.flatten(0, 1).index_select(0, loss_mask.flatten().nonzero()[:, 0])
