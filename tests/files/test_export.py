import csv

import pytest

from thawline import files
from thawline.config.storage import StorageSettings
from thawline.domain import writes
from thawline.domain.errors import InvalidInput
from thawline.domain.notes import Excerpt, ItemNotes, Notes
from thawline.domain.records import Event, ItemPatch, UserPatch
from thawline.store import Store

AWKWARD = ["=1+1", " @x ", "'quoted", "-12", "17850.0", "NULL", "007", 'a,"b"\r\nc\rd', "e\u0301😀"]
NOTES = Notes(0, ("=cosy", "体育"), "a model")


def fill(store):
    attributes = {"A.b": "007", "n": 0.1, "yes": True, "list": ["x"], "none": [], "blank": ""}
    items = [ItemPatch(text, text, text, [text], {text: text}) for text in AWKWARD]
    items += [
        ItemPatch("full", "T", "x," * 99 + "\n" + "y," * 99, ["c"], attributes, True, -5, 7, [0.1]),
        ItemPatch("gone", "Gone", image_uri="file.png"),
    ]
    events = [
        Event(text, text, text, text, 1_700_000_000_000_001 - n, 0.1 * n, text, {text: text}, text)
        for n, text in enumerate(AWKWARD)
    ]
    events += [Event("e1", "anon", "bare", "View", 5), Event("e2", "u", "gone", "purchase", 0, -1)]
    store.write(
        [
            writes.UpsertItems(items),
            writes.SetNotes([ItemNotes("=1+1", Excerpt("=1+1", ("=1+1",), "=1+1"), NOTES)]),
            writes.UpsertUsers([UserPatch("u", attributes, AWKWARD)]),
            writes.RecordEvents(events),
            writes.DeleteItems(["gone", "never seen"]),
            writes.MergeUsers("anon", "u"),
            writes.MergeUsers("=other", "only an owner"),
        ]
    )


def contents(store):
    items = {i.item_id: i._replace(number=0, added_time=0, position=0) for i in store.iter_items()}
    del items["never seen"]  # compared apart: it comes back deleted, but no longer as bare
    assert store.item("never seen").deleted
    users = list(store.iter_users())
    return items, users, list(store.iter_events()), list(store.iter_aliases())


@pytest.mark.parametrize("file_format", ["jsonl", "parquet", "csv"])
def test_a_round_trip_changes_nothing(store, tmp_path, file_format):
    fill(store)
    first = files.export(store, tmp_path / "first [1]", file_format)
    with Store.open(StorageSettings().at(f"sqlite:///{tmp_path}/copy.db")) as copy:
        report = files.import_export(copy, tmp_path / "first [1]")
        assert (report.accepted, report.rejected) == (sum(first.values()), 0)
        assert contents(copy) == contents(store)
        assert copy.item("=1+1").notes == NOTES
        second = files.export(copy, tmp_path / "second", file_format)
    assert [path.read_bytes() for path in second] == [path.read_bytes() for path in first]

    head = store.head()
    imports = files.import_events, files.import_items, files.import_users
    for run, (path, rows) in zip(imports, first.items(), strict=True):
        assert run(store, path).duplicates == rows
    assert store.head() == head


def test_an_export_restores_into_postgresql(store, tmp_path, postgresql_url):
    fill(store)
    files.export(store, tmp_path)
    with Store.open(StorageSettings().at(postgresql_url)) as copy:
        files.import_export(copy, tmp_path)
        assert contents(copy) == contents(store)


def test_no_cell_of_a_csv_is_a_formula(store, tmp_path):
    fill(store)
    for path in files.export(store, tmp_path, "csv"):
        with path.open(encoding="utf-8-sig", newline="") as file:
            cells = {cell for row in csv.reader(file) for cell in row} - {"-1.0"}
        assert not [cell for cell in cells if cell.strip().startswith(tuple("=+-@"))]


def test_an_earlier_export_is_kept_unless_told(store, tmp_path):
    fill(store)
    files.export(store, tmp_path)
    store.write([writes.DeleteUser("u")])
    with pytest.raises(InvalidInput, match="--overwrite"):
        files.export(store, tmp_path)
    assert '"anon"' in (tmp_path / "users.jsonl").read_text()
    files.export(store, tmp_path, overwrite=True)
    assert '"anon"' not in (tmp_path / "users.jsonl").read_text()


def test_a_damaged_row_or_the_wrong_command_is_named(store, tmp_path):
    fill(store)
    events, *_ = files.export(store, tmp_path)
    with pytest.raises(InvalidInput, match="an export of events, not of items"):
        files.import_items(store, events)
    events.write_text(events.read_text().replace('"user_id":"007"', '"user_id":[]'))
    (cause,) = files.import_events(store, events).causes.values()
    assert [row.line for row in cause.examples] == [7]
