"""Which variant of an experiment a request gets."""

from collections.abc import Callable
from typing import NamedTuple

from thawline.config import Config, Placement
from thawline.pipeline.request import Request
from thawline.state import User


class Assignment(NamedTuple):
    experiment: str
    variant: str
    placement: Placement
    """The placement as this variant has it."""
    counts: bool
    """Whether this request counts towards the results, which enrols the user."""


class Assigner:
    def __init__(self, config: Config, is_trained: Callable[[str], bool]) -> None:
        pass

    def assign(self, request: Request, user: User, now: int) -> Assignment | None:
        return None
