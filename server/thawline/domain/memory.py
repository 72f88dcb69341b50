"""Gives freed memory back to the system."""

import ctypes
import gc


def collect_seldom() -> None:
    """A batch's own objects must not start a collection, and few may walk every item and user."""
    gc.freeze()  # what has been imported stays, so collections need not walk it
    gc.set_threshold(20_000, 2, 10_000)


def release() -> None:
    """An engine holds cycles, and a worker seldom collects them, so old ones would pile up."""
    gc.collect()
    trim()


def trim() -> None:
    """glibc keeps freed blocks of up to 32 MB, and those of outgrown arrays are never reused."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
