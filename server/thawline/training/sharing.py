"""Large arrays in mapped files, which the trainer and its child process share and never copy.

The files have no names, so even a killed trainer leaves no personal data behind.
"""

import io
import mmap
import os
import pickle
import tempfile
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import ForkingPickler, recv_handle, send_handle
from typing import Any, TypeVar
from weakref import WeakSet, finalize

import numpy as np

from thawline.domain import memory
from thawline.domain.errors import ThawlineError

MIN_BYTES = 4 << 20

_Value = TypeVar("_Value")
_OPEN: WeakSet["_File"] = WeakSet()


class _File(mmap.mmap):
    """Mapped copy-on-write, so that no process can change what the other one sees."""

    descriptor: int

    @classmethod
    def open(cls, descriptor: int) -> "_File":
        file = cls(descriptor, 0, access=mmap.ACCESS_COPY)
        file.descriptor = descriptor
        _OPEN.add(file)
        finalize(file, os.close, descriptor)
        return file

    @classmethod
    def of(cls, array: np.ndarray) -> "_File":
        try:
            with tempfile.TemporaryFile() as file:
                file.write(array.reshape(-1).view(np.uint8).data)
                file.flush()
                return cls.open(os.dup(file.fileno()))
        except OSError as error:
            raise ThawlineError(f"cannot use scratch space (TMPDIR moves it): {error}") from None


def shared(value: _Value) -> _Value:
    """A copy whose large arrays take memory only where they are read, and cost `send` nothing."""
    pickler = _Pickler(value, unchanged=True)
    copy: _Value = _Unpickler(pickler.bytes, pickler.files).load()
    return copy


def send(pipe: Connection, value: object, unchanged: bool) -> None:
    """`unchanged` promises that this process has not written to the arrays that it shares."""
    pickler = _Pickler(value, unchanged)
    pipe.send(len(pickler.files))
    for file in pickler.files:
        send_handle(pipe, file.descriptor, None)
    pipe.send_bytes(pickler.bytes)


def receive(pipe: Connection) -> Any:
    files = [_File.open(recv_handle(pipe)) for _ in range(pipe.recv())]
    return _Unpickler(pipe.recv_bytes(), files).load()


def release() -> None:
    """Give back the pages that this process has read of shared arrays, and the heap's free ones.

    Whatever it wrote to those arrays is undone.
    """
    for file in list(_OPEN):
        file.madvise(mmap.MADV_DONTNEED)
    memory.trim()


def _place_of(array: np.ndarray) -> tuple[_File, int] | None:
    """Where an array is in a file already, be it ours or a stored model's."""
    owner = array
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    if isinstance(file := owner.base, _File):
        return file, array.ctypes.data - np.frombuffer(file, np.uint8).ctypes.data
    if isinstance(owner, np.memmap) and owner.filename and owner.mode == "r":
        with suppress(FileNotFoundError):
            file = _File.open(os.open(owner.filename, os.O_RDONLY))
            return file, owner.offset + array.ctypes.data - owner.ctypes.data
    return None


class _Pickler(ForkingPickler):
    def __init__(self, value: object, unchanged: bool) -> None:
        super().__init__(stream := io.BytesIO())
        self.files: list[_File] = []
        self._unchanged = unchanged
        self.dump(value)
        self.bytes = stream.getvalue()

    def persistent_id(self, value: Any) -> object:
        is_plain = type(value) is np.ndarray and value.flags.c_contiguous
        if not is_plain or value.nbytes < MIN_BYTES or value.dtype.hasobject:
            return None
        file, offset = (self._unchanged and _place_of(value)) or (_File.of(value), 0)
        if file not in self.files:
            self.files.append(file)
        return self.files.index(file), offset, value.shape, value.dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, files: list[_File]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._files = files

    def persistent_load(self, place: Any) -> np.ndarray:
        number, offset, shape, dtype = place
        return np.ndarray(shape, dtype, self._files[number], offset)
