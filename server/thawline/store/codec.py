"""A served list as stored, in slot order: little-endian int32 item numbers, and their sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sqlalchemy import ColumnElement, Integer, func

_STORED = np.dtype("<i4")
_NAME_LENGTH = 64


def pack(items: ArrayLike) -> bytes:
    return np.asarray(items, _STORED).tobytes()


def unpack(packed: bytes) -> NDArray[np.int64]:
    return np.frombuffer(packed, _STORED).astype(np.int64)


def item_count(column: ColumnElement[Any]) -> ColumnElement[int]:
    return func.length(column, type_=Integer) // _STORED.itemsize


def pack_sources(sources: Sequence[str]) -> bytes | None:
    """A byte for each slot, which is an index into the names that follow."""
    names = sorted(set(sources))
    if not 0 < len(names) <= 256:
        return None
    return bytes(map(names.index, sources)) + "\0".join(names).encode(errors="replace")


def split_sources(packed: bytes | None, slots: int, strategy: str) -> tuple[bytes, bytes]:
    """The indices and the packed names. A list without sources is put down to its strategy."""
    return (packed[:slots], packed[slots:]) if packed else (bytes(slots), strategy.encode())


def source_names(packed: bytes) -> list[str]:
    return [name[:_NAME_LENGTH] for name in packed.decode().split("\0")]
