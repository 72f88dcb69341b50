"""Segment's tracking API and webhooks, from its own library and by hand."""

import gzip
import json
import logging
from datetime import UTC, datetime

import pytest
from segment.analytics import Client as Analytics

from support.servers import worker
from support.sites import BY_HAND
from thawline.domain import clock, limits
from thawline.domain.errors import Unavailable
from thawline.domain.event_types import standard_type
from thawline.service import metrics

ENV = {f"THAWLINE_{scope.upper()}_KEYS": scope for scope in ("read", "write", "admin")}
CONFIG = f"""{BY_HAND}
[segment]
traits = ["plan", "age", "interests"]

[segment.events]
"Story Finished" = {{ type = "dwell", item = "slug", value = "seconds" }}
"Cart Viewed" = {{ type = "" }}
page = {{ type = "view" }}
"""
LINES = [
    {"product_id": "lamp", "sku": "L-1", "price": 19.5, "quantity": 2},
    {"productId": 7, "price": "3.25"},
    {"product_id": "lamp", "sku": "L-2", "price": "$20"},
]
BOUGHT = [("lamp", 39), ("7", 3.25), ("lamp", None)]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('segment')}/thawline.db"
    with worker(url, CONFIG, http=True, env=ENV) as client:
        yield client


@pytest.fixture
def send(client):
    def send(body, path="batch"):
        response = client.http.post(f"/v1/{path}", content=json.dumps(body), auth=("write", ""))
        assert response.status_code == 200, response.text
        return response.json()

    return send


@pytest.fixture
def analytics(client, monkeypatch):
    """Makes the library's clients, which send to our server only, and must meet no error."""
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    made, errors = [], []

    def make(**options):
        host, on_error = str(client.http.base_url), lambda error, _: errors.append(error)
        made.append(Analytics("write", host=host, on_error=on_error, **options))
        return made[-1]

    yield make
    for each in made:
        each.shutdown()
    assert not errors


def track(user_id, event, **properties):
    return {"type": "track", "userId": user_id, "event": event, "properties": properties}


def stored(client, user_id, *fields):
    events = [each for each in client.service.store.iter_events() if each.user_id == user_id]
    return [tuple(getattr(each, field) for field in fields) for each in events]


def test_a_visit_from_the_python_library(client, analytics):
    library, then = analytics(gzip=True), datetime(2025, 3, 1, tzinfo=UTC)
    visitor = {"anonymous_id": "visitor", "timestamp": then}
    library.track(event="Product List Viewed", properties={"products": LINES[:2]}, **visitor)
    library.track(event="Product Clicked", properties={"sku": "L-1", "request_id": "r"}, **visitor)
    library.identify("ann", {"plan": "pro", "email": "a@example.com"}, anonymous_id="visitor")
    library.track("ann", "Order Completed", {"order_id": 51, "products": LINES})
    library.track("ann", "Product Reviewed", {"product_id": "lamp", "rating": "5"})
    library.track("ann", "Newsletter Opened", {"product_id": "lamp"})
    library.group("ann", "acme")
    library.alias("ann", "ann@shop")
    library.flush()
    assert stored(client, "ann@shop", "type", "item_id", "value", "order_id", "request_id") == [
        ("impression", "lamp", None, "", ""),
        ("impression", "7", None, "", ""),
        ("click", "L-1", None, "", "r"),
        *(("purchase", *line, "51", "") for line in BOUGHT),
        ("rating", "lamp", 5, "", ""),
    ]
    assert stored(client, "ann@shop", "time")[0] == (clock.from_datetime(then),)
    assert dict(client.get_user("visitor").profile) == {"plan": "pro"}


def test_the_library_retries_a_lost_answer_and_the_order_counts_once(
    client, analytics, monkeypatch
):
    commit, failures = client.service.store.commit, [Unavailable("the answer was lost")]

    def forgetful(writes):
        committed = commit(writes)
        if failures:
            raise failures.pop()
        return committed

    monkeypatch.setattr(client.service.store, "commit", forgetful)
    library = analytics()
    library.track("bob", "Order Completed", {"products": LINES})
    library.flush()
    assert (failures, stored(client, "bob", "item_id", "value")) == ([], BOUGHT)


def test_refunds_in_part_and_of_a_whole_order(database_url):
    batch = [
        track("visitor", "Order Completed", order_id="a", products=LINES),
        track(
            "visitor", "Order Completed", order_id="b", products=[{"sku": "rug"}, {"sku": "pot"}]
        ),
        track("other", "Order Completed", order_id="a", products=[{"sku": "pot"}]),
        {"type": "alias", "previousId": "visitor", "userId": "cy"},
        track("cy", "Order Refunded", order_id="b", products=[{"sku": "rug"}]),
        track("visitor", "Order Refunded", orderId="a"),
        track("cy", "Order Cancelled", order_id="never placed"),
    ]
    batch = [message | {"messageId": f"m{number}"} for number, message in enumerate(batch)]
    with worker(database_url, BY_HAND, http=True) as client:
        for _ in range(2):
            answer = client.http.post("/v1/batch", json={"batch": batch}).json()
            assert (answer["accepted"], answer["rejected"]) == (7, [])
        assert stored(client, "cy", "type", "order_id", "item_id", "value")[5:] == [
            ("return", "b", "rug", None),
            *(("return", "a", *line) for line in BOUGHT),
        ]


@pytest.mark.parametrize("undoing", ["Order Cancelled", "Order Refunded"])
def test_a_reversal_that_arrives_before_its_order_waits_for_it(database_url, undoing):
    order = track("visitor", "Order Completed", order_id="a", products=LINES[:2])
    others = [
        track("visitor", "Order Completed", order_id="b", sku="rug"),
        track("other", "Order Completed", order_id="a", sku="rug"),
        {"type": "alias", "previousId": "visitor", "userId": "cy"},
    ]
    early = track("cy", undoing, order_id="a") | {"messageId": "early"}
    with worker(database_url, BY_HAND, http=True) as client:
        assert client.http.post("/v1/batch", json=early).json()["accepted"] == 1
    with worker(database_url, BY_HAND, http=True) as client:
        for body in (others, order | {"messageId": "late"}, early):
            assert not client.http.post("/v1/batch", json=body).json()["rejected"]
        events = stored(client, "cy", "order_id", "item_id", "value")
        assert events == [("b", "rug", None), *[("a", *line) for line in BOUGHT[:2]] * 2]
        newest = client.list_events("cy").events[0]
        assert (newest.type, len(stored(client, "other"))) == (standard_type(undoing), 1)


def test_any_message_with_both_ids_merges_them_once(client, send, monkeypatch):
    for visitor in "phone", "laptop":
        send(track(None, "Product Viewed", sku=visitor) | {"anonymousId": visitor})
    view = track("kim", "Product Viewed", sku="rug") | {"anonymousId": "phone"}
    answer = send([view, view, {"type": "page", "userId": "kim", "anonymousId": "laptop"}])
    assert (answer["accepted"], answer["ignored"]) == (2, 1)
    assert stored(client, "kim", "item_id") == [("phone",), ("laptop",), ("rug",), ("rug",)]

    monkeypatch.delattr(type(client.service.writer), "merge_users")
    assert send([view, view | {"userId": "kims sister"}])["accepted"] == 2
    assert stored(client, "kims sister", "item_id") == [("rug",)]


def test_a_merge_that_is_refused_does_not_cost_the_event(client, send):
    send({"type": "delete", "userId": "erased tablet"})
    view = track("lee", "Product Viewed", sku="rug") | {"anonymousId": "erased tablet"}
    assert (send(view)["accepted"], stored(client, "lee", "item_id")) == (1, [("rug",)])


def test_the_forms_of_a_body(client, send):
    view = track("dee", "product viewed", product_id="lamp")
    untyped = {key: value for key, value in view.items() if key != "type"}
    forms = {"batch": view, "import/": {"batch": [view]}, "b": [view], "track": untyped}
    for path, body in forms.items():
        assert send(body, path) == {"success": True, "accepted": 1, "ignored": 0, "rejected": []}
    assert stored(client, "dee", "type") == [("view",)] * 4


def test_a_sites_own_events_and_those_passed_over(client, send, caplog):
    def ignored():
        labels = {"outcome": "ignored"}
        return metrics.registry().get_sample_value("thawline_segment_messages_total", labels) or 0

    before = ignored()
    batch = [
        track("eve", "story_finished", slug="moon", seconds=40, product_id="not this"),
        {"type": "page", "userId": "eve", "properties": {"articleId": "sun"}},
        {"type": "page", "userId": "eve", "properties": []},
        {"type": "screen", "userId": "eve", "properties": {"article_id": "sun"}},
        track("eve", "Cart Viewed", products=LINES),
        track("eve", "Promotion Clicked", promotion_id="spring"),
        *[track("eve", "Coupon Entered")] * 2,
    ]
    with caplog.at_level(logging.INFO, "thawline"):
        assert (send(batch)["ignored"], ignored() - before) == (6, 6)
    assert caplog.text.count("passed over 'Coupon Entered'") == 1
    expected = [("dwell", "moon", 40), ("view", "sun", None)]
    assert stored(client, "eve", "type", "item_id", "value") == expected


def test_rudderstacks_traits_and_times(client, send):
    traits = {"age": 31, "interests": ["jazz"], "phone": "555"}
    send({"userId": 42, "context": {"traits": traits}}, "identify")
    user = client.get_user("42")
    assert (dict(user.profile), user.interests) == ({"age": 31}, ["jazz"])
    send(track(42, "Product Added", sku="rug") | {"originalTimestamp": "1999-01-01T01:00:00+01:00"})
    assert stored(client, "42", "time") == [(915_148_800 * clock.SECOND,)]


def test_a_bad_trait_does_not_cost_the_sign_in(client, send):
    send(track("visitor-9", "Product Viewed", product_id="lamp"))
    sign_in = {"userId": "ida", "anonymousId": "visitor-9", "traits": {"plan": {"tier": 2}}}
    assert "plan" in send(sign_in, "identify")["rejected"][0]["reason"]
    assert stored(client, "ida", "item_id") == [("lamp",)]


def test_a_second_sign_in_on_one_device_takes_no_history(client, send, caplog):
    send(track("tablet", "Product Viewed", sku="rug"))
    sign_ins = [
        {"type": "identify", "anonymousId": "tablet", "userId": name, "traits": {"plan": name}}
        for name in ("fay", "gus")
    ]
    with caplog.at_level(logging.INFO, "thawline"):
        assert [each["index"] for each in send(sign_ins)["rejected"]] == [1]
    assert "belongs to another" in caplog.text and "tablet" not in caplog.text
    assert [client.get_user(name).interaction_count for name in ("fay", "gus")] == [1, 0]
    assert dict(client.get_user("gus").profile) == {"plan": "gus"}


def test_a_deletion_erases_and_a_late_retry_brings_nothing_back(client, send):
    earlier = [
        {"type": "identify", "userId": "hal", "traits": {"plan": "pro"}},
        track("hal", "Product Viewed", sku="rug") | {"messageId": "viewed"},
    ]
    assert send([*earlier, {"type": "delete", "userId": "hal"}])["accepted"] == 3
    assert len(send(earlier)["rejected"]) == 2
    assert (stored(client, "hal"), dict(client.get_user("hal").profile)) == ([], {})


def test_an_erased_user_who_comes_back_keeps_the_visit_before_the_sign_in(client, send):
    send({"type": "delete", "userId": "jo"})
    visit = [
        track(None, "Product Viewed", sku="rug") | {"anonymousId": "jos-phone"},
        {"type": "identify", "userId": "jo", "anonymousId": "jos-phone"},
        track("jo", "Product Viewed", sku="lamp"),
    ]
    assert send(visit)["accepted"] == 3
    assert stored(client, "jo", "item_id") == [("rug",), ("lamp",)]


def test_bad_lines_cost_an_order_no_other_and_whole_numbers_are_one_id(client, send):
    lines = [{"sku": {"id": 1}}, None, {"sku": 7.0}, {"sku": "7.0"}]
    order = track(31.0, "Order Completed", products=lines) | {"messageId": "with-bad-lines"}
    for _ in range(2):
        assert "sku" in send(order)["rejected"][0]["reason"]
    assert stored(client, "31", "item_id") == [("7",), ("7.0",)]


BAD = {
    "userId or anonymousId is missing": track(None, "Product Viewed", sku="rug"),
    "event is missing": track("ivy", None),
    "previousId is missing": {"type": "alias", "userId": "ivy"},
    "type: Field required": {"userId": "ivy"},
    "valid dictionary": "track",
    "timestamp": track("ivy", "Product Viewed", sku="rug") | {"timestamp": "yesterday"},
    "in the future": track("ivy", "Product Viewed", sku="rug") | {"timestamp": "2999-01-01"},
    "userId": track("\ud83d", "Product Viewed", sku="rug"),
    "sku": track("ivy", "Product Viewed", sku="\ud83d"),
    "NUL": track("ivy", "Product Viewed", sku="\0"),
    "order_id": track("ivy", "Order Completed", sku="rug", order_id="\0"),
    "future": track("ivy", "Order Cancelled", order_id=1) | {"timestamp": "2999-01-01"},
    "products": track("ivy", "Order Completed", products="rug"),
    "at most 1000": track("ivy", "Order Completed", products=[{}] * 1_001),
    "item_id is empty": track("ivy", "Order Completed", products=[{"name": "Rug"}]),
    "not a finite": track("ivy", "Product Reviewed", sku="rug", rating=float("nan")),
    "rating": track("ivy", "Product Reviewed", sku="rug", rating=10**400),
    "plan": {"type": "identify", "userId": "ivy", "traits": {"plan": {"tier": 1}}},
    "age": {"type": "identify", "userId": "ivy", "traits": {"age": "\ud83d"}},
}


def test_a_bad_message_is_rejected_alone(client, send):
    good = track("ivy", "Product Viewed", sku="rug", name="half an emoji: \ud83d")
    answer = send([*BAD.values(), good])
    reasons = [each["reason"] for each in answer["rejected"]]
    assert not [pair for pair in zip(BAD, reasons, strict=True) if pair[0] not in pair[1]]
    assert (answer["accepted"], stored(client, "ivy", "item_id")) == (1, [("rug",)])


@pytest.mark.parametrize(("key", "status"), [("write", 200), ("read", 403), ("wrong", 401)])
def test_the_write_key_goes_in_a_header_or_the_body(client, key, status):
    for options in (
        {"json": [], "auth": (key, "")},
        {"json": [], "headers": {"authorization": f"Bearer {key}"}},
        {"json": {"batch": [], "writeKey": key}},
    ):
        assert client.http.post("/v1/batch", **options).status_code == status
    assert client.http.post("/v1/batch", json=[]).status_code == 401


def test_what_no_retry_would_mend_is_a_400(client):
    def status(body, **headers):
        return client.http.post(
            "/v1/batch", content=body, headers=headers, auth=("write", "")
        ).status_code

    largest = b"[]".ljust(limits.BODY_BYTES)
    assert status(largest) == 200
    too_many = json.dumps([{}] * (limits.BATCH_SIZE + 1))
    for body in (largest + b" ", too_many, b"{", b"\xff", b"[" * 99_999, b"7", b'{"batch": 7}'):
        assert status(body) == 400
    assert status(gzip.compress(largest * 2), **{"content-encoding": "gzip"}) == 400
