"""Optimisers. `lr_factor` is the schedule's factor on the learning rate.

Those of `torch.optim` would load torch's compiler, which takes longer than a small fit, and its
Muon needs bfloat16.
"""

from collections.abc import Iterable

import torch
from torch import Tensor

from thawline_plugins.shared import adam
from thawline_plugins.shared.adam import BETA1, BETA2


class Adam:
    """The shared Adam, on the gradients that autograd leaves in `.grad`."""

    def __init__(self, weights: Iterable[Tensor], rate: float) -> None:
        self._weights, self._rate = list(weights), rate
        self._adam = adam.Adam(weight.detach() for weight in self._weights)

    def step(self, lr_factor: float) -> None:
        self._adam.step([weight.grad for weight in self._weights], lr_factor * self._rate)
        for weight in self._weights:
            weight.grad = None


class Muon:
    """Momentum made orthogonal (Jordan et al., 2024), for stacks of square matrices."""

    def __init__(
        self, weights: Iterable[Tensor], rate: float, decay: float, precision: torch.dtype
    ) -> None:
        self._means = [(weight, torch.zeros_like(weight)) for weight in weights]
        self._rate, self._decay, self._precision = rate, decay, precision

    @torch.no_grad()
    def step(self, lr_factor: float) -> None:
        rate = lr_factor * self._rate
        for weight, mean in self._means:
            gradient, weight.grad = weight.grad, None
            assert gradient is not None
            mean.lerp_(gradient, 1 - BETA1)
            direction = self._orthogonal(gradient.lerp(mean, BETA1))
            weight.mul_(1 - rate * self._decay).sub_(direction, alpha=rate)

    def _orthogonal(self, x: Tensor) -> Tensor:
        x = (x / (torch.linalg.matrix_norm(x, keepdim=True) + 1e-7)).to(self._precision)
        for _ in range(5):
            gram = x @ x.mT
            x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
        return x.float()


class RowRmsProp:
    """Updates only the rows in a batch, so that a step costs the same on any catalogue."""

    def __init__(self, table: Tensor, rate: float, decay: float) -> None:
        self._table, self._rate, self._decay = table, rate, decay
        self._squares, self._steps = table.new_zeros(2, len(table), 1)

    @torch.no_grad()
    def step(self, rows: Tensor, values: Tensor, lr_factor: float) -> None:
        assert values.grad is not None
        squares = self._squares[rows].lerp(values.grad.square().mean(1, True), 1 - BETA2)
        steps = self._steps[rows] + 1
        self._squares[rows], self._steps[rows] = squares, steps
        rms = (squares / (1 - BETA2**steps)).sqrt()
        rate = lr_factor * self._rate
        # Without the mean, an item that was only ever a random negative would take full steps.
        change = values.grad * (-rate / (rms + rms.mean() + 1e-9))
        self._table.index_copy_(0, rows, change.add_(values, alpha=1 - rate * self._decay))
