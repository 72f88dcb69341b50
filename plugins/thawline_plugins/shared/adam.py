"""Adam (Kingma and Ba, 2015), in operators that NumPy arrays and torch tensors share.

That of `torch.optim` loads torch's compiler, which takes longer than a small fit.
"""

from collections.abc import Iterable
from typing import Any

BETA1, BETA2 = 0.9, 0.99


class Adam:
    """The first moment has no bias correction, which warms the learning rate up."""

    def __init__(self, weights: Iterable[Any]) -> None:
        self._moments, self._steps = [(each, 0 * each, 0 * each) for each in weights], 0

    def step(self, gradients: Iterable[Any], rate: float) -> None:
        """Update the weights in place, except those whose gradient is None."""
        self._steps += 1
        for (weight, mean, square), gradient in zip(self._moments, gradients, strict=True):
            if gradient is not None:
                mean += (1 - BETA1) * (gradient - mean)
                square += (1 - BETA2) * (gradient * gradient - square)
                weight -= rate * mean / ((square / (1 - BETA2**self._steps)) ** 0.5 + 1e-6)
