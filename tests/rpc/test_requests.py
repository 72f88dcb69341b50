"""What a request may ask for beside a plain list, through a real socket."""

from datetime import UTC, datetime

import grpc
import pytest
from google.protobuf.json_format import MessageToDict

from support.servers import ids, refusal, stock, worker
from thawline.client import Event, Item, RecommendRequest, Rule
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
    assert (len(response.items), response.degraded) == (10, "")
    assert response.warning == "fields has the unknown field 'titel'; did you mean 'title'?"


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


def test_rows_say_what_they_are_about_and_share_no_item(client):
    events = ("i1", "view"), ("i4", "purchase"), ("i7", "view"), ("i2", "view"), ("i3", "dislike")
    client.record_events(Event(user_id="ann", item_id=each, type=kind) for each, kind in events)
    rows = [
        {},
        {"recent_item": 1},
        {"recent_item": 2},
        {"recent_item": 1, "recent_item_type": "buy", "filter": "price > $anchor.price * 12"},
        {"top_category": 1},
        {"top_category": 2},
        {"item_id": "i9"},
    ]
    requests = [RecommendRequest(user_id="ann", count=4, dry_run=True, **row) for row in rows]
    responses = client.batch_recommend(requests, distinct=True).responses
    assert [MessageToDict(each.about) for each in responses] == [
        {},
        {"itemId": "i2", "title": "Item 2"},
        {"itemId": "i7", "title": "Item 7"},
        {"itemId": "i4", "title": "Item 4"},
        {"category": "tech"},
        {"category": "food"},
        {},
    ]
    assert len({item_id for each in responses for item_id in ids(each)}) == 4 * len(rows)
    assert ids(responses[3]) == ["i49", "i50", "i51", "i52"]
    assert {int(item_id[1:]) % 3 for item_id in ids(responses[4])} == {1}
    plain = client.batch_recommend(requests).responses
    assert ids(plain[0]) == ids(responses[0]) and set(ids(plain[0])) & set(ids(plain[1]))


def test_distinct_rows_share_no_title(client):
    client.upsert_items(Item(item_id=name, title="Twins") for name in ("twin 1", "twin 2"))
    request = RecommendRequest(candidate_ids=["twin 1", "twin 2"], why_not=["twin 2"])
    first, second = client.batch_recommend([request] * 2, distinct=True).responses
    client.delete_items(["twin 1", "twin 2"])
    assert (len(first.items), ids(second)) == (1, [])
    assert "an earlier list" in second.explanation.why_not["twin 2"]


def test_a_row_is_about_the_sessions_latest_item_even_if_it_was_seen_before(client):
    for item_id in "i1", "i2":
        client.record_events([Event(user_id="back", item_id=item_id)])
    row = client.recommend("back", recent_item=1, recent_item_ids=["i1"], dry_run=True)
    assert row.about.item_id == "i1"


@pytest.mark.parametrize("row", ["recent_item", "top_category"])
def test_a_row_about_nothing_is_empty_and_not_logged(client, row):
    response = client.recommend("newcomer", **{row: 1})
    assert (ids(response), response.request_id, response.HasField("about")) == ([], "", False)
    assert (response.degraded, response.warning) == ("", "the user has no such item or category")
    assert client.recommend(recent_item_ids=["i5"], **{row: 1}).HasField("about")
    assert "count from 1" in refusal(lambda: client.recommend(**{row: -1}))
    assert "only one of" in refusal(lambda: client.recommend(item_id="i1", **{row: 1}))


def test_an_unknown_item_in_a_batch_is_named_by_its_index(client):
    requests = [RecommendRequest(), RecommendRequest(item_id="nope")]
    details = refusal(lambda: client.batch_recommend(requests), grpc.StatusCode.NOT_FOUND)
    assert details.startswith("requests[1]: item_id 'nope'")


def test_rules_come_with_a_request(client):
    now = datetime.now(UTC)
    rules = [
        Rule(name="ad", filter="price > $anchor.price * 5", pin=[1], reason="Ad", start_time=now),
        Rule(filter="price = 0", bury=True, end_time=now),
    ]
    response = client.similar_items("i10", count=2, rules=rules, explain=True)
    assert (ids(response), response.items[0].reason) == (["i51", "i0"], "Ad")
    assert [(each.name, each.action, each.item_ids) for each in response.explanation.rules] == [
        ("ad", "pin at 1", ["i51"]),
        ("request.rules[1]", "bury, but not at this time", []),
    ]


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ([Rule(filter="prise < 1", bury=True)], "rules[0].filter, position 1: unknown field"),
        ([Rule(filter="price < 1")], "rules[0]: a rule takes exactly one"),
        ([Rule(bury=True)], "rules[0].filter: Field required"),
        ([Rule(filter="price < 1", boost=float("nan"))], "rules[0].boost"),
        ([Rule(filter="price < 1", bury=True, end_time={"seconds": 2**40})], "rules[0]: a time"),
        ([Rule(filter="price < 1", bury=True)] * 11, "rules has 11"),
        ([Rule(filter="price < 1" + " " * 2_000, bury=True)] * 2, "the text of the rules' filters"),
    ],
)
def test_a_bad_rule_is_named(client, rules, message):
    requests = [RecommendRequest(), RecommendRequest(rules=rules)]
    assert refusal(lambda: client.batch_recommend(requests)).startswith(f"requests[1]: {message}")
