"""Tells a first choice from a repeat, and one user from the next."""

import zlib

import numpy as np

from thawline.plugin.arrays import Flags, Ints, compiled_in_place
from thawline.plugin.history import History
from thawline.plugin.training import Events


def first_choices(liked: Events) -> Flags:
    """Which events are their user's first on their item."""
    return liked.is_first.copy()


def is_first_choice(history: History, item: int) -> bool:
    """Unlike `history.items`, `seen` has no window and keeps what was disliked or undone."""
    return not history.has_seen(item)


def repeat_share(liked: Events) -> float:
    """How often a user's next event is on an item that they had before.

    The busiest 1% of users are winsorised, so that no one of them decides it.
    """
    later = np.bincount(liked.users, minlength=1)
    repeats = np.bincount(liked.users, ~first_choices(liked), minlength=1)[later > 1]
    later = later[later > 1] - 1
    weights = np.minimum(later, np.quantile(later, 0.99, method="lower") if len(later) else 0)
    return float((weights @ (repeats / later) + 0.5) / (weights.sum() + 1))


def user_tag(user_id: str) -> int:
    """A hash that tells two users apart, and is too short to identify either."""
    return zlib.crc32(user_id.encode()) & 0xFFFF


def user_tags(events: Events) -> Ints:
    """The `user_tag` of each event's user."""
    tags: Ints = np.fromiter(map(user_tag, events.user_ids), np.int64)[events.users]
    return tags


@compiled_in_place
def contains(items: Ints, item: int) -> bool:
    """`item in items` as a linear scan with no branches. Compiled code can call it too."""
    found = False
    for at in range(len(items)):
        found |= items[at] == item
    return found
