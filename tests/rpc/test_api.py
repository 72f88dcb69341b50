"""Every call through a real socket, on SQLite and PostgreSQL."""

import math
import time
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from support.servers import eventually, ids, refusal, stock, worker
from thawline import files
from thawline.client import AsyncClient, Event, Item, RecommendRequest, User
from thawline.domain import limits


@pytest.fixture
def client(database_url):
    with worker(database_url) as client:
        yield client


@pytest.fixture(scope="module")
def stocked(tmp_path_factory):
    with worker(f"sqlite:///{tmp_path_factory.mktemp('stocked')}/thawline.db") as client:
        stock(client)
        yield client


def click(client, user_id, *item_ids):
    return client.record_events(Event(user_id=user_id, item_id=each) for each in item_ids)


def test_an_empty_database_answers(client):
    response = client.recommend("nobody")
    assert (ids(response), response.route, response.next_page_token) == ([], "cold", "")


def test_the_tenth_interaction_turns_a_user_mature(client):
    stock(client)
    for clicks in range(12):
        response = client.recommend("new")
        assert (response.route, response.strategy) == (
            ("cold", "bandit") if clicks < 10 else ("mature", "personal")
        )
        assert len(set(ids(response))) == 10
        event = Event(event_id=f"e{clicks}", user_id="new", item_id=ids(response)[0])
        shown = Event(user_id="new", item_id=ids(response)[1], type="impression")
        assert client.record_events([event, shown]).accepted == 2
        assert client.record_events([event]).duplicates == 1
        assert event.item_id not in ids(client.recommend("new", count=60))
    assert client.get_user("new").interaction_count == 12
    assert "sequential is not trained" in response.degraded


def test_item_changes_show_in_the_next_call(client):
    stock(client, items=20, users=0)
    now = datetime.now(UTC)
    client.upsert_items(
        [
            Item(item_id="i0", hidden=True),
            Item(item_id="i1", expire_time=now),
            Item(item_id="i2", publish_time=now + timedelta(hours=1)),
            Item(item_id="fresh", title="Fresh"),
        ]
    )
    client.delete_items(["i3"])
    click(client, "other", "i3")
    assert set(ids(client.recommend("u", count=50))) == {"fresh", *(f"i{n}" for n in range(4, 20))}
    refusal(lambda: client.get_item("i3"), grpc.StatusCode.NOT_FOUND)
    client.upsert_items(
        [Item(item_id="i0", hidden=False), Item(item_id="i1", clear=["expire_time"])]
    )
    assert {"i0", "i1"} <= set(ids(client.recommend("u", count=50)))


def test_an_upsert_changes_only_what_it_sends(client):
    attributes = {"price": 3, "tags": ["a"], "old": True}
    client.upsert_items([Item(item_id="007", title="T", categories=["c"], attributes=attributes)])
    client.upsert_items([Item(item_id="007", text="body", attributes={"old": None})])
    item = client.get_item("007")
    assert (item.title, item.text, item.categories) == ("T", "body", ["c"])
    assert item.attributes == {"price": 3, "tags": ["a"]}
    refusal(lambda: client.get_item("7"), grpc.StatusCode.NOT_FOUND)


def test_bad_events_are_rejected_by_index_and_the_rest_stored(client):
    good = {"user_id": "u", "item_id": "i"}
    milliseconds = {"seconds": int(time.time() * 1000)}
    bad = {
        "user_id": {"user_id": ""},
        "item_id": {"item_id": "a\0b"},
        "value": {"value": math.nan},
        "event_time": {"event_time": milliseconds},
        "event_id": {"event_id": "x" * (limits.ID_LENGTH + 1)},
        "order_id": {"order_id": "a\0b"},
    }
    events = [Event(**good), *(Event(**good | fields) for fields in bad.values()), Event(**good)]
    response = client.record_events(events)
    assert response.accepted == 2
    assert [(each.index, each.reason.split()[0]) for each in response.rejected] == list(
        enumerate(bad, 1)
    )


def test_merging_joins_histories_and_late_events_follow(client):
    stock(client)
    click(client, "anon", "i1", "i2")
    click(client, "known", "i3")
    client.upsert_users([User(user_id="anon", profile={"country": "DE"}, interests=["sport"])])
    for _ in range(2):
        client.merge_users("anon", "known")
    click(client, "anon", "i4")
    for name in ("anon", "known"):
        user = client.get_user(name)
        assert (user.user_id, user.interaction_count, user.interests) == ("known", 4, ["sport"])
        assert not {"i1", "i2", "i3", "i4"} & set(ids(client.recommend(name, count=60)))
    assert "anonymous_id" in refusal(lambda: client.merge_users("anon", "someone else"))


def test_an_erased_user_stays_erased(client):
    stock(client)
    event = Event(event_id="once", user_id="u0", item_id="i50")
    client.record_events([event])
    client.merge_users("alias", "u0")
    client.recommend("u0")
    client.delete_user("u0")
    assert client.record_events([event]).accepted == 0
    assert client.get_user("u0").interaction_count == 0
    assert client.get_user("alias").user_id == "alias"
    client.recommend("u1")
    exposures = client.service.store.exposures
    written = eventually(lambda: [each.user_id for each in exposures.recent(0, 0, "", 9)[1]])
    assert "u0" not in written


def test_a_restart_keeps_everything(database_url):
    with worker(database_url) as client:
        stock(client)
        before = ids(client.recommend("u3"))
    with worker(database_url) as client:
        assert client.get_user("u3").interaction_count == 12
        assert set(ids(client.recommend("u3"))) & set(before)


def test_a_second_host_sees_writes(database_url):
    with worker(database_url) as first, worker(database_url) as second:
        assert second.get_user("u0").interaction_count == 0
        stock(first)
        eventually(lambda: second.get_user("u0").interaction_count == 12)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("count", -1),
        ("count", limits.COUNT + 1),
        ("user_id", "x" * 100_000),
        ("placement", "界" * 100_000),
        ("filter", "price <"),
        ("filter", "colour = 1"),
        ("page_token", "nonsense"),
        ("page_token", "é" * 20),
        ("exclude_item_ids", ["x"] * (limits.ITEM_LIST + 1)),
        ("interests", ["a\0"]),
        ("context", {"": "x"}),
        ("diversity", math.nan),
    ],
    ids=lambda value: str(value)[:12].encode("ascii", "replace").decode(),
)
def test_a_bad_request_names_its_field(stocked, field, value):
    assert field in refusal(lambda: stocked.recommend(**{field: value}))


def test_bad_writes_name_their_place(stocked):
    items = [Item(item_id="fine"), Item(item_id="x", attributes={"price": math.inf})]
    assert "items[1]: attributes.price" in refusal(lambda: stocked.upsert_items(items))
    refusal(lambda: stocked.get_item("fine"), grpc.StatusCode.NOT_FOUND)
    nested = [User(user_id="u", profile={"address": {"city": "x"}})]
    assert "users[0]: profile.address" in refusal(lambda: stocked.upsert_users(nested))
    flood = [Event()] * (limits.BATCH_SIZE + 1)
    assert "limit" in refusal(lambda: stocked.record_events(flood))
    garbage = stocked.channel.unary_unary("/thawline.v1.RecommendationService/Recommend")
    assert "RecommendRequest" in refusal(lambda: garbage(b"\x0a\x02\xff\xfe"))


def test_filters_candidates_and_sessions(stocked):
    filtered = stocked.recommend("u0", filter='category = "tech" AND price < 30')
    assert set(ids(filtered)) == {"i13", "i16", "i19", "i22", "i25", "i28"}
    listed = stocked.recommend("u0", candidate_ids=["i0", "i40", "i41", "i41", "unknown"])
    assert sorted(ids(listed)) == ["i40", "i41"]
    session = stocked.recommend(recent_item_ids=[f"i{n}" for n in range(10)], count=60)
    assert (session.route, len(session.items)) == ("mature", 50)


def test_similar_items(stocked):
    assert "i12" in ids(stocked.similar_items("i11"))
    assert "i11" not in ids(stocked.similar_items("i11", count=60))
    assert "i10" not in ids(stocked.similar_items("i11", user_id="u0", count=60))
    refusal(lambda: stocked.similar_items("unknown"), grpc.StatusCode.NOT_FOUND)


def test_a_batch_answers_in_order(stocked):
    requests = [RecommendRequest(user_id=f"u{n}", count=1 + n % 20) for n in range(120)]
    responses = stocked.batch_recommend(requests).responses
    assert [len(each.items) for each in responses] == [each.count for each in requests]
    requests[70].count = -1
    assert "requests[70]: count" in refusal(lambda: stocked.batch_recommend(requests))


def test_an_explanation_says_why_not(stocked):
    response = stocked.recommend("u1", filter="price < 50", why_not=["i3", "i55", "nothing"])
    explanation = response.explanation
    assert explanation.interaction_count == 12
    assert {"item_cf", "personal"} <= {source.name for source in explanation.sources}
    assert explanation.stages[-1].item_ids == ids(response)
    assert "seen" in explanation.why_not["i3"]
    assert "filter" in explanation.why_not["i55"]
    assert "catalogue" in explanation.why_not["nothing"]


def test_health_and_reflection(stocked):
    health = health_pb2_grpc.HealthStub(stocked.channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    services = ProtoReflectionDescriptorDatabase(stocked.channel).get_services()
    names = ("Recommendation", "Event", "Catalog", "User", "Admin")
    assert {f"thawline.v1.{name}Service" for name in names} <= set(services)


async def test_the_async_client(stocked):
    async with AsyncClient(stocked.address) as client:
        assert (await client.record_events([Event(user_id="async", item_id="i1")])).accepted == 1
        assert len((await client.recommend("async", count=3)).items) == 3


def test_a_failed_batch_shows_nobody_anything(stocked):
    requests = [RecommendRequest(user_id="unlucky"), RecommendRequest(filter="price <")]
    refusal(lambda: stocked.batch_recommend(requests))
    stocked.recommend("lucky")

    def shown():
        return {each.user_id for each in stocked.service.store.exposures.recent(0, 0, "", 9999)[1]}

    eventually(lambda: "lucky" in shown())
    assert "unlucky" not in shown()


def test_similar_items_neither_tire_nor_tire_the_feed(stocked):
    click(stocked, "browser", "i1")
    lists = [stocked.similar_items("i11", user_id="browser") for _ in range(3)]
    assert ids(lists[0]) == ids(lists[2])
    assert lists[0].items[0].reason == "Goes with Item 11"
    stages = stocked.recommend("browser", explain=True).explanation.stages
    assert "fatigue" not in [stage.name for stage in stages]


def test_one_id_is_not_taken_for_a_list(stocked):
    with pytest.raises(TypeError, match="exclude_item_ids"):
        stocked.recommend("u0", exclude_item_ids="i5")


def test_rows_without_times_never_bring_an_erased_user_back(client, tmp_path):
    click(client, "gone", "i1")
    client.delete_user("gone")
    (path := tmp_path / "export.csv").write_text("user_id,item_id\ngone,i1\nother,i1\n")
    report = files.import_events(client.service.store, path, files.EventOptions())
    assert (report.accepted, report.rejected) == (1, 1)
