"""The array types of the plugin API."""

import mmap
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from thawline.plugin.kernel_cache import KernelCache

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Vectors = NDArray[np.float32]


NO_ITEMS: Ints = np.empty(0, np.int64)
NO_SCORES: Floats = np.empty(0, np.float64)

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Cell = TypeVar("_Cell", bound=np.generic)


def read_only(array: NDArray[_Cell]) -> NDArray[_Cell]:
    """A view that is safe to share. Numba compiles once for these, and again for writable ones."""
    view = np.asarray(array).view()
    view.setflags(write=False)
    return view


def writable(array: NDArray[_Cell]) -> NDArray[_Cell]:
    """A copy. Of a model's mapped array, only the pages that are then written to are copied."""
    whole: Any = array.base
    is_mapped = isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap)
    if is_mapped and whole.filename and whole.shape == array.shape and array.flags.c_contiguous:
        with suppress(OSError):  # the model has been removed meanwhile
            private = np.memmap(whole.filename, whole.dtype, "c", whole.offset, whole.shape)
            return np.asarray(private)
    return np.array(array)


def compiled(function: _Function) -> _Function:
    """Compile a function with Numba, cached on disk, and keep its signature for type checkers."""
    # These two let sums use SIMD, and leave NaN and infinity their meaning.
    return _compile(function, fastmath={"reassoc", "contract"})


def compiled_in_place(function: _Function) -> _Function:
    """The same for a function that makes no arrays, which spares it Numba's reference counts."""
    return _compile(function, _nrt=False)


def inlined(function: _Function) -> _Function:
    """The same for a small helper of other kernels, where a call would cost more than its body."""
    return _compile(function, _nrt=False, forceinline=True)


def _compile(function: _Function, **options: Any) -> _Function:
    kernel = numba.njit(**options)(function)
    kernel._cache = KernelCache(kernel)
    return cast(_Function, kernel)
