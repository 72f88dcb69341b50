import pytest

from support.stores import click, open_store, record, write
from thawline.domain.notes import ItemNotes, Notes
from thawline.domain.records import ItemPatch
from thawline.domain.writes import DeleteItems, SetNotes, UpsertItems
from thawline.store import unread

NOTES = Notes(7, ("cosy", "体育"), "m")


@pytest.fixture
def read(store):
    write(store, UpsertItems([ItemPatch("a", "Title", "Text", ["Books"])]))
    return SetNotes([ItemNotes("a", store.item("a").excerpt, NOTES)])


def test_notes_reach_the_log_and_a_backup(store, read, tmp_path):
    head = store.head()
    write(store, read)
    assert [item.notes for item in store.read(head, head, 10).items] == [NOTES]
    store.back_up(tmp_path / "backup.db")
    with open_store(f"sqlite:///{tmp_path}/backup.db") as backup:
        assert backup.item("a").notes == NOTES


def test_only_a_change_of_text_drops_them(store, read):
    write(store, read)
    write(store, UpsertItems([ItemPatch("a", "Title", attributes={"price": 3}, hidden=True)]))
    assert store.item("a").notes == NOTES
    for edit in {"title": "New"}, {"text": "New"}, {"categories": ["New"]}:
        write(store, SetNotes([ItemNotes("a", store.item("a").excerpt, NOTES)]))
        write(store, UpsertItems([ItemPatch("a", **edit)]))
        assert store.item("a").notes is None


def test_notes_on_an_earlier_text_are_not_stored(store, read):
    write(store, UpsertItems([ItemPatch("a", "Something else")]))
    assert not write(store, read).accepted
    assert store.item("a").notes is None


def test_they_go_with_their_item(store, read):
    write(store, read)
    write(store, DeleteItems(["a"]))
    write(store, read)
    assert store.item("a").notes is None


def test_only_what_can_be_shown_and_has_text_is_to_be_read(store, read):
    others = [
        ItemPatch("b", "B"),
        ItemPatch("c", "C", hidden=True),
        ItemPatch("d", "D", expire_time=5),
    ]
    store.write([read, UpsertItems([*others, ItemPatch("e", attributes={"price": 1})])])
    record(store, click("1", item="bare"), click("2", item="b"), click("3", item="b"))
    assert [item.item_id for item in unread.readable(store, 0, 10, with_notes=False)] == ["b"]
    assert unread.times_shown(store).most_common(1) == [(store.item("b").number, 2)]
