"""A list of item numbers as stored: little-endian int32, in slot order."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import ColumnElement, Integer, func

_STORED = np.dtype("<i4")


def pack(items: ArrayLike) -> bytes:
    return np.asarray(items, _STORED).tobytes()


def unpack(packed: bytes) -> NDArray[np.int64]:
    return np.frombuffer(packed, _STORED).astype(np.int64)


def item_count(column: ColumnElement[Any]) -> ColumnElement[int]:
    return func.length(column, type_=Integer) // _STORED.itemsize
