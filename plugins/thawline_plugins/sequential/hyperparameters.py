"""Training hyperparameters, interpolated from the log's size and density."""

from dataclasses import dataclass

import numpy as np

from thawline_plugins.neural.stream import Stream
from thawline_plugins.sequential.options import SequentialOptions

_SPARSE, _DENSE = 15, 300  # events per item, at which the settings below were chosen
_MIN_STEPS = 80  # which even a tiny log needs


@dataclass(frozen=True)
class Hyperparameters:
    windows: int
    """In a batch."""
    epochs: float
    """More would only overfit."""
    dropout: float
    item_decay: float
    matrix_decay: float
    lookahead: float
    """The weight of the event after next as a target, where the next has 1."""

    @classmethod
    def of(cls, stream: Stream, options: SequentialOptions) -> "Hyperparameters":
        density = np.log(stream.density)

        def between(sparse: float, dense: float) -> float:
            return float(
                np.exp(np.interp(density, np.log([_SPARSE, _DENSE]), np.log([sparse, dense])))
            )

        events = int(np.clip(len(stream) // 100, 128, 2048))
        epochs = max(between(14, 50), _MIN_STEPS * events / len(stream))
        return cls(
            windows=max(events // options.window, 1),
            epochs=options.epochs or epochs * (3 if options.masked else 1),
            dropout=between(0.5, 0.15) if options.dropout is None else options.dropout,
            item_decay=between(1.3, 0.03),
            matrix_decay=between(0.7, 0.05),
            lookahead=0.0 if options.masked else between(0.4, 0.1),
        )
