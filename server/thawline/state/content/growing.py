"""Arrays that a worker extends."""

from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Cell = TypeVar("_Cell", bound=np.generic)
_SMALL_BYTES, _RESERVED_BYTES = 4 << 20, 256 << 20


def with_room(table: NDArray[_Cell], rows: int) -> NDArray[_Cell]:
    """`table`, or a copy with spare rows of zeros."""
    if len(table) >= rows:
        return table
    grown = np.zeros((rows * 3 // 2, *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown


def with_reserve(table: NDArray[_Cell], rows: int) -> NDArray[_Cell]:
    """`with_room` for a table that gets so large that requests would wait for a copy.

    Zeros that were never written take no memory.
    """
    if len(table) < rows and table.nbytes > _SMALL_BYTES:
        rows = max(rows, _RESERVED_BYTES // table[0].nbytes)
    return with_room(table, rows)
