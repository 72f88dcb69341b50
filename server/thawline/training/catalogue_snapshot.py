"""The catalogue as a part of the model, so that workers map it and read only later changes."""

from collections.abc import Iterable, Mapping

import numpy as np

from thawline.domain.log import Item
from thawline.domain.model import CATALOGUE_PART, Part, State
from thawline.evaluation.log import Log
from thawline.state.catalogue import FROM, Catalogue
from thawline.store import Store


def take(store: Store, log: Log) -> Part:
    """Items are read after the events, and may have been written meanwhile."""
    state = dict(log.items.snapshot)
    head = store.head()  # some items are this new, and a restore may undo that
    state |= {"head": head, "fingerprint": store.fingerprint(head)}
    return Part(state, log.position, Catalogue.snapshot_version)


def restore(store: Store, parts: Mapping[str, Part]) -> tuple[State | None, Iterable[Item]]:
    """The snapshot and the items that have changed since, or else all items."""
    part = parts.get(CATALOGUE_PART)
    if not (
        part
        and part.digest == Catalogue.snapshot_version
        and part.state["fingerprint"] == store.known_fingerprint(part.state["head"])
    ):
        return None, store.iter_items()
    shown_from = part.state["windows"][: len(part.state["positions"]), FROM]
    # An event dates its item without moving the item's position.
    dated = np.array(store.items_dated_after(part.position), np.int64).reshape(-1, 2)
    numbers, times = dated[dated[:, 0] < len(shown_from)].T
    moved = numbers[times < shown_from[numbers]].tolist()
    return part.state, store.iter_items(sorted({*store.items_changed_after(part.position), *moved}))
