"""What an import of items does to the items that are already stored."""

from collections.abc import Collection, Iterable

from thawline.domain.errors import InvalidInput
from thawline.domain.records import ItemPatch
from thawline.store import Store

RETIRED = "_retired"
"""The attribute that tells an item that left the feed from one that somebody hid."""


def clear_embeddings(store: Store, size: int, allowed: bool) -> Iterable[ItemPatch]:
    """A catalogue's embeddings have one length, so those of another have to go first."""
    stored = next((len(item.embedding) // 4 for item in store.iter_items() if item.embedding), size)
    if stored == size:
        return ()
    if not allowed:
        raise InvalidInput(
            f"the file's embeddings have {size} numbers, and the catalogue's have {stored}: pass "
            "--replace-embeddings to remove all of the old ones first"
        )
    embedded = (item for item in store.iter_items() if item.embedding)
    return (ItemPatch(item.item_id, clear=("embedding",)) for item in embedded)


def retire_missing(store: Store, listed: Collection[str]) -> Iterable[ItemPatch]:
    """Hidden rather than deleted, so that a feed that was cut short loses nothing."""
    return (
        ItemPatch(item.item_id, hidden=True, attributes={RETIRED: True})
        for item in store.iter_items()
        if not (item.item_id in listed or item.hidden or item.deleted or item.bare)
    )


def retired_ids(store: Store) -> set[str]:
    return {item.item_id for item in store.iter_items() if RETIRED in item.attributes}


def reinstated(patch: ItemPatch) -> ItemPatch:
    return patch._replace(hidden=bool(patch.hidden), attributes={**patch.attributes, RETIRED: None})
