"""Gives freed memory back to the system."""

import ctypes
import gc


def collect_seldom() -> None:
    """For bulk work, or up to a quarter of its time goes to searching batches for cycles."""
    gc.freeze()  # what has been imported stays, so collections need not walk it
    gc.set_threshold(100_000)


def collect_in_short_pauses() -> None:
    """For serving. grpcio leaves a cycle behind each call, and a pile of them would set the p99.

    Full collections stay rare, since they walk every user.
    """
    gc.freeze()
    gc.set_threshold(1_000, 10, 50_000)


def release() -> None:
    """An engine holds cycles, and full collections are rare, so old engines would pile up."""
    gc.collect()
    trim()


def trim() -> None:
    """glibc keeps freed blocks of up to 32 MB, and those of outgrown arrays are never reused."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)
