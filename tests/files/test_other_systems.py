"""The manual's commands, on made-up rows in the layouts that other systems export."""

import json
import re
import shlex
from pathlib import Path

import pytest

from thawline.config.events import EventSettings
from thawline.config.storage import URL_VARIABLE
from thawline.domain import clock

pytestmark = pytest.mark.filterwarnings("ignore:Cyclopts application invoked without tokens")

MANUAL = (Path(__file__).parents[2] / "docs/files.md").read_text()
NOON = 1714564800 * clock.SECOND  # 2024-05-01T12:00:00Z


@pytest.fixture
def as_documented(thawline, save, sqlite_url, monkeypatch):
    monkeypatch.setenv(URL_VARIABLE, sqlite_url)
    script = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).replace("\\\n", "")
    commands = [shlex.split(text, comments=True) for text in script.split("thawline ")]

    def run(name, text):
        save(text, name)
        (command,) = [words for words in commands if name in words]
        code, output = thawline(*command)
        assert not code, code
        assert "Unknown event types" not in output
        assert " 0 accepted" in thawline(*command)[1]

    return run


def events(store):
    return [(e.user_id, e.item_id, e.type, e.value) for e in store.iter_events()]


def json_lines(*records):
    return "\n".join(map(json.dumps, records))


@pytest.mark.parametrize(
    "header",
    [
        "Handle,Title,Body (HTML),Vendor,Product Category,Tags,Published,Variant SKU,"
        "Variant Price,Image Src,Status",
        "URL handle,Title,Description,Vendor,Product category,Tags,Published on online store,SKU,"
        "Price,Product image URL,Status",
    ],
)
def test_shopify_products(store, as_documented, header):
    rows = """
tea,Tea,<p>Sm<b>o</b>ky &amp; dark</p><p>Loose</p>,Leaf,"Food, Beverages > Tea","hot, tin",true,T1,4,t.jpg,active
tea,,,,,,,T2,7,,
tea,,,,,,,,,back.jpg,
pot,Pot,,Leaf,,,true,P1,9,,draft
pot,,,,,,,P2,12,,
cup,Cup,,Leaf,,,false,C1,3,,active"""  # noqa: E501
    as_documented("products_export.csv", header + rows)
    hidden = {item.item_id: item.hidden for item in store.items()}
    assert hidden == {"T1": False, "T2": False, "P1": True, "P2": True, "C1": True}
    large = store.item("T2")
    assert (large.title, large.text, large.image_uri) == ("Tea", "Smoky & dark Loose", "t.jpg")
    assert large.categories == ("Food, Beverages > Tea",)
    assert (large.attributes["tags"], large.attributes["vendor"]) == (["hot", "tin"], "Leaf")
    assert 7 in large.attributes.values()


def test_shopify_orders(store, as_documented):
    text = """Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem sku,Cancelled at
#1,a@example.com,paid,2024-05-01 14:00:00 +0200,3,T1,
#1,a@example.com,,2024-05-01 14:00:00 +0200,1,P1,
#2,a@example.com,paid,2024-05-01 14:00:00 +0200,1,T2,2024-05-02 08:00:00 +0200
#2,a@example.com,,2024-05-01 14:00:00 +0200,1,P2,
#3,b@example.com,refunded,2024-05-01 15:00:00 +0200,1,C1,
"""
    as_documented("orders_export.csv", text)
    assert events(store) == [
        ("a@example.com", "T1", "purchase", 3),
        ("a@example.com", "P1", "purchase", 1),
    ]
    assert store.newest_event_time() == NOON


def test_woocommerce(store, as_documented):
    text = r"""ID,Type,Name,Published,"Visibility in catalog",Description,"In stock?",Stock,Categories,Images
7,variable,Hat,1,visible,<p>Warm</p>\n<p>Wool</p>,1,1,"Wear > Head, Bits\, bobs","https://example.com/1.jpg, https://example.com/2.jpg"
8,variation,Hat - S,1,visible,,1,1,,
9,simple,Scarf,-1,visible,,0,0,,
10,simple,Glove,0,visible,,backorder,0,,
11,simple,Sock,1,hidden,,1,1,,
"""  # noqa: E501
    as_documented("wc-product-export.csv", text)
    assert [(i.item_id, i.hidden, repr(i.attributes["in_stock"])) for i in store.items()] == [
        ("7", False, "True"),
        ("9", True, "False"),
        ("10", True, "'backorder'"),
        ("11", True, "True"),
    ]
    hat = store.item("7")
    assert (hat.text, hat.categories) == ("Warm Wool", ("Wear > Head", "Bits, bobs"))
    assert (hat.image_uri, repr(hat.attributes["stock"])) == ("https://example.com/1.jpg", "1.0")


def test_google_merchant(store, as_documented):
    text = (
        "id\ttitle\timage_link\tprice\tgoogle_product_category\tproduct_type\texpiration_date\n"
        'k\tPan 12"\tk.jpg\t1,299.00 SEK\tHome > Cookware\tPans\t2024-05-01T04:00-0800\n'
    )
    as_documented("merchant_feed.tsv", text)
    pan = store.item("k")
    assert (pan.title, pan.image_uri, pan.expire_time) == ('Pan 12"', "k.jpg", NOON)
    assert pan.categories == ("Home > Cookware", "Pans")
    assert (pan.attributes["price"], pan.attributes["product_type"]) == (1299, "Pans")


def test_ga4(store, as_documented):
    def event(name, *items, **more):
        entries = [{"item_id": item, "quantity": "2"} for item in items]
        params = [{"key": "page", "value": {"string_value": "/"}}]
        common = {"event_date": "20240501", "event_timestamp": str(NOON), "event_params": params}
        return common | {"event_name": name, "user_pseudo_id": "5.6", "items": entries} | more

    rows = event("page_view"), event("view_item_list", "b", "(not set)")
    rows += event("remove_from_cart", "b"), event("purchase", "b", "a", user_id="u")
    as_documented("ga4_events.jsonl", json_lines(*rows))
    weigh = EventSettings().weigh
    assert [(user, item, weigh(kind, value)) for user, item, kind, value in events(store)] == [
        ("5.6", "b", 0),
        ("5.6", "b", 0),
        ("u", "b", 3),
        ("u", "a", 3),
    ]
    assert store.newest_event_time() == NOON


def test_segment(store, as_documented):
    table = """id,anonymous_id,user_id,event,product_id,received_at,timestamp
m1,anon,,product_viewed,a,2024-05-01 12:00:09,2024-05-01 11:00:00
m2,anon,u,product_viewed,b,2024-05-01 12:00:09,2024-05-01 11:30:00
"""
    as_documented("product_viewed.csv", table)
    call = {"type": "track", "anonymousId": "anon", "timestamp": "2024-05-01T14:00:00+02:00"}
    order = {"products": [{"product_id": "a", "sku": "A-1", "quantity": 2}, {"product_id": "b"}]}
    calls = json_lines(
        call | {"event": "Product Viewed", "properties": {"product_id": "a"}},
        call | {"event": "Order Completed", "userId": "u", "properties": order},
    )
    as_documented("segment_tracks.jsonl", calls)
    assert events(store) == [
        ("anon", "a", "product_viewed", None),
        ("u", "b", "product_viewed", None),
        ("u", "a", "order completed", 2),
        ("u", "b", "order completed", None),
    ]
    assert store.newest_event_time() == NOON


def test_personalize(store, as_documented):
    as_documented("personalize_items.csv", "ITEM_ID,GENRES,CREATION_TIMESTAMP\nf,A|B,1714564800\n")
    log = "USER_ID,ITEM_ID,TIMESTAMP,EVENT_TYPE,EVENT_VALUE\nu,f,1714564800,Watch,80\n"
    as_documented("personalize_interactions.csv", log)
    assert (store.item("f").categories, store.item("f").publish_time) == (("A", "B"), NOON)
    assert events(store) == [("u", "f", "watch", 80)]


def test_gorse(store, as_documented):
    items = """item_id,is_hidden,categories,time_stamp,labels,description
a,false,x|y,2024-05-01 12:00:00.000000001 +0000 UTC,p|q,One
b,true,,0001-01-01 00:00:00 +0000 UTC,,Two
"""
    as_documented("gorse_items.csv", items)
    log = "feedback_type,user_id,item_id,time_stamp\nstar,u,a,2024-05-01 20:00:00 +0800 CST\n"
    as_documented("gorse_feedback.csv", log)
    assert [(i.hidden, i.publish_time) for i in store.items()] == [(False, NOON), (True, None)]
    assert store.item("a").attributes == {"tags": ["p", "q"]}
    assert (events(store), store.newest_event_time()) == ([("u", "a", "star", None)], NOON)


def test_the_manual_s_query(store, as_documented):
    as_documented("book_ratings.csv", "User-ID;ISBN;Book-Rating\n1;007;0\n1;008;4\n")
    assert events(store) == [("1", "007", "view", None), ("1", "008", "rating", 4)]
