"""Update rules. `pace` scales every rate, and follows the schedule.

Those of `torch.optim` would load torch's compiler, which takes longer than a small fit, and its
Muon needs bfloat16.
"""

import torch
from torch import Tensor

from thawline_plugins.sequential.network import Network
from thawline_plugins.sequential.recipe import Recipe

_MOMENTUM, _MEMORY = 0.9, 0.99


class NetworkOptimiser:
    """Muon for the blocks' matrices, and Adam for the rest."""

    def __init__(self, network: Network, recipe: Recipe, precision: torch.dtype) -> None:
        self._recipe, self._precision, self._steps = recipe, precision, 0
        self._moments = [
            (w, torch.zeros_like(w), torch.zeros_like(w)) for w in network.parameters()
        ]

    @torch.no_grad()
    def step(self, pace: float) -> None:
        self._steps += 1
        for weight, mean, square in self._moments:
            gradient, weight.grad = weight.grad, None
            if gradient is None:
                continue
            mean.lerp_(gradient, 1 - _MOMENTUM)
            if weight.ndim == 3:
                rate = pace * self._recipe.matrix_rate
                direction = _orthogonal(gradient.lerp(mean, _MOMENTUM), self._precision)
                weight.mul_(1 - rate * self._recipe.matrix_decay).sub_(direction, alpha=rate)
            else:
                square.lerp_(gradient.square(), 1 - _MEMORY)
                spread = (square / (1 - _MEMORY**self._steps)).sqrt() + 1e-6
                weight.addcdiv_(mean, spread, value=-pace * self._recipe.vector_rate)


class RowOptimiser:
    """RMSprop on the rows in a batch, so that a step costs the same on any catalogue."""

    def __init__(self, table: Tensor, recipe: Recipe) -> None:
        self._table, self._recipe = table, recipe
        self._squares, self._steps = table.new_zeros(2, len(table), 1)

    @torch.no_grad()
    def step(self, rows: Tensor, values: Tensor, pace: float) -> None:
        assert values.grad is not None
        squares = self._squares[rows].lerp(values.grad.square().mean(1, True), 1 - _MEMORY)
        steps = self._steps[rows] + 1
        self._squares[rows], self._steps[rows] = squares, steps
        spread = (squares / (1 - _MEMORY**steps)).sqrt()
        # Without the mean, an item that was only ever a random negative would take full steps.
        direction = values.grad / (spread + spread.mean() + 1e-9)
        rate = pace * self._recipe.item_rate
        self._table[rows] = values * (1 - rate * self._recipe.item_decay) - rate * direction


def _orthogonal(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Newton-Schulz steps, with the coefficients of Muon (Jordan et al., 2024)."""
    x = (matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-7)).to(precision)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.float()
