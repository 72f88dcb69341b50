"""Arrays that a worker extends."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Cell = TypeVar("_Cell", bound=np.generic)


def with_room(table: NDArray[_Cell], rows: int) -> NDArray[_Cell]:
    """`table`, or a copy with spare rows of zeros."""
    if len(table) >= rows:
        return table
    grown = np.zeros((rows * 3 // 2, *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown
