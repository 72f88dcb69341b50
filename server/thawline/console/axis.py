"""Plots are inline SVG placed in percentages, so that they stretch while their text does not."""

import math
from typing import NamedTuple


class Axis(NamedTuple):
    ticks: list[float]

    @classmethod
    def covering(cls, low: float, high: float, steps: int = 4) -> "Axis":
        """With about this many steps between round numbers."""
        high = high if high > low else low + 1
        rough = (high - low) / steps
        unit = 10.0 ** math.floor(math.log10(rough))
        step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * 0.999)
        return cls([n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def scaled_to(self, low: float, high: float) -> "Axis":
        """With 0 in the same place, but in a unit in which this span just fits."""
        scale = 1.15 * max(low / self.ticks[0], high / self.ticks[-1])
        return Axis([tick * scale for tick in self.ticks])

    def at(self, value: float) -> float:
        """From 0 to 100. A value beyond the axis stays at its end."""
        low, high = self.ticks[0], self.ticks[-1]
        return round(100 * min(max((value - low) / (high - low), 0), 1), 2)
