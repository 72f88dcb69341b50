"""Filters on the user's events and profile, the context and the anchor."""

import pytest

from thawline.domain.clock import DAY
from thawline.domain.log import Item
from thawline.plugin.history import WINDOW
from thawline.state.filters import Filters, Values, selections
from thawline.testing import Sandbox

SHOP = {
    "cable": (("tech",), {"brand": "Acme", "price": 5.0, "adult": False}),
    "phone": (("tech",), {"brand": "Acme", "price": 500.0, "adult": False, "sold in": ["DE"]}),
    "laptop": (("tech",), {"brand": "Acme", "price": 900.0, "sold in": ["DE", "FR"]}),
    "wine": (("food",), {"brand": "Vino", "price": 15.0, "adult": True}),
    "gift": ((), {}),
}
ALL = " ".join(SHOP)
CONFIG = """
[strategies]
plain = { plugin = "support.probes:Obedient" }
[placements.default]
routes = [{ name = "all", use = "plain" }]
fallback = []
rerank = []
repeats = true
[placements.similar]
routes = [{ name = "all", use = "plain" }]
fallback = []
[placements.standing]
routes = [{ name = "all", use = "plain" }]
repeats = true
filter = "item_id NOT IN $events.purchase AND `sold in` = $context.country"
"""


@pytest.fixture(scope="module")
def shop():
    with Sandbox(CONFIG) as sandbox:
        for name, (categories, attributes) in SHOP.items():
            sandbox.item(name, categories=categories, attributes=attributes)
        sandbox.profile("ann", age=17.0, likes=["food", "toys"], none=[], **{"home land": "FR"})
        sandbox.event("ann", "phone", "Order Completed", time=sandbox.now - 40 * DAY)
        sandbox.event("ann", "wine", "purchase", time=sandbox.now - DAY)
        for kind in "view", "add_to_cart", "remove_from_cart", "test drive":
            sandbox.event("ann", "cable", kind)
        yield sandbox


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("item_id NOT IN $events.purchase", "cable laptop gift"),
        ("NOT item_id IN $events.buy WITHIN 30d", "cable phone laptop gift"),
        ("item_id IN $events.purchase WITHIN 30d", "wine"),
        ("item_id IN $events AND item_id IN $events.purchase AND price > 20", "phone"),
        ("item_id IN $events.test_drive OR item_id IN $events.purchase WITHIN 2d", "cable wine"),
        ("item_id IN $events.add_to_cart", ""),
        ("brand IN $events.view", "cable phone laptop"),
        ("category NOT IN $events.purchase WITHIN 7d", "cable phone laptop gift"),
        ("brand NOT IN $events.like", ALL),
        ("$events.like IS NULL AND $events.view IS NOT NULL", ALL),
        ("$profile.age >= 18 OR adult = false", "cable phone"),
        ("$profile.age < 18 AND NOT $profile.likes = 'tech'", ALL),
        ("category IN $profile.likes", "wine"),
        ("`sold in` = $profile.`home land`", "laptop"),
        ("category NOT IN $profile.none AND $profile.none IS NULL", ALL),
        ("price <= $context.budget", "cable wine"),
        ("price = $context.budget OR adult != $context.adult", "cable phone wine"),
        ("$context.budget < $profile.age", ALL),
        ("brand = $context.quoted OR price < $context.quoted", ""),
        ("brand = $profile.brand OR brand != $profile.brand OR NOT $profile.brand = 'x'", ""),
        ("$profile.brand IS NULL OR brand = $profile.brand", ALL),
        ("brand = $anchor.brand OR price < $profile.likes", ""),
    ],
)
def test_meaning(shop, expression, expected):
    context = {"budget": "15", "adult": "true", "quoted": 'x" OR brand = "Acme'}
    answer = shop.recommend("ann", filter=expression, context=context, why_not=list(SHOP))
    assert answer.item_ids == expected.split()
    for name in SHOP.keys() - answer.item_ids:
        assert answer.trace.why_not[name] == "it does not match the request's filter"


@pytest.mark.parametrize(
    ("anchor", "expression", "expected"),
    [
        ("phone", "brand = $anchor.brand AND price < $anchor.price", "cable"),
        ("phone", "price <= $anchor.price * 1.8 AND category = $anchor.category", "cable laptop"),
        (
            "wine",
            "category != $anchor.category AND $anchor.adult = true",
            "cable phone laptop gift",
        ),
        ("gift", "publish_time < $anchor.publish_time", "wine"),
        ("gift", "price < $anchor.price", ""),
    ],
)
def test_the_anchor(shop, anchor, expression, expected):
    answer = shop.recommend(similar_to=anchor, placement="similar", filter=expression)
    assert answer.item_ids == expected.split()


def test_a_standing_filter_goes_by_each_request_and_names_a_missing_value(shop):
    def ask(user_id, **context):
        return shop.recommend(user_id, placement="standing", context=context)

    assert ask("ann", country="DE").item_ids == ["laptop"]
    assert ask("bob", country="DE").item_ids == ["phone", "laptop"]
    assert ask("bob").degraded == [
        "the placement's filter needs $context.country, which has no value",
        "no item is eligible",
    ]


def test_events_and_dislikes_outlast_the_window(shop):
    for item_id, kind in ("phone", "watch"), ("wine", "like"), ("gift", "dislike"):
        shop.event("cy", item_id, kind)
    for _ in range(3 * WINDOW):
        shop.event("cy", "cable", "view")
    unwatched = "item_id NOT IN $events.watch AND item_id NOT IN $events.like"
    assert set(shop.recommend("cy", filter=unwatched).item_ids) == {"cable", "laptop"}
    assert shop.recommend("cy", filter="brand IN $events.like").item_ids == ["wine"]


def test_candidates_and_events_narrow_each_other(shop):
    fields = {"filter": "item_id IN $events.purchase", "candidate_ids": ["wine", "gift"]}
    assert shop.recommend("ann", **fields).item_ids == ["wine"]
    assert "no `repeats`" in shop.recommend("ann", placement="similar", **fields).degraded[0]


@pytest.mark.parametrize(
    ("expression", "count", "hint"),
    [
        ("category = 'tehc'", 1, "unknown category 'tehc'; did you mean 'tech'?"),
        ("category != 'Food'", 1, "unknown category 'Food'; did you mean 'food'?"),
        ("category IN ('food', 'garden')", 2, "unknown category 'garden', which no item has"),
        ("category IN ('food', 'garden')", 1, None),
        ("category != 'garden'", 9, None),
        ("prise IS NULL", 1, "unknown field 'prise'; did you mean 'price'?"),
        ("sale_price IS NULL", 1, None),
    ],
)
def test_an_unknown_category_is_a_hint_and_no_error(shop, expression, count, hint):
    degraded = shop.recommend(filter=expression, count=count).degraded
    assert degraded[:1] == ([f"the request's filter has the {hint}"] if hint else [])


def test_users_share_an_answer_and_one_off_values_push_none_out(shop, monkeypatch):
    for cache in "SELECTION_BYTES", "PROBATION_BYTES":
        monkeypatch.setattr(selections, cache, 200_000)
    filters = Filters([Item(n, str(n), attributes={"price": float(n)}) for n in range(100)])

    def select(expression, **values):
        return filters.select(filters.bind(expression, values=Values(**values)))

    standing = "item_id NOT IN $events.purchase AND ($profile.age >= 18 OR price < 5)"
    shared = select(standing, profile={"age": 9.0}, history=shop.user("ann").history)
    assert select(standing, profile={"age": 12.0}) is shared
    for budget in range(100):
        assert len(select("price < $context.a", context={"a": str(budget)}).items) == budget
    assert select(standing) is shared
