"""A model is a set of named parts: one for each plugin in use, and the host's own."""

from collections.abc import Mapping
from typing import Any, NamedTuple

State = Mapping[str, Any]
"""What a plugin stores: NumPy arrays, SciPy sparse matrices, bytes, or what JSON can hold."""

CONTENT_PART = "_content"
INTERESTS_PART = "_interests"
CATALOGUE_PART = "_catalogue"
"""No strategy can have these names."""

UNFINISHED_TRAININGS = "training.unfinished"
"""A setting: how many have begun since one finished, and when the first and the last began."""


class Part(NamedTuple):
    state: State
    position: int
    """It has learnt from the log up to here."""
    digest: str
    """Of the options that it was fitted with."""
