"""What a request may ask for beside a plain list, through a real socket."""

from datetime import UTC, datetime

import pytest
from google.protobuf.json_format import MessageToDict

from support.servers import ids, refusal, stock, worker
from thawline.client import Item, RecommendRequest
from thawline.domain import limits

CONFIG = """
[strategies]
in_order = { plugin = "support.plugins:InOrder", timeout = 60 }

[placements]
default = { routes = [{ name = "all", use = "in_order" }], fallback = [], rerank = [] }
similar = { routes = [{ name = "all", use = "in_order" }], fallback = [] }
tested = { routes = [{ name = "all", use = "in_order" }] }

[experiments.same]
placement = "tested"
variants = [{ name = "a" }, { name = "b" }]
"""


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with worker(f"sqlite:///{tmp_path_factory.mktemp('site')}/thawline.db", CONFIG) as client:
        stock(client, users=3)
        published = datetime(2020, 1, 2, tzinfo=UTC)
        attributes = {"title": "Dr", "sizes": ["S", "M"], "new": False}
        client.upsert_items([Item(item_id="i0", attributes=attributes, publish_time=published)])
        yield client


def fields(response):
    return [MessageToDict(item.fields) for item in response.items]


def test_items_come_with_the_fields_that_they_have(client):
    names = ["title", "categories", "price", "new", "publish_time", "attributes.title", "text"]
    response = client.recommend(count=2, fields=names)
    assert not response.degraded
    assert fields(response) == [
        {
            "title": "Item 0",
            "categories": ["sport"],
            "price": 0,
            "new": False,
            "publish_time": "2020-01-02T00:00:00Z",
            "attributes.title": "Dr",
        },
        {"title": "Item 1", "categories": ["tech"], "price": 1},
    ]
    similar = client.similar_items("i0", count=1, fields=["attributes"])
    assert fields(similar) == [{"attributes": {"price": 1}}]
    requests = [RecommendRequest(count=1), RecommendRequest(count=1, fields=["sizes"])]
    plain, sized = client.batch_recommend(requests).responses
    assert not plain.items[0].HasField("fields") and fields(sized) == [{"sizes": ["S", "M"]}]


def test_a_misspelt_field_is_named_and_the_list_still_comes(client):
    response = client.recommend(fields=["titel", "colour"])
    assert len(response.items) == 10
    assert response.degraded == "fields has the unknown field 'titel'; did you mean 'title'?"


def test_fields_are_limited(client, monkeypatch):
    assert "fields has 101" in refusal(lambda: client.recommend(fields=["title"] * 101))
    monkeypatch.setattr(limits, "FIELD_BYTES", 100)
    assert "more than 100 bytes" in refusal(lambda: client.recommend(fields=["title"]))


def test_a_dry_run_leaves_no_trace(client):
    def enrolled():  # this also writes the exposures
        report = MessageToDict(client.experiment_results("same").report)
        return sum(variant["users"] for variant in report["variants"])

    request = RecommendRequest(user_id="dry", placement="tested", dry_run=True)
    dry = [*client.batch_recommend([request] * 3).responses]
    dry += [client.recommend("dry", placement="tested", dry_run=True) for _ in range(3)]
    client.similar_items("i0", "dry", dry_run=True)
    assert enrolled() == 0 and not dry[0].request_id
    assert "dry" not in {each.user_id for each in client.service.store.exposures.latest(100)}
    real = client.recommend("dry", placement="tested")
    assert all((ids(each), each.variant) == (ids(real), real.variant) for each in dry)
    assert enrolled() == 1
    assert ids(client.recommend("dry", placement="tested", dry_run=True)) != ids(real)
