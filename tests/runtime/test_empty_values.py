"""What a client sends when it has failed to convert a time or a value."""

import grpc
import pytest
from google.protobuf.struct_pb2 import Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from support.servers import worker
from support.sites import BY_HAND
from thawline.client import Event, Item, User


@pytest.fixture
def client(sqlite_url):
    with worker(sqlite_url, BY_HAND) as client:
        yield client


@pytest.mark.parametrize("field", ["publish_time", "expire_time"])
def test_an_item_with_a_zero_timestamp_is_refused(client, field):
    for zero in Timestamp(), Timestamp(seconds=-62_135_596_800):
        with pytest.raises(grpc.RpcError, match=rf"items\[1\]: {field} is a zero timestamp"):
            client.upsert_items([Item(item_id="a"), Item(item_id="b", **{field: zero})])
    assert not client.status().item_count
    client.upsert_items([Item(item_id="old", **{field: Timestamp(seconds=-1)})])
    assert getattr(client.get_item("old"), field).seconds == -1


def test_an_event_with_a_zero_timestamp_is_rejected_alone(client):
    zero = Event(user_id="u", item_id="a", event_time=Timestamp())
    result = client.record_events([zero, Event(user_id="u", item_id="b"), Event(item_id="c"), zero])
    assert result.accepted == 1
    causes = [(each.index, "zero timestamp" in each.reason) for each in result.rejected]
    assert causes == [(0, True), (2, False), (3, True)]


def test_an_empty_value_erases_nothing(client):
    client.upsert_items([Item(item_id="a", attributes={"price": 5, "tags": [], "size": "L"})])
    empty = Struct(fields={"price": Value()})
    with pytest.raises(grpc.RpcError, match="'price' has an empty Value"):
        client.upsert_items([Item(item_id="a", attributes=empty)])
    with pytest.raises(grpc.RpcError, match="'price' has an empty Value"):
        client.upsert_users([User(user_id="u", profile=empty)])
    client.upsert_items([Item(item_id="a", attributes={"size": None})])
    attributes = client.get_item("a").attributes
    assert (attributes["price"], "size" in attributes) == (5, False)
