"""Calls over HTTP, through a real socket."""

import gzip
import json
import math
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from google.protobuf.json_format import MessageToDict

from support.servers import eventually, stock, worker
from support.sites import BY_HAND
from thawline.domain import limits
from thawline.service import metrics
from thawline.v1.recommendation_pb2 import RecommendRequest, RecommendResponse

RECOMMEND = "/thawline.v1.RecommendationService/Recommend"
RECORD = "/thawline.v1.EventService/RecordEvents"
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('connect')}/thawline.db"
    with worker(url, BY_HAND + "[server]\nmax_calls = 3", http=True) as client:
        stock(client)
        yield client


@pytest.fixture
def post(client):
    return client.http.post


def error(response):
    return response.status_code, response.json()["code"]


def test_json_and_binary_answer_as_grpc_does(client, post):
    request = {"user_id": "u1", "count": 3, "fields": ["title", "price"], "dry_run": True}
    expected = client.recommend(**request)
    camel = MessageToDict(RecommendRequest(**request))
    assert len(expected.items) == 3
    assert post(RECOMMEND, json=request).json() == MessageToDict(expected)
    assert post(RECOMMEND, json=camel).json() == MessageToDict(expected)
    binary = {"content-type": "application/proto"}
    response = post(
        RECOMMEND, content=RecommendRequest(**request).SerializeToString(), headers=binary
    )
    assert response.headers["content-type"] == "application/proto"
    assert RecommendResponse.FromString(response.content) == expected


def test_an_item_goes_in_and_comes_out_whole(post):
    item = {
        "itemId": "lampe-é",
        "title": "灯 </script> \U0001f4a1",
        "attributes": {"price": 19.5, "in_stock": False, "tags": ["desk"]},
        "publishTime": "2025-03-01T12:00:00.250Z",
        "hidden": True,
    }
    assert post("/thawline.v1.CatalogService/UpsertItems", json={"items": [item]}).json() == {}
    stored = post("/thawline.v1.CatalogService/GetItem", json={"itemId": "lampe-é"}).json()
    assert stored == item | {"text": ""}


def test_large_messages_and_gzip(post):
    events = [{"eventId": f"e{n}", "userId": "bulk", "itemId": "i1"} for n in range(1_000)]
    body = gzip.compress(json.dumps({"events": [*events, {"userId": "bulk"}]}).encode())
    response = post(RECORD, content=body, headers=JSON | {"content-encoding": "gzip"})
    rejected = [{"index": 1_000, "reason": "item_id is empty"}]
    assert response.json() == {"accepted": 1_000, "rejected": rejected}
    batch = {"requests": [{"count": 50, "fields": ["title"]}] * 30}
    lists = post("/thawline.v1.RecommendationService/BatchRecommend", json=batch).json()
    assert [len(each["items"]) for each in lists["responses"]] == [50] * 30


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"userid": "u1"}', 'no field named "userid"'),
        (b'{"userId": 7}', "userId"),
        (b'{"count": "many"}', "count"),
        (b'{"count": 501}', "count must be from 1 to 500"),
        (b'{"count": 1, "count": 2}', "duplicate"),
        (b'{"userId": "\\ud83d"}', "surrogate"),
        (b'{"\\ud83d": 1}', "RecommendRequest"),
        (b'{"userId": "\xff"}', "utf-8"),
        (b'{"context": ' + b"[" * 50_000, "recursion"),
        *((body, "JSON") for body in (b"", b"[]", b"null", b"{")),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_request_says_what_is_wrong(post, body, words):
    response = post(RECOMMEND, content=body, headers=JSON)
    assert error(response) == (400, "invalid_argument")
    assert words in response.json()["message"]


def test_errors_have_connects_statuses_and_are_counted(client, post):
    def count():
        labels = {"method": "GetItem", "code": "NOT_FOUND"}
        return metrics.registry().get_sample_value("thawline_errors_total", labels) or 0

    before = count()
    missing = post("/thawline.v1.CatalogService/GetItem", json={"itemId": "none"})
    assert (error(missing), count()) == ((404, "not_found"), before + 1)
    assert error(post(f"{RECOMMEND}s", json={})) == (404, "unimplemented")
    assert error(client.http.get(RECOMMEND)) == (405, "unimplemented")
    for header in {"connect-timeout-ms": "soon"}, {"content-encoding": "br"}:
        assert error(post(RECOMMEND, json={}, headers=header)) == (400, "invalid_argument")
    for body in b"{}", gzip.compress(b"{}")[:-4]:
        assert post(RECORD, content=body, headers=JSON | {"content-encoding": "gzip"}).is_error


def test_a_body_over_the_limit_is_refused_however_it_comes(post):
    body = b"{}".ljust(limits.BODY_BYTES + 1)
    zipped = JSON | {"content-encoding": "gzip"}
    assert post(RECORD, content=body[:-1], headers=JSON).status_code == 200
    for content, headers in (body, JSON), (iter([body]), JSON), (gzip.compress(body), zipped):
        assert error(post(RECORD, content=content, headers=headers)) == (429, "resource_exhausted")


@pytest.mark.parametrize("path", [RECORD, "/v1/batch"])
def test_a_flood_of_arrays_is_refused_unparsed(post, path):
    response = post(path, content=b'{"junk": [' + b"[]," * limits.JSON_ARRAYS, headers=JSON)
    assert error(response) == (429 if path == RECORD else 400, "resource_exhausted")


def test_endless_headers_are_cut_off(client):
    url = client.http.base_url
    with socket.create_connection((url.host, url.port), timeout=60) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nCookie: ".ljust(64 * 1024 + 1, b"x"))
        assert connection.recv(100).startswith(b"HTTP/1.1 400")


def test_a_timeout_reaches_the_pipeline(post, tmp_path):
    request = {"placement": "patient", "context": {"until": str(tmp_path / "never")}}
    response = post(RECOMMEND, json=request, headers={"connect-timeout-ms": "50"}).json()
    assert (len(response["items"]), "patient" in response["degraded"]) == (10, True)


def test_both_ports_share_the_room_for_calls(client, post, tmp_path):
    until = {"until": str(tmp_path / "go")}
    with ThreadPoolExecutor() as threads:
        for user_id in "abc":
            threads.submit(client.recommend, user_id, placement="patient", context=until)
        eventually(lambda: len(list(tmp_path.glob("go.entered-*"))) == 3)
        refused = post(RECOMMEND, json={})
        (tmp_path / "go").touch()
    assert error(refused) == (429, "resource_exhausted")
    assert post(RECOMMEND, json={}).status_code == 200


def test_a_report_with_no_finite_number_is_still_json(client, post, monkeypatch):
    version = SimpleNamespace(number=1, time=1, live=True, report={"low": -math.inf})
    monkeypatch.setattr(client.service.models, "versions", lambda: [version])
    monkeypatch.setattr(client.service.models, "current", lambda: None)
    (model,) = post("/thawline.v1.AdminService/ListModels", json={}).json()["models"]
    assert model["report"] == {"low": None}


@pytest.mark.parametrize("path", [RECORD, "/v1/batch"])
@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://other.test"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1", "sec-fetch-site": "same-site"},
        {"host": "rebound.test", "origin": "http://rebound.test", "sec-fetch-site": "same-origin"},
    ],
)
def test_without_keys_other_sites_still_cannot_call(client, post, path, headers):
    assert error(post(path, json={}, headers=headers)) == (403, "permission_denied")
    preflight = client.http.options(
        path, headers=headers | {"access-control-request-method": "POST"}
    )
    assert preflight.is_error and "access-control-allow-origin" not in preflight.headers


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", ""])
def test_what_a_form_can_send_is_refused(post, kind):
    response = post(RECORD, content=b"{}", headers={"content-type": kind})
    assert (response.status_code, "application/json" in response.text) == (415, True)
