import gc
import multiprocessing
import tracemalloc
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

from support.stores import click, open_store, record, write
from thawline.domain import clock
from thawline.domain.log import Entries, Served, StoredUser
from thawline.domain.records import ItemPatch, UserPatch
from thawline.domain.writes import (
    CountServed,
    DeleteItems,
    MergeUsers,
    RecordEvents,
    UpsertItems,
    UpsertUsers,
)
from thawline.store import contexts, database


def upsert(store, *patches):
    return write(store, UpsertItems(patches))


def test_a_retried_event_counts_once_within_and_across_writes(store):
    first, second = store.write(
        [RecordEvents([click("1"), click("1"), click("2")]), RecordEvents([click("2"), click("3")])]
    )
    assert [(each.accepted, each.duplicates) for each in (first, second)] == [(2, 1), (1, 1)]
    retry = record(store, click("3", item="other"))
    assert (retry.duplicates, retry.position) == (1, first.position)
    assert (store.count_events(), store.item("other")) == (3, None)


def test_ids_and_values_come_back_exactly(store):
    ids = [
        "007",
        "7",
        "7.0",
        "A",
        "a",
        "a ",
        "é",
        "e\u0301",
        "😀" * 256,
        "NULL",
        "\\N",
        "%s'\"{,}\t\n\1",
    ]
    sent = [
        click(
            id_, id_, id_, 2**52 + 1, type=id_, value=0.1 + 0.2, request_id=id_, context={id_: id_}
        )
        for id_ in ids
    ]
    assert record(store, *sent).accepted == len(ids)
    assert record(store, *sent).duplicates == len(ids)
    assert list(store.iter_events()) == sent
    users = store.users(ids, store.head())
    for id_ in ids:
        assert users[id_].events == [(store.item(id_).number, 2**52 + 1, id_, 0.1 + 0.2)]


def test_a_history_is_in_time_order_without_impressions_up_to_a_position(store):
    seen = [click("1", item="b", time=9), click("2", time=3), click("3", item="c", time=3)]
    position = record(store, *seen, click("4", type="impression")).position
    record(store, click("5", time=1))
    expected = [(1, 3, "click", None), (2, 3, "click", None), (0, 9, "click", None)]
    assert store.users(["ann"], position)["ann"].events == expected
    assert store.users(["ann", "new"], position) == {
        "ann": StoredUser("ann", "ann", events=expected),
        "new": StoredUser("new", "new"),
    }
    assert store.newest_event_time() == 1_000


def test_it_takes_two_users_to_move_the_clock(store):
    assert store.event_clock() == 0
    record(store, click("1", "ann", time=3), click("2", "bob", time=9), click("3", "bob", time=8))
    assert store.event_clock() == 3
    record(store, click("4", "ann", time=7))
    assert store.event_clock() == 7


def test_reading_in_stretches_misses_nothing_and_items_run_ahead(store):
    counts = Served("bandit", clock.now(), [0], [0.25])
    store.write(
        [
            RecordEvents([click("1"), click("2", context={"k": "v"})]),
            UpsertUsers([UserPatch("ann", {"age": 3.0})]),
            CountServed([counts]),
            RecordEvents([click("3", item="late")]),
        ]
    )
    stretches = [store.read(0, 0, 2)]
    while (last := stretches[-1]).position < last.head:
        stretches.append(store.read(last.position, last.head, 2))
    assert [[item.item_id for item in each.items] for each in stretches] == [
        ["a", "late"],
        [],
        [],
        [],
    ]
    events = [event for each in stretches for event in each.events]
    assert [(event.position, event.context) for event in events] == [
        (2, {}),
        (3, {"k": "v"}),
        (7, {}),
    ]
    assert [user.user_id for user in stretches[1].profiles] == ["ann"]
    assert stretches[2].served == store.served() == [counts._replace(position=5)]
    assert store.read(7, 7, 10) == Entries(7, 7)
    store.prune(clock.now())
    assert store.read(0, 7, 10).profiles and store.served()
    store.prune(clock.now() + 31 * clock.DAY)
    pruned = store.read(0, 7, 10)
    assert (pruned.profiles, pruned.served, pruned.events) == ((), [], events)


def test_an_upsert_changes_only_what_it_sends(store):
    upsert(store, ItemPatch("a", "T", "text", ["x"], {"price": 1, "tags": ["t"], "old": "o"}, True))
    upsert(store, ItemPatch("a", attributes={"old": None, "new": "n"}, clear=["text"]))
    item = store.item("a")
    assert (item.title, item.text, item.categories, item.hidden) == ("T", "", ("x",), True)
    assert item.attributes == {"price": 1.0, "tags": ["t"], "new": "n"}
    same = upsert(store, ItemPatch("a", "T", categories=["x"], attributes={"price": 1.0}))
    assert (same.duplicates, same.position) == (1, item.position)
    assert upsert(store, ItemPatch("a", attributes={"price": True})).accepted == 1
    grown = upsert(store, ItemPatch("a", attributes={str(n): "x" for n in range(99)}))
    assert grown.rejected == ((0, "attributes has 102 entries; the limit is 100"),)


def test_a_deleted_item_loses_its_content(store):
    patch = ItemPatch("a", "Title", "Text", ["news"], {"by": "Ann"}, None, 5, None, [1], "a.png")
    store.write([UpsertItems([patch]), DeleteItems(["a"])])
    assert store.item("a")[2:11] == ("", "", ("news",), {}, False, 5, None, b"", "")


def test_an_item_keeps_its_number_through_being_bare_deleted_and_revived(store):
    first = clock.now() - 100
    record(store, click("1", time=first + 30))
    bare = store.item("a")
    record(store, click("2", time=first), click("3", time=first + 50))
    assert store.item("a") == bare._replace(first_event_time=first) and bare.bare
    upsert(store, ItemPatch("a", "Title"))
    assert (store.item("a").bare, store.item("a").first_event_time) == (False, first)
    write(store, DeleteItems(["a", "never seen"]))
    assert record(store, click("4"), click("5", item="never seen")).accepted == 2
    assert [item.deleted for item in store.items()] == [True, True]
    upsert(store, ItemPatch("a"))
    item = store.item("a")
    assert (item.number, item.title, item.deleted, item.first_event_time) == (0, "", False, None)


def test_embeddings_have_one_length_until_all_are_cleared(store):
    sizes = {"a": 2, "b": 3, "c": 2}
    outcome = upsert(store, *(ItemPatch(id_, embedding=[0.5] * n) for id_, n in sizes.items()))
    assert [index for index, _ in outcome.rejected] == [1]
    assert [(item.number, item.item_id) for item in store.items()] == [(0, "a"), (1, "c")]
    assert np.frombuffer(store.item("a").embedding, "<f4").tolist() == [0.5, 0.5]
    assert upsert(store, ItemPatch("b", embedding=[1, 2, 3])).rejected
    store.write([DeleteItems(["a"]), UpsertItems([ItemPatch("c", clear=["embedding"])])])
    assert upsert(store, ItemPatch("b", embedding=[1, 2, 3])).accepted == 1


def test_a_failed_commit_leaves_nothing(store):
    with pytest.raises(TypeError):
        store.write([RecordEvents([click("1")]), "not a write"])
    assert (store.head(), store.items(), store.count_events()) == (0, [], 0)
    assert record(store, click("1")).accepted == 1


def test_columns_are_sorted_by_time_across_pages(store, monkeypatch):
    assert len(store.event_columns()) == 0
    monkeypatch.setattr(database, "PAGE", 2)
    rated = click("2", "bob", "b", 5, type="rating", value=4.5, context={"on": "phone"})
    through = record(
        store, click("1", time=9), rated, click("3", time=5), click("4", time=1)
    ).position
    record(store, click("5", "later"))
    columns = store.event_columns(through)
    assert (columns.position, columns.positions.tolist()) == (through, [6, 4, 5, 3])
    assert (columns.times.tolist(), columns.items.tolist()) == ([1, 5, 5, 9], [0, 1, 0, 0])
    assert (columns.user_ids, columns.users.tolist()) == (["ann", "bob"], [0, 1, 0, 0])
    assert columns.type_names[columns.types[1]] == "rating"
    assert [columns.context_values[code] for code in columns.contexts[:2]] == [{}, {"on": "phone"}]
    np.testing.assert_array_equal(columns.values, [np.nan, 4.5, np.nan, np.nan])


def test_many_contexts_are_read_back_whole_from_disk_in_another_process(store, monkeypatch):
    monkeypatch.setattr(contexts, "_MEMORY_BYTES", 2_000)
    sent = [{"url": f'/é?q="{n % 90}"\n', "on": "phone"} if n % 7 else {} for n in range(200)]
    record(store, *(click(str(n), time=n, context=each) for n, each in enumerate(sent)))
    columns = store.event_columns()
    values = columns.context_values
    assert isinstance(values, contexts.ContextFile)
    assert [values[code] for code in columns.contexts] == sent
    assert (columns.contexts[::7] == 0).all() and values[-2:] == sent[-2:]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        assert other.submit(list, values).result() == list(values)


def test_a_unique_url_in_each_context_takes_no_memory(sqlite_url, monkeypatch):
    monkeypatch.setattr(contexts, "_MEMORY_BYTES", 2_000)
    urls = ({"url": f"https://example.com/{n}"} for n in range(2_000))
    with open_store(sqlite_url) as store:
        record(store, *(click(str(n), context=url) for n, url in enumerate(urls)))
        store.event_columns()  # compiles the statement
        tracemalloc.start()
        columns = store.event_columns()
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert held / len(columns) < 80


def test_budgets_and_settings(store):
    assert [store.spend("llm", "monday", 4, 10) for _ in range(3)] == [True, True, False]
    assert store.spend("llm", "monday", 5, None) and store.spend("llm", "monday", -1, 10)
    assert store.spend("llm", "tuesday", 10, 10)
    assert [store.spend("llm", "monday", 1, limit) for limit in (12, 13)] == [False, True]
    assert store.spend("other", "monday", 1, 1)
    for value in ({"a": [1]}, False):
        store.put_setting("key", value)
        assert store.get_setting("key", "default") == value
    assert store.get_setting("unset", "default") == "default"


def test_a_commit_of_events_alone_knows_what_a_read_would_give(store):
    _, commit = store.commit([RecordEvents([click("1")])])
    assert commit.entries(10) is None  # it added an item too
    write(store, MergeUsers("visitor", "ann"))
    before = store.head()
    sent = click("2", "visitor", value=0.1, request_id="r", context={"é": "x"}), click("1")
    _, commit = store.commit([RecordEvents(sent), RecordEvents([click("3", time=5)])])
    assert commit.entries(10) == store.read(before, before, 10)
    assert [event.user_id for event in commit.entries(10).events] == ["ann", "ann"]
    assert commit.entries(1) is None
    assert store.commit([RecordEvents(sent)])[1].entries(10) is None


def test_a_read_of_events_alone_still_brings_earlier_items(store):
    upsert(store, ItemPatch("a"))
    before = store.head()
    record(store, click("1"))
    assert [item.item_id for item in store.read(before, 0, 10).items] == ["a"]
