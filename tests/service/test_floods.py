"""Large writes leave other calls their turn. These tests look at order, never at times."""

import asyncio
import threading

import numpy as np
import pytest

from support.stores import click, open_store, record, write
from thawline import config as configs
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.domain.records import ItemPatch, UserPatch
from thawline.domain.writes import DeleteUser, MergeUsers, UpsertItems
from thawline.pipeline import Request
from thawline.service import Service


@pytest.fixture
async def service(database_url):
    """With no background work, so that a test sees what its own calls did."""
    config = configs.parse("")
    service = Service(config.model_copy(update={"storage": config.storage.at(database_url)}))
    await service.reloader.start(*service._start)
    yield service
    await service.__aexit__()


def articles(count):
    return [
        ItemPatch(f"a{n}", title=f"Story {n}", text=("otter", "violin")[n % 2], attributes={"n": n})
        for n in range(count)
    ]


def matches(service, word):
    return len(service.engine.catalogue.search([word])[0].items)


async def imported(service, database_url, count):
    with open_store(database_url) as other:
        write(other, UpsertItems(articles(count)))
    await service.reloader.tailer.step()


async def test_an_import_is_eligible_at_once_and_indexed_between_calls(service, database_url):
    await imported(service, database_url, 1_000)
    answer = await service.recommender.recommend(Request("ann", filter="n >= 998"))
    assert sorted(answer.item_ids) == ["a998", "a999"]
    assert matches(service, "otter") == 0
    topics, items = service.engine.interests.topics, np.arange(1_000)
    assert not topics.of(items)[0].any()

    indexing, seen = asyncio.create_task(service._index()), set()
    while not indexing.done():
        seen.add(len(service.engine.catalogue.content.pending))
        await asyncio.sleep(0)
    assert len(seen) > 3
    assert matches(service, "otter") == 500
    assert topics.of(items)[0].any(axis=1).all()


async def test_an_upsert_shows_in_content_ahead_of_an_import(service, database_url):
    await imported(service, database_url, 300)
    await service.writer.upsert_items([ItemPatch(f"b{n}", text="walrus") for n in range(450)])
    assert matches(service, "walrus") == 450
    with open_store(database_url) as other:
        write(other, UpsertItems([ItemPatch("a7", text="heron")]))
    await service.reloader.tailer.step()
    assert matches(service, "heron") == 1
    assert len(service.engine.catalogue.content.pending) == 299


async def test_a_write_does_not_wait_for_learning_that_lags(service, database_url):
    with open_store(database_url) as other:
        record(other, *(click(str(n), f"u{n}") for n in range(2_000)))
    await service.writer.record_events([click("mine")])
    assert service.engine.state.position == 0
    assert (await service.recommender.user("ann")).history.count == 1


async def test_a_small_write_gets_in_between_the_parts_of_a_large_one(service):
    many = [click(str(n % 4_900), "bob") for n in range(5_000)]
    large = asyncio.create_task(service.writer.record_events(many))
    while not service.store.head():
        await asyncio.sleep(0)
    small = await service.writer.record_events([click("mine")])
    assert small.position < (await large).position
    assert (large.result().accepted, large.result().duplicates) == (4_900, 100)
    assert (await service.recommender.user("bob")).history.count == 4_900


async def test_a_refusal_in_a_later_part_has_its_index_in_the_whole(service):
    await service.writer.delete_user("u700")
    with pytest.raises(InvalidInput, match=r"users\[700\].*799 others were stored"):
        await service.writer.upsert_users([UserPatch(f"u{n}", {"age": n}) for n in range(800)])


async def test_a_long_history_is_erased_in_parts_and_stays_out(service):
    events = [click(str(n), "bob") for n in range(4_500)]
    await service.writer.record_events(events)
    erasing = asyncio.create_task(service.writer.delete_user("bob"))
    await service.writer.record_events([click("mine")])
    assert not erasing.done()
    await erasing
    assert [event.event_id for event in service.store.iter_events()] == ["mine"]
    again = await service.writer.record_events([e._replace(time=clock.now()) for e in events])
    assert [index for index, _ in again.rejected] == list(range(4_500))


async def test_a_request_does_not_wait_for_learning_that_lags(service, database_url):
    with open_store(database_url) as other:
        record(other, *(click(str(n), f"u{n}") for n in range(2_000)))
    await service.writer.upsert_items([ItemPatch("a", hidden=True), ItemPatch("b", text="otter")])
    assert (await service.recommender.recommend(Request("ann"))).item_ids == ["b"]
    assert (matches(service, "otter"), service.engine.state.position) == (1, 0)

    tailer = service.reloader.tailer
    learning = asyncio.create_task(tailer.catch_up(60))
    for turn in range(10):
        await service.writer.upsert_items([ItemPatch("b", title=str(turn))])
        await service.writer.record_events([click(f"more{turn}", "u0")])
        assert (await service.recommender.item("b")).title == str(turn)
        assert (await service.recommender.user("u0")).history.count == 2 + turn
    await learning
    await tailer.catch_up(60)
    assert not tailer.obsolete
    assert tailer.cached("u0", service.store.head()).history.count == 11


@pytest.mark.parametrize(("meanwhile", "is_cached"), [("bob", True), ("ann", False)])
async def test_a_slow_load_is_cached_unless_its_user_changed(service, meanwhile, is_cached):
    await service.writer.record_events([click("1")])
    tailer, reached, released = service.reloader.tailer, threading.Event(), threading.Event()
    read_users = tailer._read_users

    def slowly(*arguments):
        tailer._read_users, users = read_users, read_users(*arguments)
        reached.set()
        released.wait(60)
        return users

    tailer._read_users = slowly
    service.engine.state.users.forget("ann")
    loading = asyncio.create_task(service.recommender.user("ann"))
    await asyncio.to_thread(reached.wait, 60)
    await service.writer.record_events([click("2", meanwhile)])
    service.engine.state.users.forget(meanwhile)
    released.set()
    await loading
    assert bool(tailer.cached("ann", tailer.head)) == is_cached
    assert (await service.recommender.user("ann")).history.count == 2 - is_cached


async def test_a_long_history_is_merged_in_parts_even_if_the_caller_leaves(service):
    await service.writer.record_events([click(str(n), "visitor", time=n) for n in range(4_500)])
    merging = asyncio.create_task(service.writer.merge_users("visitor", "ann"))
    while (count := len(service.store.users(["ann"], 10**6)["ann"].events)) < 2_000:
        await asyncio.sleep(0)
    assert count < 4_500
    merging.cancel()
    async with asyncio.timeout(60):
        while (await service.recommender.user("ann")).history.count < 4_500:
            await asyncio.sleep(0.01)


def test_an_erasure_covers_an_unfinished_merge(database_url):
    with open_store(database_url) as store:
        events = [click(str(n), "visitor") for n in range(5)]
        record(store, *events)
        assert write(store, MergeUsers("visitor", "ann", 2)).is_unfinished
        write(store, DeleteUser("ann"))
        assert not store.count_events()
        assert not record(store, *(e._replace(time=clock.now()) for e in events)).accepted
