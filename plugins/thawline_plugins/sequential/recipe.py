"""How to train on a given log."""

from dataclasses import dataclass

import numpy as np

from thawline_plugins.neural.stream import Stream
from thawline_plugins.sequential.options import SequentialOptions

_SPARSE, _DENSE = 15, 300  # events per item, at which the settings below were chosen


@dataclass(frozen=True)
class Recipe:
    windows: int
    """In a batch."""
    epochs: float
    """More would only overfit."""
    dropout: float
    item_decay: float
    lookahead: float
    """The weight of the event after next as a target, where the next has 1."""
    matrix_rate: float = 0.02
    vector_rate: float = 0.005
    matrix_decay: float = 0.05
    warm_rate: float = 0.5
    """The share of these rates that a warm start uses."""
    warm_epochs: float = 0.3
    news_share: float = 0.25
    """The most of a warm start's windows that are placed on events since the last fit."""

    @classmethod
    def of(cls, stream: Stream, options: SequentialOptions) -> "Recipe":
        density = np.log(stream.density)

        def between(sparse: float, dense: float) -> float:
            return float(
                np.exp(np.interp(density, np.log([_SPARSE, _DENSE]), np.log([sparse, dense])))
            )

        events = np.clip(len(stream) // 100, 128, 2048)
        return cls(
            windows=max(int(events) // options.window, 1),
            epochs=options.epochs or between(25, 60) * (3 if options.masked else 1),
            dropout=between(0.5, 0.15) if options.dropout is None else options.dropout,
            item_decay=between(1.0, 0.03),
            lookahead=0.0 if options.masked else between(0.4, 0.1),
        )
