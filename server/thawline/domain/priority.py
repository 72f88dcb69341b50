"""Work that no list waits for takes the gaps between requests."""

import os
import sys

BACKGROUND = 10
"""The niceness of training and upkeep."""


def lower_process(niceness: int) -> None:
    """Call this first, since threads that exist already keep their priority."""
    os.nice(max(niceness - os.nice(0), 0))


def lower_thread(niceness: int) -> None:
    if sys.platform == "linux":  # elsewhere, this would be the whole process's priority
        lower_process(niceness)
