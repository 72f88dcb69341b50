"""Item vectors in training."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, Ints, State, VectorIndex, Vectors
from thawline_plugins.neural.optimisers import Adam, RowRmsProp
from thawline_plugins.neural.running import Hardware

_OWN_RATE, _CONTENT_RATE = 0.03, 0.005
_CHUNK = 50_000


class ItemTable:
    """An item's vector is a row of its own, plus a projection of its content.

    It has one more number than `width`: a bias, which rests on the item's popularity.
    """

    def __init__(
        self, catalogue: Catalogue, counts: Ints, width: int, decay: float, hardware: Hardware
    ) -> None:
        self._catalogue, self._counts, self._width = catalogue, counts, width
        self._hardware, tensor = hardware, hardware.tensor
        self._own = 0.05 * torch.randn(len(counts), width + 1, device=hardware.device)
        self._own[tensor(counts == 0)] = 0
        self._prior = tensor(0.5 * np.log1p(counts, dtype=np.float32))
        content_width = catalogue.vectors(np.arange(1)).shape[1]
        self._from_content = 0.03 * torch.randn(content_width, width + 1, device=hardware.device)
        self._own_optimiser = RowRmsProp(self._own, _OWN_RATE, decay)
        self._content_optimiser = Adam([self._from_content.requires_grad_()], _CONTENT_RATE)

    def take(self, items: Ints) -> Tensor:
        """The vectors of distinct `items`, which the next `step` updates."""
        rows = self._hardware.tensor(items)
        self._taken = rows, self._own.index_select(0, rows).requires_grad_()
        return self._taken[1] + self._given(items, self._hardware.precision)

    def step(self, pace: float) -> None:
        self._own_optimiser.step(*self._taken, pace)
        self._content_optimiser.step(pace)

    @torch.no_grad()
    def resume(self, previous: State) -> None:
        """Start from the same vectors, even where content or popularity has changed."""
        tensor = self._hardware.tensor
        if previous["from_content"].shape == self._from_content.shape:
            self._from_content.copy_(torch.tensor(previous["from_content"]))
        for items in _chunks(min(len(previous["vectors"]), len(self._own))):
            # An item never met keeps its random start, which may be all that sets it apart.
            self._own[tensor(items[previous["met"][items]])] = 0
            self._own[tensor(items)] += tensor(previous["vectors"][items]) - self._given(items)
        self._own[len(previous["vectors"]) :] += tensor(np.array(previous["stranger"]))

    @torch.no_grad()
    def finish(self, users: Vectors) -> State:
        """What `serving` needs. The approximate search is tuned on `users`, some user vectors."""
        vectors, counts = self._own.cpu().numpy(), self._counts
        stranger = vectors[counts <= np.quantile(counts[counts > 0], 0.1)].mean(axis=0)
        for items in _chunks(len(vectors)):
            vectors[items] += self._given(items).cpu().numpy()
        return {
            "vectors": vectors,
            "from_content": self._from_content.detach().cpu().numpy(),
            "stranger": stranger,
            "met": counts > 0,
            **VectorIndex.build(vectors, users),
        }

    def _given(self, items: Ints, precision: torch.dtype = torch.float32) -> Tensor:
        tensor = self._hardware.tensor
        content = tensor(self._catalogue.vectors(items)).to(precision)
        prior = functional.pad(self._prior[tensor(items), None], (self._width, 0))
        return (content @ self._from_content.to(precision)).float() + prior


def _chunks(size: int) -> Iterator[Ints]:
    return (np.arange(first, min(first + _CHUNK, size)) for first in range(0, size, _CHUNK))
