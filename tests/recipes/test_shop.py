from contextlib import contextmanager

import numpy as np
import pytest

from support.logs import log_of, walks
from support.recipes import light
from support.servers import ids, refusal, worker
from thawline import config
from thawline.client import Event, Item
from thawline.domain.log import Entries
from thawline.evaluation.splits import Protocol
from thawline.plugin import DAY, SECOND
from thawline.plugin.history import WINDOW
from thawline.testing import Sandbox
from thawline.training.plan import plan
from thawline.v1.recommendation_pb2 import RecommendRequest
from thawline_plugins.orders.index import OrderIndex

TITLES = {
    "torch": "Steel camping torch",
    "mini torch": "Steel camping torch, small",
    "batteries": "Batteries",
    "pasta": "Spaghetti",
    "sauce": "Tomato sauce",
    "coffee": "Coffee",
    "soap": "Soap",
    "red mug": "Mug",
    "blue mug": "Mug",
} | {f"other {n}": f"Thing{n}" for n in range(20)}


def order(shop, user, items, days_ago=0, order_id=""):
    time = shop.now - days_ago * DAY
    for line, item in enumerate(items):  # an order's id holds its lines together, or else its time
        at = time + line * SECOND * bool(order_id)
        shop.event(user, item, "Order Completed", time=at, order_id=order_id)


@contextmanager
def stocked():
    with Sandbox(light("shop")) as shop:
        for item_id, title in TITLES.items():
            shop.item(item_id, title=title, added_time=shop.now - 400 * DAY)
        for n in range(8):
            order(shop, f"u{n}", ["torch", "batteries"], 20, f"a{n}")
            order(shop, f"u{n}", ["pasta", "sauce", f"other {n}"], 10)
            order(shop, f"u{n}", ["other 19"], 1)
        yield shop


@pytest.fixture(scope="module", params=["untrained", "trained"])
def shop(request):
    with stocked() as shop:
        if request.param == "trained":
            shop.fit()
        yield shop


def listed(shop, placement, user="", **fields):
    return shop.recommend(user, placement=placement, **fields).item_ids


def test_a_purchase_leaves_the_feed_and_a_view_does_not(shop):
    shop.event("browser", "coffee", "view")
    shop.event("browser", "pasta", "add_to_cart")
    order(shop, "browser", ["soap"])
    feed = listed(shop, "default", "browser", count=50)
    assert {"coffee", "pasta"} <= set(feed) and "soap" not in feed


def test_similar_gives_an_alternative_before_a_complement(shop):
    shop.event("looked", "mini torch", "view")
    assert listed(shop, "similar", "looked", similar_to="torch")[0] == "mini torch"


@pytest.mark.parametrize("user", ["", "u1"])
@pytest.mark.parametrize(("given", "partner"), [("torch", "batteries"), ("sauce", "pasta")])
def test_a_basket_gets_what_is_ordered_with_it(shop, user, given, partner):
    items = listed(shop, "basket", user, recent_item_ids=[given], count=50)
    assert items[0] == partner and given not in items
    assert listed(shop, "basket", user, similar_to=given)[0] == partner


def test_a_basket_may_hold_what_was_bought_before(shop):
    order(shop, "eve", ["torch"], 60)
    order(shop, "eve", ["pasta"], 2)
    items = listed(shop, "basket", "eve", recent_item_ids=["torch"], count=50)
    assert items[0] == "batteries" and "torch" not in items


def test_order_ids_part_orders_of_one_time(shop):
    for user in "v1", "v2":
        time = shop.now
        for item, order_id in ("other 10", "1"), ("other 12", "2"), ("other 11", "1"):
            shop.event(user, item, "purchase", time=time, order_id=order_id)
    shop.fit() if shop.parts else shop.restart()
    answer = shop.recommend(placement="basket", recent_item_ids=["other 10"])
    assert (answer.item_ids[0], answer.sources.count("orders")) == ("other 11", 1)


def test_one_customer_makes_no_pair(shop):
    for n in range(5):
        order(shop, "spammer", ["torch", "other 15"], order_id=f"s{n}")
    answer = shop.recommend(placement="basket", recent_item_ids=["torch"])
    assert (answer.item_ids[0], answer.sources.count("orders")) == ("batteries", 1)


def test_again_holds_only_what_was_bought_and_kept(shop):
    order(shop, "ann", ["red mug", "blue mug", "soap", "coffee"], 30)
    shop.event("ann", "soap", "return")
    shop.event("ann", "coffee", "cancel_order")
    assert sorted(listed(shop, "again", "ann")) == ["blue mug", "red mug"]
    for _ in range(WINDOW):
        shop.event("bob", "pasta", "view")
    order(shop, "bob", ["coffee"], 30)
    assert listed(shop, "again", "bob") == ["coffee"]
    answer = shop.recommend("stranger", placement="again")
    assert (answer.item_ids, answer.degraded, answer.next_page_token) == ([], [], "")


@pytest.mark.parametrize(("due", "stocked_up"), [("coffee", "soap"), ("soap", "coffee")])
def test_what_is_due_goes_before_what_was_just_bought(shop, due, stocked_up):
    for turn in range(3):
        order(shop, f"{due} is due", [due], 29 + 30 * turn)
    for turn in range(8):
        order(shop, f"{due} is due", [stocked_up], 1 + 14 * turn)
    assert listed(shop, "again", f"{due} is due") == [due, stocked_up]


def test_search_returns_every_available_candidate(shop):
    order(shop, "cy", ["soap"])
    shop.event("cy", "coffee", "view")
    shop.event("cy", "pasta", "dislike")
    shop.item("withdrawn", title="Gone", hidden=True)
    found = ["soap", "coffee", "pasta", "red mug", "blue mug", "torch"]
    fields = {"candidate_ids": [*found, "withdrawn", "unknown"], "interests": ["no torch"]}
    assert sorted(listed(shop, "search", "cy", **fields)) == sorted(found)
    assert listed(shop, "search", "cy") == []


def test_search_needs_no_count(shop):
    assert sorted(listed(shop, "search", "u1", candidate_ids=[*TITLES])) == sorted(TITLES)
    assert len(listed(shop, "search", "u1", candidate_ids=[*TITLES], count=3)) == 3
    assert len(listed(shop, "email", "u1", candidate_ids=[*TITLES])) == 10


def test_search_weighs_the_callers_order_against_the_users_taste(shop):
    found = ["other 16", "other 18", "other 17", "other 14", "other 13"]
    for given in found, found[::-1]:
        assert listed(shop, "search", "stranger", candidate_ids=given) == given
    assert listed(shop, "search", "u1", candidate_ids=[*found, "pasta"])[0] == "pasta"


def test_training_asks_each_placement_only_what_it_could_answer():
    rows = [(*row, "purchase") for row in walks(1800, items=12)]
    planned = plan(config.parse(light("shop")), log_of(rows), Protocol(), 60, fewest=1)
    repeats, traffic = planned.split.repeats, planned.traffic
    assert traffic["personal"].rows.any() and not traffic["personal"].rows[repeats].any()
    assert traffic["buy_again"].rows.tolist() == repeats.tolist()
    assert traffic["search"].rows.all() and not traffic["search"].placement.candidates_only


def test_an_email_holds_repeats_and_what_goes_with_them(shop):
    for days in 21, 14, 7:
        order(shop, "dee", ["pasta"], days)
    assert listed(shop, "email", "dee")[:2] == ["pasta", "sauce"]
    assert len(listed(shop, "email", "stranger")) == 10


def test_orders_outlive_a_restart_but_not_their_customers():
    def scored():
        answer = shop.recommend("u1", placement="basket", recent_item_ids=["pasta"])
        return answer.item_ids, answer.scores

    with stocked() as shop:
        live = scored()
        shop.snapshot()
        shop.restart()
        assert scored() == live
        position = shop.engine.state.position
        erased = [f"u{n}" for n in range(7)]
        shop.engine.apply(Entries(position, position, erased_users=erased), {})
        assert "orders" not in shop.recommend(placement="basket", recent_item_ids=["pasta"]).sources
        assert len(shop.engine.plugins["orders"].plugin.snapshot()["lines"]) == 6


@pytest.mark.parametrize("batch", [1, 7, 300])
def test_a_full_index_keeps_its_newest_lines(batch):
    lines = np.array([(n // 3, n % 50, n // 3 % 9) for n in range(300)], np.int32)
    index = OrderIndex(capacity=64)
    for first in range(0, len(lines), batch):
        index.add(lines[first : first + batch], 50)
    assert index.lines().tolist() == lines[-60:].tolist()


def test_a_server_learns_baskets_from_order_ids(sqlite_url):
    lines = [("torch", "1"), ("pasta", "2"), ("batteries", "1"), ("sauce", "2")]
    with worker(sqlite_url, light("shop")) as client:
        client.record_events(
            Event(user_id=user, item_id=item, type="purchase", order_id=f"{user}-{number}")
            for user in ("ann", "bob")
            for item, number in lines
        )
        for given, partner in ("torch", "batteries"), ("pasta", "sauce"):
            items = client.recommend(placement="basket", recent_item_ids=[given]).items
            assert [item.item_id for item in items if item.source == "orders"] == [partner]
        assert ids(client.recommend("ann", placement="search")) == []

        found = [f"hit {n}" for n in range(600)]
        client.upsert_items(Item(item_id=each) for each in found)
        assert ids(client.recommend(placement="search", candidate_ids=found[:30])) == found[:30]
        request = RecommendRequest(placement="search", candidate_ids=found)
        (page,) = client.batch_recommend([request]).responses
        assert ids(page) == found[:500] and page.next_page_token
        assert "items in all" in refusal(lambda: client.batch_recommend([request] * 41))
