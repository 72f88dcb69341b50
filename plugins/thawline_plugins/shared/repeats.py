"""Tells a first choice from a repeat."""

import numpy as np

from thawline.plugin import Events, Flags, Ints, compiled_in_place


def first_choices(liked: Events) -> Flags:
    """Which events are their user's first on their item."""
    keys = liked.users * (liked.items.max(initial=0) + 1) + liked.items
    first = np.zeros(len(keys), np.bool_)
    first[np.unique(keys, return_index=True)[1]] = True
    return first


@compiled_in_place
def holds(items: Ints, item: int) -> bool:
    found = False
    for at in range(len(items)):
        found |= items[at] == item
    return found
