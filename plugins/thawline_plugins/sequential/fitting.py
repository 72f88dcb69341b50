"""Training to a deadline."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, Ints, State, TrainingData, VectorIndex, Vectors
from thawline_plugins.sequential import gaps
from thawline_plugins.sequential.batches import Batch, Batches
from thawline_plugins.sequential.export import export
from thawline_plugins.sequential.network import Dropout, Network
from thawline_plugins.sequential.optimisers import NetworkOptimiser, RowOptimiser
from thawline_plugins.sequential.options import SequentialOptions
from thawline_plugins.sequential.recipe import Recipe
from thawline_plugins.sequential.stream import Stream

_WARM_UP_STEPS = 20
_FEWEST_STEPS = 40  # taken even if the time is up: fewer leave no model at all
_FINISHING_SECONDS, _INDEXING_SECONDS_PER_ITEM = 0.3, 4e-5
_CHUNK = 50_000


def fit(
    data: TrainingData, catalogue: Catalogue, options: SequentialOptions, deadline: float
) -> State:
    stream = Stream(data.events.liked, len(catalogue))
    recipe = Recipe.of(stream, options)
    finishing = _FINISHING_SECONDS + _INDEXING_SECONDS_PER_ITEM * len(catalogue)
    with _torch_for(recipe.windows * options.window, data.seed):
        training = Training(stream, catalogue, options, recipe, data.seed)
        if data.previous:
            training.resume(data.previous)
        training.run(deadline - min(finishing, data.seconds / 2))
        return training.state()


class Training:
    """An item's vector is a row of its own, plus its content's share, plus a popularity prior."""

    def __init__(
        self,
        stream: Stream,
        catalogue: Catalogue,
        options: SequentialOptions,
        recipe: Recipe,
        seed: int,
    ) -> None:
        self._stream, self._catalogue, self._recipe = stream, catalogue, recipe
        self._device, self._precision = _hardware()
        self._batches = Batches(stream, recipe, options, np.random.default_rng(seed))
        content_width = catalogue.vectors(stream.items[:1]).shape[1]
        self._network = Network(options, content_width).to(self._device)
        self._own = 0.05 * torch.randn(len(catalogue), options.width + 1, device=self._device)
        self._own[self._tensor(stream.counts == 0)] = 0
        self._prior = self._tensor(0.5 * np.log1p(stream.counts, dtype=np.float32))
        like = self._own.new_empty(0, dtype=self._precision)
        self._drop = Dropout(recipe.dropout, self._batches.events * options.width, like)
        self._optimiser = NetworkOptimiser(self._network, recipe, self._precision)
        self._row_optimiser = RowOptimiser(self._own, recipe)
        self._users = np.zeros((1, options.width + 1), np.float32)
        """Some user vectors, to tune the approximate search on."""
        self._news: Ints = np.empty(0, np.int64)
        self._epochs, self._pace, self._trained = recipe.epochs, 1.0, 0.0

    @torch.no_grad()
    def resume(self, previous: State) -> None:
        """Start from the scores of `previous`, even where content or popularity has changed."""
        if previous["weights_from_content"].shape != self._network.from_content.shape:
            return
        for name, weight in self._network.named_parameters():
            weight.copy_(torch.tensor(previous[f"weights_{name}"]))
        for items in _chunks(min(len(previous["vectors"]), len(self._own))):
            vectors = self._tensor(previous["vectors"][items])
            self._own[self._tensor(items)] = vectors - self._given(items, torch.float32)
        self._news = np.flatnonzero(self._stream.times > previous["newest"])
        self._trained = previous["trained"]
        settled = min(self._trained / len(self._stream), 1 - len(self._news) / len(self._stream))
        self._pace = 1 - settled * (1 - self._recipe.warm_rate)
        self._epochs *= 1 - settled * (1 - self._recipe.warm_epochs)

    def run(self, deadline: float) -> None:
        """The rates fall to zero at the deadline or the last epoch, whichever comes first."""
        stream, recipe, batches = self._stream, self._recipe, self._batches
        # New events get as many passes as old ones have had, and no more.
        share = min(recipe.news_share, 3 * len(self._news) / len(stream))
        steps = max(self._epochs * len(stream) / batches.events, _FEWEST_STEPS)
        for pace in _schedule(steps, deadline):
            self._step(batches.draw(self._news, share), self._pace * pace)
            self._trained += batches.events

    @torch.no_grad()
    def state(self) -> State:
        stream, own = self._stream, self._own.cpu().numpy()
        rare = stream.counts <= np.quantile(stream.counts[stream.counts > 0], 0.1)
        stranger = own[rare].mean(axis=0)
        for items in _chunks(len(own)):
            own[items] += self._given(items, torch.float32).cpu().numpy()
        weights = self._network.named_parameters()
        return {
            "graph": export(self._network, gaps.stand_ins(stream.gaps[stream.follows])),
            "vectors": own,
            "stranger": stranger,
            "repeat_share": stream.repeat_share,
            "newest": int(stream.times.max()),
            "trained": self._trained,
            **{f"weights_{name}": weight.detach().cpu().numpy() for name, weight in weights},
            **VectorIndex.build(own, self._users),
        }

    def _step(self, batch: Batch, pace: float) -> None:
        if not len(batch.targets):
            return
        network, rows, asked = self._network, self._tensor(batch.items), self._tensor(batch.asked)
        own = self._own[rows].requires_grad_()
        items = own + self._given(batch.items, self._precision)
        read = functional.embedding(self._tensor(batch.inputs), items)
        if network.options.masked:
            read = torch.where(asked[..., None], network.hidden_item, read)
        inputs = read.to(self._precision), self._tensor(batch.gaps), self._tensor(batch.users)
        users = network(*inputs, self._drop).flatten(0, 1)
        users = users.index_select(0, asked.flatten().nonzero()[:, 0])
        self._backward(users, items.to(self._precision), batch)
        self._optimiser.step(pace)
        self._row_optimiser.step(rows, own, pace)
        self._users = users[::8].detach().float().cpu().numpy()

    def _backward(self, users: Tensor, items: Tensor, batch: Batch) -> None:
        """Cross-entropy's gradient is the softmax less the targets, which spares autograd a pass."""
        with torch.no_grad():
            errors = self._tensor(batch.offsets).add_((users @ items.T).float()).softmax(1)
            errors.scatter_add_(1, self._tensor(batch.targets), -self._tensor(batch.weights))
            errors = errors.to(self._precision)
            gradients = errors @ items, errors.T @ users
        torch.autograd.backward((users, items), gradients)

    def _given(self, items: Ints, precision: torch.dtype) -> Tensor:
        content = self._tensor(self._catalogue.vectors(items)).to(precision)
        prior = functional.pad(self._prior[self._tensor(items), None], (self._own.shape[1] - 1, 0))
        return (content @ self._network.from_content.to(precision)).float() + prior

    def _tensor(self, array: NDArray[np.generic] | Vectors) -> Tensor:
        return torch.from_numpy(array).to(self._device)


def _schedule(steps: float, deadline: float) -> Iterator[float]:
    started, step, progress = time.monotonic(), 0, 0.0
    while progress < 1:
        step += 1
        yield min(step / _WARM_UP_STEPS, 1) * (1 - progress)
        late = (time.monotonic() - started) / max(deadline - started, 1e-9)
        progress = max(step / steps, min(late, step / _FEWEST_STEPS))


def _chunks(size: int) -> Iterator[Ints]:
    return (np.arange(first, min(first + _CHUNK, size)) for first in range(0, size, _CHUNK))


def _hardware() -> tuple[torch.device, torch.dtype]:
    """bfloat16 where the hardware has it: emulated, it is slower than float32."""
    if torch.cuda.is_available():
        device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        device, native = "cpu", torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.device(device), torch.bfloat16 if native else torch.float32


@contextmanager
def _torch_for(batch_events: int, seed: int) -> Iterator[None]:
    """Seeded, and on no more threads than a batch can keep busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(min(threads, max(batch_events // 256, 1)))
    torch.manual_seed(seed)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
