"""Arrays that a worker extends."""

import mmap
import os
import tempfile
import weakref
from contextlib import suppress
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

_Cell = TypeVar("_Cell", bound=np.generic)
_SMALL_BYTES, _STEP_BYTES = 2 << 20, 2 << 20


def with_room(table: NDArray[_Cell], rows: int) -> NDArray[_Cell]:
    """`table`, or a copy with spare rows of zeros."""
    if len(table) >= rows:
        return table
    grown = np.zeros((rows * 3 // 2, *table.shape[1:]), table.dtype)
    grown[: len(table)] = table
    return grown


def assign(table: NDArray[_Cell], rows: NDArray[np.int64], values: NDArray[_Cell]) -> None:
    """Write only the rows that differ, so that the pages of a `writable` table stay shared."""
    differs = (table[rows] != values).any(axis=tuple(range(1, table.ndim)))
    table[rows[differs]] = values[differs]


def spilled(table: NDArray[_Cell], rows: int) -> NDArray[_Cell]:
    """`with_room` for a large table, most of which is seldom read. It moves to a temporary file.

    Each growth maps the file anew, with no copy, and leaves in memory only what is read again.
    Without room on disk, the table stays in memory.
    """
    if len(table) >= rows:
        return table
    row_bytes = table.itemsize * int(np.prod(table.shape[1:]))
    # A write to a mapped page that the disk has no room for would kill the process.
    if rows * row_bytes > _SMALL_BYTES and hasattr(os, "posix_fallocate"):
        with suppress(OSError):
            old, size = table.base, rows + _STEP_BYTES // row_bytes
            file = old.file if isinstance(old, _Mapping) else _TemporaryFile()
            grown = np.ndarray((size, *table.shape[1:]), table.dtype, file.map(size * row_bytes))
            if not isinstance(old, _Mapping):
                grown[: len(table)] = table
            return grown
    return with_room(table, rows)


class _TemporaryFile:
    """It has no name, so it goes with its last mapping, or with the process."""

    def __init__(self) -> None:
        with tempfile.TemporaryFile() as file:
            self._descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._descriptor)
        self._size = 0

    def map(self, size: int) -> "_Mapping":
        os.posix_fallocate(self._descriptor, self._size, size - self._size)
        mapping = _Mapping(self._descriptor, size)
        mapping.madvise(mmap.MADV_RANDOM)  # or the read of one row brings in megabytes
        mapping.file, self._size = self, size
        return mapping


class _Mapping(mmap.mmap):
    file: _TemporaryFile
