"""Item vectors in training."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from thawline.plugin import Catalogue, Ints, State, VectorIndex, Vectors
from thawline_plugins.neural.optimisers import Adam, RowRmsProp
from thawline_plugins.neural.running import Hardware

_ID_RATE, _CONTENT_RATE = 0.03, 0.005
_CHUNK = 50_000


class ItemTable:
    """An item's vector is an id embedding plus a projection of its content.

    It has one more number than `width`: a bias, whose prior is from the item's popularity.
    """

    def __init__(
        self, catalogue: Catalogue, counts: Ints, width: int, decay: float, hardware: Hardware
    ) -> None:
        self._catalogue, self._counts, self._width = catalogue, counts, width
        self._hardware, tensor = hardware, hardware.tensor
        self._id_embeddings = 0.05 * torch.randn(len(counts), width + 1, device=hardware.device)
        self._id_embeddings[tensor(counts == 0)] = 0
        self._prior = tensor(0.5 * np.log1p(counts, dtype=np.float32))
        content_width = catalogue.vectors(np.arange(1)).shape[1]
        self._content_projection = 0.03 * torch.randn(
            content_width, width + 1, device=hardware.device
        )
        self._id_optimiser = RowRmsProp(self._id_embeddings, _ID_RATE, decay)
        self._content_optimiser = Adam([self._content_projection.requires_grad_()], _CONTENT_RATE)

    def take(self, items: Ints) -> Tensor:
        """The vectors of distinct `items`, which the next `step` updates."""
        rows = self._hardware.tensor(items)
        self._batch = rows, self._id_embeddings.index_select(0, rows).requires_grad_()
        return self._batch[1] + self._side_features(items, self._hardware.precision)

    def step(self, lr_factor: float) -> None:
        self._id_optimiser.step(*self._batch, lr_factor)
        self._content_optimiser.step(lr_factor)

    @torch.no_grad()
    def resume(self, previous: State) -> None:
        """Start from the same vectors, even where content or popularity has changed."""
        tensor = self._hardware.tensor
        if previous["from_content"].shape == self._content_projection.shape:
            self._content_projection.copy_(torch.tensor(previous["from_content"]))
        for items in _chunks(min(len(previous["vectors"]), len(self._id_embeddings))):
            # An item without events keeps its random start, which may be all that sets it apart.
            self._id_embeddings[tensor(items[previous["met"][items]])] = 0
            self._id_embeddings[tensor(items)] += tensor(
                previous["vectors"][items]
            ) - self._side_features(items)
        self._id_embeddings[len(previous["vectors"]) :] += tensor(np.array(previous["stranger"]))

    @torch.no_grad()
    def finish(self, users: Vectors) -> State:
        """What `serving` needs. The approximate search is tuned on `users`, some user vectors."""
        vectors, counts = self._id_embeddings.cpu().numpy(), self._counts
        cold_item = vectors[counts <= np.quantile(counts[counts > 0], 0.1)].mean(axis=0)
        for items in _chunks(len(vectors)):
            vectors[items] += self._side_features(items).cpu().numpy()
        return {
            "vectors": vectors,
            "from_content": self._content_projection.detach().cpu().numpy(),
            "stranger": cold_item,
            "met": counts > 0,
            **VectorIndex.build(vectors, users),
        }

    def _side_features(self, items: Ints, precision: torch.dtype = torch.float32) -> Tensor:
        tensor = self._hardware.tensor
        content = tensor(self._catalogue.vectors(items)).to(precision)
        prior = functional.pad(self._prior[tensor(items), None], (self._width, 0))
        return (content @ self._content_projection.to(precision)).float() + prior


def _chunks(size: int) -> Iterator[Ints]:
    return (np.arange(first, min(first + _CHUNK, size)) for first in range(0, size, _CHUNK))
