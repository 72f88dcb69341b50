"""Upserting and deleting items, and storing their notes."""

from collections.abc import Collection, Sequence

from sqlalchemy import func, select

from thawline.domain.errors import InvalidInput
from thawline.domain.log import Item
from thawline.domain.notes import ItemNotes
from thawline.domain.records import ItemPatch
from thawline.store import rows
from thawline.store.database import among
from thawline.store.schema import items
from thawline.store.writing.commit import Commit, WriteCounts
from thawline.store.writing.patches import patched

_ITEMS = select(items).where(among(items.c.item_id))
_ANY_EMBEDDING = select(items.c.number).where(func.length(items.c.embedding) > 0).limit(1)
# Categories and times stay, since the histories that hold the item are read by them.
_NO_CONTENT = {
    name: Item._field_defaults[name]
    for name in ("title", "text", "attributes", "embedding", "image_uri", "notes")
}


def upsert(commit: Commit, patches: Sequence[ItemPatch]) -> WriteCounts:
    known = _load(commit, {patch.item_id for patch in patches})
    sizes = {len(patch.embedding) for patch in patches if patch.embedding is not None}
    if commit.embedding_size and sizes - {0, commit.embedding_size}:
        _release_embedding_size(commit)
    counts, changed = WriteCounts(), {}
    for index, patch in enumerate(patches):
        old = known.get(patch.item_id)
        try:
            item = patched(_base(commit, patch.item_id, old), patch)._replace(bare=False)
            _check_embedding(commit, item)
        except InvalidInput as error:
            counts.rejected.append((index, str(error)))
            continue
        if old is not None and rows.from_item(item) == rows.from_item(old):
            counts.duplicates += 1
            continue
        if old is not None and old.notes and item.excerpt != old.excerpt:
            item = item._replace(notes=None)
        commit.item_count += old is None
        known[item.item_id] = changed[item.item_id] = item._replace(position=commit.next_position())
        counts.accepted += 1
    commit.session.expect_cold(sum(len(i.text) + len(i.embedding) for i in changed.values()))
    commit.session.replace(items, [rows.from_item(item) for item in changed.values()])
    return counts


def delete(commit: Commit, item_ids: Sequence[str]) -> WriteCounts:
    """An unknown id is kept as deleted too, or a late event would create it."""
    known = _load(commit, item_ids)
    changed = []
    for item_id in dict.fromkeys(item_ids):
        item = known.get(item_id) or commit.new_item(item_id)
        if not item.deleted:
            changed.append(
                item._replace(**_NO_CONTENT, deleted=True, position=commit.next_position())
            )
    commit.session.replace(items, [rows.from_item(item) for item in changed])
    return WriteCounts(len(changed), len(item_ids) - len(changed))


def set_notes(commit: Commit, read: Sequence[ItemNotes]) -> WriteCounts:
    """Notes on an item that was edited or deleted while it was being read are dropped."""
    known, changed = _load(commit, {each.item_id for each in read}), {}
    for item_id, excerpt, notes in read:
        item = known.get(item_id)
        if item and not item.deleted and item.excerpt == excerpt and item.notes != notes:
            changed[item_id] = item._replace(notes=notes, position=commit.next_position())
    commit.session.replace(items, [rows.from_item(item) for item in changed.values()])
    return WriteCounts(len(changed), len(read) - len(changed))


def _load(commit: Commit, item_ids: Collection[str]) -> dict[str, Item]:
    return {row[1]: rows.to_item(row) for row in commit.session.rows(_ITEMS, ids=item_ids)}


def _base(commit: Commit, item_id: str, old: Item | None) -> Item:
    if old is not None and not old.deleted:
        return old
    return Item(commit.item_count if old is None else old.number, item_id, added_time=commit.now)


def _release_embedding_size(commit: Commit) -> None:
    """Once every embedding has been cleared, the next may have a new length."""
    if commit.session.value(_ANY_EMBEDDING) is None:
        commit.embedding_size = 0


def _check_embedding(commit: Commit, item: Item) -> None:
    size = len(item.embedding) // 4
    commit.embedding_size = commit.embedding_size or size
    if size and size != commit.embedding_size:
        raise InvalidInput(
            f"embedding has {size} numbers, but the catalogue's have {commit.embedding_size}"
        )
