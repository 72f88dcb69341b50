from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thawline import config
from thawline.config import Rule
from thawline.domain import clock
from thawline.domain.errors import InvalidInput
from thawline.pipeline import Request
from thawline.testing import Sandbox

SIZE = 3_000
CONFIG = """
[strategies]
plain = { plugin = "support.probes:Obedient" }
pinning = { plugin = "support.plugins:InOrder" }
[rerankers]
pusher = { plugin = "support.plugins:PushesBeer" }
sober = { plugin = "support.plugins:NoAlcohol", required = true }
[placements]
default = { routes = [{ name = "all", use = "plain" }], fallback = [], rerank = [] }
similar = { routes = [{ name = "all", use = "plain" }], fallback = [] }
pushy = { routes = [{ name = "all", use = "pinning" }], rerank = ["pusher"] }
sober = { routes = [{ name = "all", use = "plain" }], rerank = ["sober"] }
[placements.sale]
routes = [{ name = "all", use = "plain" }]
[[placements.sale.rules]]
name = "spring"
filter = 'n >= 2000 AND $context.country = "DE"'
pin = [1, 3]
reason = "On sale"
start = 2024-11-01
end = 2024-11-02T01:00:00+01:00
"""


@pytest.fixture(scope="module")
def shop():
    with Sandbox(CONFIG) as sandbox:
        for n in range(SIZE):
            title = "beer" if n == 700 else f"juice {1 if n == 800 else n}"
            sandbox.item(f"i{n}", title=title, attributes={"n": float(n)}, hidden=n == 500)
        sandbox.event("ann", "i600", "purchase")
        yield sandbox


def numbers(answer):
    return [int(item_id[1:]) for item_id in answer.item_ids]


def ask(shop, *rules, **fields):
    return shop.recommend("ann", rules=[Rule(**rule) for rule in rules], **{"count": 5, **fields})


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"filter": "n = 19", "boost": 6}], [0, 1, 2, 19, 3]),
        ([{"filter": "n = 19", "boost": 6}, {"filter": "n > 2", "boost": 2}], [0, 19, 1, 3, 4]),
        ([{"filter": "n < 2", "boost": 0.3}], [2, 0, 3, 4, 5]),
        ([{"filter": "n >= 900", "boost": 3}], [0, 1, 2, 3, 4]),
        ([{"filter": "n >= 900", "boost": 20}], [0, 1, 900, 2, 3]),
        ([{"filter": "n >= 2900", "boost": 1000}], [2900, 2901, 2902, 2903, 2904]),
        ([{"filter": "n < 900", "boost": 0.001}], [900, 901, 902, 903, 904]),
        ([{"filter": "n IN (1, 3)", "bury": True}], [0, 2, 4, 5, 6]),
        ([{"filter": f"n {x}", "bury": True} for x in ("< 150", "> 151")], [150, 151, 0, 1, 2]),
        ([{"filter": "n < 3", "bury": True}, {"filter": "n = 2", "boost": 9}], [3, 4, 5, 6, 7]),
        ([{"filter": "n < 3", "bury": True}, {"filter": "n = 2", "pin": 2}], [3, 2, 4, 5, 6]),
        ([{"filter": "n >= 499", "pin": [4, 2]}], [0, 499, 1, 501, 2]),
        ([{"filter": "n = 0", "pin": 5}], [1, 2, 3, 4, 0]),
        ([{"filter": "n IN (500, 600)", "pin": 1}], [0, 1, 2, 3, 4]),
        ([{"filter": "n = 800", "pin": 3}], [0, 2, 800, 3, 4]),  # it has the title of 1
        ([{"filter": "n = 90", "pin": 1}, {"filter": "n > 89", "pin": [1, 2]}], [90, 91, 0, 1, 2]),
    ],
)  # fmt: skip
def test_meaning(shop, rules, expected):
    answer = ask(shop, *rules)
    assert (numbers(answer), answer.degraded) == (expected, [])


def test_plugins_neither_lift_what_is_buried_nor_take_a_slot(shop):
    assert numbers(ask(shop, placement="pushy")) == [0, 299, 2999, 1, 2]
    rules = {"filter": "n IN (0, 2999)", "bury": True}, {"filter": "n = 77", "pin": 2}
    assert numbers(ask(shop, *rules, placement="pushy")) == [1, 77, 299, 2, 3]


def test_a_required_reranker_judges_a_pin(shop):
    assert numbers(ask(shop, {"filter": "n = 700", "pin": 1}, placement="sober")) == [0, 1, 2, 3, 4]


def test_slots_count_through_the_feed(shop):
    rule = {"filter": "n > 99", "pin": [1, 7]}
    first = ask(shop, rule)
    second = ask(shop, rule, page_token=first.next_page_token)
    assert numbers(first) + numbers(second) == [100, 0, 1, 2, 3, 4, 101, 5, 6, 7]


def test_a_placements_rule_runs_from_start_to_end_and_is_explained(shop, monkeypatch):
    (rule,) = shop.config.placements["sale"].rules
    start = clock.from_datetime(rule.start)

    def at(time, country="DE"):
        monkeypatch.setattr(shop, "now", time)
        return ask(shop, placement="sale", context={"country": country}, why_not=["i2001"])

    during = at(start)
    assert (numbers(during), during.reasons[:2]) == ([2000, 0, 2001, 1, 2], ["On sale", ""])
    assert during.trace.rules == [("spring", "pin at 1, 3", ["i2000", "i2001"])]
    assert during.trace.why_not["i2001"].endswith("place 3; under the rule spring (pin at 1, 3)")
    assert numbers(at(start, "FR")) == [0, 1, 2, 3, 4]
    for time in start - 1, start + clock.DAY:
        assert numbers(answer := at(time)) == [0, 1, 2, 3, 4]
        assert answer.trace.rules[0].action == "pin at 1, 3, but not at this time"


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", "exactly one of"),
        (", bury = true, boost = 2", "exactly one of"),
        (", pin = 0", "pin.0: .* greater than or equal to 1"),
        (", pin = true", "pin.0: .* integer"),
        (", boost = 0", "boost: .* greater"),
        (", bury = true, start = 2030-01-02, end = 2030-01-01", "must end after it starts"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InvalidInput, match=f"^placements.default.rules.0.*{message}"):
        config.parse(f'placements.default.rules = [{{ filter = "n = 1"{keys} }}]')


RULES = st.builds(
    lambda low, size, action: Rule(filter=f"n >= {low} AND n < {low + size}", **action),
    st.sampled_from([0, 3, 499, 599, 799]),
    st.sampled_from([1, 3, 60, SIZE]),
    st.sampled_from([{"boost": 0.01}, {"boost": 50}, {"bury": True}, {"pin": [1, 6]}, {"pin": 3}]),
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(RULES, min_size=1, max_size=4), st.sampled_from(["default", "pushy", "sober"]))
def test_the_guarantees_hold_under_any_rules(shop, rules, placement):
    request, feed = Request("ann", 4, placement, "n != 4", ["i601"], rules=rules), []
    for _ in range(3):
        (answer,) = shop.recommend_many([request])
        assert answer.scores == sorted(answer.scores, reverse=True)
        feed += numbers(answer)
        request = replace(request, page_token=answer.next_page_token)
    assert len(set(feed)) == 12 and {4, 500, 600, 601}.isdisjoint(feed)
    assert not {1, 800} <= set(feed)
