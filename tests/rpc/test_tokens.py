"""What a user's token allows, and all that it does not."""

import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import grpc
import jwt
import pytest

from support.servers import refusal, stock, worker
from support.sites import BY_HAND
from thawline import config as configs
from thawline.client import Client, Event, Item
from thawline.config.server import ServerSettings
from thawline.domain.errors import InvalidInput, Overloaded
from thawline.rpc import tokens
from thawline.rpc.handlers import Handlers

SECRET, OLD_SECRET, KEY = "s" * 32, "o" * 64, "admin-key"
ENV = {"THAWLINE_TOKEN_SECRETS": f"{SECRET},{OLD_SECRET}", "THAWLINE_ADMIN_KEYS": KEY}
SHOP = "https://shop.example"
CONFIG = (
    BY_HAND.replace(
        "[placements.similar]", '[placements.similar]\npublic_fields = ["attributes"]'
    ).replace("[placements.obedient]", '[placements.obedient]\npublic_fields = ["title", "price"]')
    + f'[server]\ncors_origins = ["{SHOP}"]\n'
    + '[tokens]\nplacements = ["default", "similar", "obedient"]\n'
)
RECOMMEND = "RecommendationService/Recommend"
SIMILAR = "RecommendationService/SimilarItems"
BATCH = "RecommendationService/BatchRecommend"
RECORD = "EventService/RecordEvents"
WITHHELD = ["hidden", "embargoed", "deleted", "unknown"]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    url = f"sqlite:///{tmp_path_factory.mktemp('tokens')}/thawline.db"
    with worker(url, CONFIG, http=True, env=ENV) as client:
        stock(client)
        tomorrow = datetime.now(UTC) + timedelta(days=1)
        client.upsert_items(
            [
                Item(item_id="i0", attributes={"margin": 0.4, "text": "private"}),
                Item(item_id="hidden", hidden=True),
                Item(item_id="embargoed", publish_time=tomorrow),
                Item(item_id="deleted"),
            ]
        )
        client.delete_items(["deleted"])
        yield client


def sign(user_id="ann", seconds=600, secret=SECRET, algorithm="HS256", **claims):
    claims = {"sub": user_id, "exp": int(time.time()) + seconds, **claims}
    key = secret and jwt.Key.from_secret(secret, algorithm)
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm)


@pytest.fixture
def call(client):
    def call(method, body, token=None, **headers):
        headers["authorization"] = f"Bearer {token or sign()}"
        return client.http.post(f"/thawline.v1.{method}", json=body, headers=headers)

    return call


def stored(client, user_id):
    return [each for each in client.service.store.iter_events() if each.user_id == user_id]


def test_a_token_gets_its_users_list_and_records_their_events(client, call):
    token, request = sign("bea"), {"placement": "obedient", "count": 1}
    first = call(RECOMMEND, request | {"fields": ["title", "price"]}, token).json()
    item = {"itemId": "i0", "source": "obedient", "fields": {"title": "Item 0", "price": 0}}
    assert first.keys() == {"items", "requestId", "nextPageToken"}
    assert first["items"] == [item]
    events = [{"itemId": "i0", "requestId": first["requestId"], "type": "Add To Cart"}]
    assert call(RECORD, {"events": events}, token).json() == {"accepted": 1}
    assert [event.request_id for event in stored(client, "bea")] == [first["requestId"]]
    (second,) = call(BATCH, {"requests": [request]}, token).json()["responses"]
    assert second["items"] == [{"itemId": "i1", "source": "obedient"}]


def test_a_token_works_over_grpc_and_with_an_older_secret(client):
    with Client(client.address, api_key=sign(secret=OLD_SECRET), timeout=60) as app:
        assert len(app.recommend("ann").items) == 10
        assert "another user" in refusal(
            lambda: app.recommend("u1"), grpc.StatusCode.PERMISSION_DENIED
        )


def test_no_other_call_takes_a_token(client, call):
    methods = Handlers(client.service, ServerSettings()).methods
    paths = [f"{method.containing_service.name}/{method.name}" for method in methods]
    allowed = {path for path in paths if call(path, {}).status_code != 403}
    assert allowed == {RECOMMEND, SIMILAR, BATCH, RECORD}
    bearer = {"authorization": f"Bearer {sign()}"}
    assert client.http.post("/v1/batch", json=[], headers=bearer).status_code == 403
    assert client.http.get("/metrics", headers=bearer).status_code == 401


@pytest.mark.parametrize(
    ("claims", "words"),
    [
        ({"seconds": -1}, "expired"),
        ({"seconds": -600}, "expired"),
        ({"seconds": 7_200}, "max_lifetime"),
        ({"exp": None}, "exp"),
        ({"user_id": None}, "sub"),
        ({"user_id": ""}, "sub"),
        ({"user_id": 7}, "Subject"),
        ({"aud": "another service"}, "audience"),
        ({"secret": "x" * 32}, "valid key or token"),
        ({"secret": None, "algorithm": "none"}, "alg"),
        ({"secret": OLD_SECRET, "algorithm": "HS512"}, "alg"),
    ],
)
def test_a_bad_token_is_refused(call, claims, words):
    response = call(RECOMMEND, {}, sign(**claims))
    assert (response.status_code, words in response.json()["message"]) == (401, True)


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"userId": "u1"}, "another user"),
        ({"explain": True}, "explain"),
        ({"whyNot": ["hidden"]}, "why_not"),
        ({"variant": "control"}, "variant"),
        ({"rules": [{"filter": "margin > 0.3", "pin": [1]}]}, "rules"),
        ({"dryRun": True}, "dry_run"),
        ({"placement": "tally"}, "tokens.placements"),
        ({"placement": "default", "fields": ["title"]}, "public_fields"),
        *(({"fields": [name]}, name) for name in ("margin", "attributes", "attributes.title")),
        ({"filter": "price < 5 AND NOT (title = 'x' OR `margin` > 0.3)"}, "margin"),
        ({"filter": "margin IS NULL"}, "margin"),
        ({"filter": "$profile.income > 9"}, "variables"),
        ({"filter": "price > $anchor.margin", "itemId": "i0"}, "variables"),
        ({"topCategory": 1}, "categories"),
        ({"filter": "category = 'tech'"}, "categories"),
    ],
)
def test_what_a_list_request_may_not_hold(call, request_, words):
    request_ = {"placement": "obedient"} | request_
    for method, body in (RECOMMEND, request_), (BATCH, {"requests": [{}, request_]}):
        response = call(method, body)
        assert (response.status_code, words in response.json()["message"]) == (403, True)


def test_public_fields_may_be_filtered_by(call):
    request = {"placement": "obedient", "filter": "price < 2 AND item_id != 'i0'"}
    assert [item["itemId"] for item in call(RECOMMEND, request).json()["items"]] == ["i1"]
    every_attribute = {"itemId": "i1", "filter": "margin > 0", "fields": ["attributes.text"]}
    (item,) = call(SIMILAR, every_attribute).json()["items"]
    assert item["fields"] == {"attributes.text": "private"}
    assert call(SIMILAR, {"itemId": "i1", "fields": ["text"]}).status_code == 403


def test_reasons_need_a_public_title_and_never_name_a_withheld_item(client, call, monkeypatch):
    for name in ("obedient", "similar"):
        plugin = client.service.engine.plugins[name].plugin

        def recommend(query, plugin=plugin):
            named = " ".join(plugin.catalogue.ids[item] for item in query.history.items)
            return replace(type(plugin).recommend(plugin, query), reason=f"after {named}")

        monkeypatch.setattr(plugin, "recommend", recommend)
    request = {"placement": "obedient", "recentItemIds": [*WITHHELD, "i5"]}
    assert call(RECOMMEND, request).json()["items"][0]["reason"] == "after i5"
    assert "reason" not in call(SIMILAR, {"itemId": "i5"}).json()["items"][0]
    for item_id in WITHHELD:
        for method in (SIMILAR, RECOMMEND):
            answer = call(method, {"itemId": item_id}).json()
            assert answer["message"] == f"item_id '{item_id}' is not in the catalogue"


def test_a_rows_heading_has_a_title_only_where_that_is_public(client, call):
    client.record_events([Event(user_id="jo", item_id="i7", type="like")])
    rows = [{"recentItem": 1}, {"recentItem": 1, "placement": "obedient"}]
    answers = call(BATCH, {"requests": rows, "distinct": True}, sign("jo")).json()["responses"]
    headings = [{"itemId": "i7"}, {"itemId": "i7", "title": "Item 7"}]
    assert [answer["about"] for answer in answers] == headings


@pytest.mark.parametrize(
    "event",
    [
        {"userId": "u1"},
        {"eventTime": "2020-01-01T00:00:00Z"},
        {"orderId": "o1"},
        {"value": 1e9},
        *({"type": kind} for kind in ("purchase", "Order Completed", "refund", "made-up")),
    ],
    ids=str,
)
def test_what_an_event_may_not_hold(client, call, event):
    events = [{"itemId": "i1"}, {"itemId": "i2"} | event]
    assert call(RECORD, {"events": events}, sign("cy")).status_code == 403
    assert not stored(client, "cy")


def test_events_create_no_item_and_keep_to_their_scale(client, call):
    events = [{"itemId": item_id} for item_id in WITHHELD]
    events += [{"itemId": "i1", "type": kind, "value": 1e30} for kind in ("rated", "dwell")]
    answer = call(RECORD, {"events": events}, sign("dee")).json()
    assert [each["reason"] for each in answer["rejected"]] == [
        "item_id is not in the catalogue"
    ] * 4
    assert [event.value for event in stored(client, "dee")] == [5, 3_600]
    assert client.service.store.item("unknown") is None


def test_event_ids_are_the_users_own(client, call):
    events = {"events": [{"eventId": "order-7", "itemId": "i1"}]}
    answers = [call(RECORD, events, sign(user_id)).json() for user_id in ("eve", "eve", "fay")]
    assert answers == [{"accepted": 1}, {"duplicates": 1}, {"accepted": 1}]
    assert client.record_events([Event(event_id="order-7", user_id="gus", item_id="i1")]).accepted


def test_a_call_is_small_and_a_user_is_rate_limited(call, monkeypatch):
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=time.time, monotonic=lambda: 0.0))
    token, shown = sign("hal"), {"itemId": "i1", "type": "impression"}
    assert call(RECORD, {"events": [shown] * 101}, token).status_code == 400
    assert call(BATCH, {"requests": [{"count": 500}] * 3}, token).status_code == 400
    assert call(RECOMMEND, {"pageToken": "x" * 70_000}, token).status_code == 429
    statuses = [call(RECORD, {"events": [shown] * 100}, token).status_code for _ in range(7)]
    assert statuses == [200] * 6 + [429]
    assert call(RECOMMEND, {}, sign("hal", seconds=99)).status_code == 429
    assert call(RECOMMEND, {}, sign("ivy")).status_code == 200


def test_the_allowance_comes_back_with_time(monkeypatch):
    now = 0.0
    monkeypatch.setattr(tokens, "time", SimpleNamespace(monotonic=lambda: now))
    limiter = tokens.Tokens(SimpleNamespace(config=configs.parse("[tokens]\nrate_limit = 2")))
    for now, allowed in (0.0, 2), (30.0, 1), (3_600.0, 2):  # noqa: B007
        for _ in range(allowed):
            limiter.admit("ann", 0)
        with pytest.raises(Overloaded):
            limiter.admit("ann", 0)


def test_only_a_listed_sites_page_may_call_and_only_with_a_token(client, call):
    answer = call(RECOMMEND, {}, origin=SHOP)
    assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (200, SHOP)
    assert call(RECOMMEND, {}, KEY, origin=SHOP).status_code == 401
    assert call(RECOMMEND, {}, origin=f"{SHOP}.test").status_code == 403
    headers = {"origin": SHOP, "authorization": f"Bearer {KEY}", "sec-fetch-dest": "empty"}
    for answer in (
        client.http.post("/v1/batch", json=[], headers=headers),
        client.http.get("/", headers=headers),
    ):
        assert (answer.status_code, answer.headers.get("access-control-allow-origin")) == (
            403,
            None,
        )


@pytest.mark.parametrize("origin", ["*", "null", "shop.example", f"{SHOP}/", "https://*.example"])
def test_an_origin_that_would_never_match_is_refused(origin):
    with pytest.raises(InvalidInput, match=r"server\.cors_origins"):
        configs.parse(f'[server]\ncors_origins = ["{origin}"]')
