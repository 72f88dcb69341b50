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
from thawline_plugins.sequential.network import Dropout, Network
from thawline_plugins.sequential.options import SequentialOptions
from thawline_plugins.sequential.recipe import Recipe

_MATRIX_RATE, _VECTOR_RATE = 0.02, 0.005
_WARM_PACE, _WARM_EPOCHS = 0.5, 0.3  # as shares of a cold start's
_NEWS_SHARE = 0.6  # the most of a warm start's windows that go to events since the last fit
_SLICE = 256


def fit(
    data: TrainingData, catalogue: Catalogue, options: SequentialOptions, deadline: float
) -> State:
    stream = Stream(data.events.liked, len(catalogue))
    recipe = Recipe.of(stream, options)
    with seeded(data.seed, recipe.windows * options.window):
        training = Training(stream, catalogue, options, recipe, data.seed)
        if data.previous:
            training.resume(data.previous)
        training.run(deadline)
        return training.finish()


class Training:
    def __init__(
        self,
        stream: Stream,
        catalogue: Catalogue,
        options: SequentialOptions,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._stream = stream
        self._hardware = hardware = Hardware.best()
        self._batches = Batches(stream, recipe, options, np.random.default_rng(seed))
        self._items = ItemTable(
            catalogue, stream.counts, options.width, recipe.item_decay, hardware
        )
        self._network = Network(options).to(hardware.device)
        self._drop = Dropout(recipe.dropout, self._batches.events * options.width, hardware)
        stacks = [weight for weight in self._network.parameters() if weight.ndim == 3]
        others = [weight for weight in self._network.parameters() if weight.ndim < 3]
        self._optimisers = (
            Muon(stacks, _MATRIX_RATE, recipe.matrix_decay, hardware.precision),
            Adam(others, _VECTOR_RATE),
            self._items,
        )
        self._users = torch.ones(1, options.width + 1)
        """From the latest batch, to tune the approximate search on."""
        self._news: Ints = np.empty(0, np.int64)
        self._epochs, self._pace, self._trained = recipe.epochs, 1.0, 0

    def resume(self, previous: State) -> None:
        """The more that `previous` knows of this log, the shorter and gentler the training."""
        stream, names = self._stream, self._network.state_dict()
        self._network.load_state_dict({n: torch.tensor(previous[f"weights_{n}"]) for n in names})
        self._items.resume(previous)
        self._news = np.flatnonzero(stream.times > previous["newest"])
        self._trained = previous["trained"]
        settled = min(self._trained / len(stream), 1 - len(self._news) / len(stream))
        self._pace = 1 - settled * (1 - _WARM_PACE)
        self._epochs *= 1 - settled * (1 - _WARM_EPOCHS)

    def run(self, deadline: float) -> None:
        stream, batches = self._stream, self._batches
        # A handful of new events would be learnt by heart if they filled their whole share.
        share = min(_NEWS_SHARE, 4 * len(self._news) / len(stream))
        steps = self._epochs * len(stream) / batches.events
        for pace in schedule(steps, deadline, len(stream.counts)):
            batch = batches.draw(self._news, share)
            if len(batch.targets):
                self._differentiate(batch)
                for optimiser in self._optimisers:
                    optimiser.step(self._pace * pace)
            self._trained += batches.events

    def finish(self) -> State:
        stream, weights = self._stream, self._network.state_dict()
        stand_ins = gaps.stand_ins(gaps.bucket(stream.gaps[stream.follows]))
        return {
            "graph": export(self._network, stand_ins),
            "repeat_share": stream.repeat_share,
            "newest": int(stream.times.max()),
            "trained": self._trained,
            **{f"weights_{name}": weight.cpu().numpy() for name, weight in weights.items()},
            **self._items.finish(self._users.float().cpu().numpy()),
        }

    def _differentiate(self, batch: Batch) -> None:
        items = self._items.take(batch.items)
        users = self._predict(batch, items)
        by_user, by_item = self._gradients(batch, users, items.to(users.dtype))
        torch.autograd.backward((users * by_user).sum() + (items * by_item).sum())
        self._users = users.detach()

    @torch.no_grad()
    def _gradients(self, batch: Batch, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        """Of cross-entropy, by hand and in slices, so that the logits never leave the cache."""
        tensor = self._hardware.tensor
        rows = users, tensor(batch.offsets), tensor(batch.targets), tensor(batch.weights)
        by_user, by_item = [], torch.zeros_like(items, dtype=torch.float32)
        slices = (torch.split(each, _SLICE) for each in rows)
        for some, offsets, targets, weights in zip(*slices, strict=True):
            chances = offsets.add_((some @ items.T).float()).softmax(1)
            errors = chances.scatter_add_(1, targets, -weights).to(items.dtype)
            by_user.append(errors @ items)
            by_item += errors.T @ some
        return torch.cat(by_user), by_item

    def _predict(self, batch: Batch, items: Tensor) -> Tensor:
        network, tensor = self._network, self._hardware.tensor
        read, asked = functional.embedding(tensor(batch.inputs), items), tensor(batch.asked)
        if network.options.masked:
            read = torch.where(asked[..., None], network.hidden_item, read)
        read = read.to(self._hardware.precision)
        users: Tensor = network(read, tensor(batch.gaps), tensor(batch.users), self._drop)
        return users.flatten(0, 1).index_select(0, asked.flatten().nonzero()[:, 0])
