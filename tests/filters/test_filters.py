import asyncio
import operator
import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thawline.domain import limits
from thawline.domain.clock import DAY
from thawline.domain.errors import InvalidInput
from thawline.domain.log import Item
from thawline.state.filters import Filters, check, selections
from thawline.testing import Sandbox

SHOP = {
    "cable": (("tech", "sale"), {"price": 5.0, "stock": True, "tags": ["usb", "red"]}),
    "laptop": (("tech",), {"price": 900.0, "stock": False, "unit size": "L", "tags": []}),
    "ball": (("sport",), {"price": 15.0, "since": "2024-05-01", "title": 'the "best"'}),
    "gift": ((), {"price": "free", "颜色": "红"}),
}


def select(filters, *expressions):
    """The first is a standing filter, and the others are checked as a request's are."""
    for expression in expressions[1:]:
        filters.fields.check(filters.parse(expression))
    return filters.select(filters.bind(*expressions))


def problems(filters, expression):
    return filters.fields.problems(filters.parse(expression))


@pytest.fixture
def shop():
    return [
        Item(number, name, name.title(), "", *fields, publish_time=number * DAY)
        for number, (name, fields) in enumerate(SHOP.items())
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ('category = "tech" AND price < 20', "cable"),
        ("category == 'sale' or price >= 9e2", "cable laptop"),
        ('price = 15 OR category = "tech" AND stock = true', "cable ball"),
        ('(price = 15 OR category = "tech") AND stock = TRUE', "cable"),
        ('category != "tech"', "ball gift"),
        ("NOT price < 20", "laptop"),
        ("stock <> true", "laptop"),
        ("NOT (stock = true AND price < 10)", "laptop ball"),
        ("NOT NOT stock = false", "laptop"),
        ("stock = 1", ""),
        ('price IN (5, "free")', "cable gift"),
        ("price NOT IN [1, 2, 3, 4, 5, 6, 7, 8]", "laptop ball"),
        ('tags IN ("a", "b", "c", "d", "e", "f", "red")', "cable"),
        ('tags != "red"', "laptop"),
        ('tags = "a" OR price = 15 OR tags = "usb"', "cable ball"),
        ('tags = "red" AND tags = "usb"', "cable"),
        ("price != 5 AND price != 15", "laptop"),
        ("price != 5 OR price != 15", "cable laptop ball"),
        ('NOT (price = 5 OR price = "x")', ""),
        ('"unit size" = "L" AND `unit size` = "L"', "laptop"),
        ('颜色 = "红"', "gift"),
        ('item_id IN ("ball", "Gift") OR title = "Cable"', "cable ball"),
        (r'attributes.title = "the \"best\""', "ball"),
        ('publish_time >= "1970-01-03"', "ball gift"),
        ('publish_time = "1970-01-02T02:00:00+02:00"', "laptop"),
        ('since < "2024-05-01T00:00:01Z"', "ball"),
        ("stock IS NULL", "ball gift"),
        ("stock is not null AND NOT tags IS NULL", "cable"),
        ("category IS NULL OR since IS NOT NULL", "ball gift"),
        ("recalled IS NULL OR recalled = false", "cable laptop ball gift"),
        ("is IS NOT NULL OR null IS NOT NULL OR within IS NOT NULL", ""),
        (" ", "cable laptop ball gift"),
    ],
)
def test_meaning(shop, expression, expected):
    selection = select(Filters(shop), "", expression)
    assert [shop[item].item_id for item in selection.items] == expected.split()
    assert np.flatnonzero(selection.mask).tolist() == selection.items.tolist()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("price < 5 AND prise > 1", "position 15: unknown field 'prise'; did you mean 'price'"),
        ("price <", "position 8: expected a number"),
        ("category = tech", "position 12: .* text in quotes"),
        ('category = "tech', "position 12: this quote is never closed"),
        ("price = 1)", "position 10: expected AND or OR"),
        ("price = 1 order = 2", "position 11"),
        ("price = 1; DROP TABLE items", "position 10: unexpected ';'"),
        ("item_id = 7", "position 11: item_id takes"),
        ('price < "20"', "position 9: < takes a number"),
        ("publish_time > 1700000000", "position 16: publish_time takes a time"),
        ("price = null", "position 9: test for a missing value with IS NULL"),
        ("price < anchor.price", r"position 9: .* variable such as \$anchor.brand"),
        ("price < $user.budget", r"position 9: a variable is \$profile.KEY"),
        ("price < $events.view", r"position 1: \$events takes IN"),
        ("price IN $profile.a WITHIN 1d", r"position 21: only \$events"),
        ("item_id IN $events WITHIN 30", "position 27: expected a duration"),
        ("item_id IN $events WITHIN 0d", "position 27: WITHIN takes more"),
        ("(" * 21 + "price = 1" + ")" * 21, "nested more than 20"),
        ("NOT " * 900 + "price = 1", "nested more than 20"),
        ("price = 1" + " " * limits.FILTER_LENGTH, "longer than"),
    ],
)
def test_refusals(shop, expression, message):
    with pytest.raises(InvalidInput, match=f"^filter.*{message}"):
        select(Filters(shop), "", expression)


def test_a_request_only_narrows_the_standing_filter(shop):
    selection = select(Filters(shop), 'category = "tech"', "price > 10 OR price = 15")
    assert selection.items.tolist() == [1]


def test_a_standing_filter_waits_for_its_field():
    check("NOT adult = true")
    filters = Filters(items := [])
    assert not len(select(filters, "NOT adult = true", "").items)
    with pytest.raises(InvalidInput):
        select(filters, "", "adult = false")
    items += [Item(0, "a"), Item(1, "b", attributes={"adult": False})]
    filters.update(items)
    assert select(filters, "NOT adult = true", "").items.tolist() == [1]
    assert select(filters, "", "adult = false").items.tolist() == [1]


def test_answers_survive_full_caches_and_bulk_changes(shop, monkeypatch):
    monkeypatch.setattr(selections, "SELECTION_BYTES", 30_000)
    monkeypatch.setattr(selections, "COLUMN_BYTES", 10)
    filters = Filters(shop)
    for changes in 1, 200, 20_000:
        assert [len(select(filters, "", f"price > {n}").items) for n in (0, 9, 99)] == [3, 2, 1]
        shop[3] = shop[3]._replace(categories=(str(changes),))
        filters.update([shop[3]] * changes)
        assert select(filters, "", f'category = "{changes}"').items.tolist() == [3]


def test_unknown_fields_follow_the_catalogue(shop):
    filters, expression = Filters(shop), "Stock = true OR since > 1 OR title = 'x' OR Stock = 1"
    stock = "unknown field 'Stock'; did you mean 'stock'?"
    since = "unknown field 'since'; did you mean 'price'?"
    assert problems(filters, expression) == [stock]
    shop[2] = (old := shop[2])._replace(attributes={"Stock": True})
    filters.update([shop[2]], [old])
    assert problems(filters, expression) == [since]
    shop[2] = (old := shop[2])._replace(deleted=True)
    filters.update([shop[2]], [old])
    assert problems(filters, expression) == [stock, since]


def test_distinct_names_and_filters_leave_no_memory_behind(shop, monkeypatch):
    for cache in "SELECTION_BYTES", "PROBATION_BYTES", "COLUMN_BYTES", "EXPRESSION_BYTES":
        monkeypatch.setattr(selections, cache, 100_000)
    monkeypatch.setattr(selections, "PATCH_ROWS", 0)
    monkeypatch.setattr(selections, "_REMEMBERED", 10)
    filters = Filters(shop)
    tracemalloc.start()
    for number in range(400):
        name = "名" * 250 + str(number)
        old = shop[0]
        shop[0] = old._replace(attributes={name: "x", **{f"{name}{n}": 1.0 for n in range(5)}})
        filters.update([shop[0]], [old])
        expression = f"{name} = '{'字' * 1_000}'"
        assert not problems(filters, expression)
        assert not len(select(filters, f"no{expression}", expression).items)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 400_000


@pytest.fixture
def tagged(monkeypatch):
    monkeypatch.setattr(selections, "SLICE_SECONDS", 0)
    return [Item(n, str(n), attributes={"tags": [f"t{n % 9}", "all"]}) for n in range(20_000)]


async def test_many_callers_share_the_reading_and_take_one_step_a_turn(tagged):
    class Counted(list):
        reads = 0

        def __getitem__(self, number):
            self.reads += 1
            return super().__getitem__(number)

    filters = Filters(items := Counted(tagged))
    items.reads, expressions = 0, [f"tags = 't{n % 3}' OR tags = 't8'" for n in range(6)]
    assert not filters.is_ready(filters.bind("", expressions[0]))
    callers = asyncio.gather(*(filters.prepare(filters.bind("", each)) for each in expressions))
    while not callers.done():
        before = items.reads
        await asyncio.sleep(0)
        assert items.reads - before <= selections.READ_ROWS
    for n, expression in enumerate(expressions):
        assert filters.is_ready(filters.bind("", expression))
        expected = [number for number in range(20_000) if number % 9 in (n % 3, 8)]
        assert select(filters, "", expression).items.tolist() == expected
    assert items.reads == 20_000


async def test_a_scan_of_columns_that_are_already_read_pauses_between_blocks(tagged, monkeypatch):
    monkeypatch.setattr(selections, "BLOCK_ROWS", 1_000)
    filters = Filters(tagged)
    select(filters, "tags = 't1'")
    caller, turns = asyncio.create_task(filters.prepare(filters.bind("", "tags = 't2'"))), 0
    while not caller.done():
        await asyncio.sleep(0)
        turns += 1
    assert turns >= len(tagged) // 1_000


async def test_a_trickle_of_changes_or_a_cancelled_caller_stalls_no_filter(tagged):
    filters = Filters(tagged)
    new = filters.bind("tags = 'new'")
    first, second = (asyncio.create_task(filters.prepare(new)) for _ in range(2))
    for turn in range(1_000):
        tagged[turn * 19] = tagged[turn * 19]._replace(attributes={"tags": "new"})
        filters.update([tagged[turn * 19]])
        await asyncio.sleep(0)
        if turn == 5:
            first.cancel()
        if second.done():
            break
    assert second.done() and filters.select(new).items.tolist() == list(range(0, turn * 19 + 1, 19))


def test_the_rarest_items_still_fill_a_list():
    with Sandbox() as sandbox:
        for number in range(60):
            sandbox.item(f"i{number}", attributes={"rank": float(number)})
            sandbox.event(f"u{number % 5}", f"i{number % 20}")
        item_ids = sandbox.recommend("u1", filter="rank >= 48").item_ids
    assert len(item_ids) == 10
    assert all(int(item_id[1:]) >= 48 for item_id in item_ids)


TOKENS = [*"()[],=<\"'`\\", "a", "1", '"x"', "AND", "OR", "NOT", "IN", "true", "publish_time"]
TOKENS += "IS", "NULL", "WITHIN", "1d", "*", "$", "$events", "$anchor.a"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(TOKENS) | st.text(max_size=2), max_size=9))
def test_any_text_is_parsed_or_refused(tokens):
    try:
        check(" ".join(tokens))
    except InvalidInput as error:
        assert str(error).startswith("filter")


ORDERINGS = {"<": operator.lt, ">=": operator.ge}
WORDS = st.sampled_from("pqr")
NUMBERS = st.sampled_from([-0.0, 0.0, 1.0, 2.5])
FIELDS = st.sampled_from("ab")
ATTRIBUTES = st.dictionaries(FIELDS, WORDS | NUMBERS | st.lists(WORDS, max_size=3))
CONDITIONS = st.recursive(
    st.tuples(st.just("IN"), FIELDS, st.lists(WORDS | NUMBERS, min_size=1, max_size=16))
    | st.tuples(st.sampled_from(list(ORDERINGS)), FIELDS, NUMBERS),
    lambda inner: st.tuples(st.sampled_from(["AND", "OR", "NOT"]), inner, inner),
    max_leaves=5,
)


def _text(kind, left, right):
    if kind == "NOT":
        return f"NOT ({_text(*left)})"
    if kind in ("AND", "OR"):
        return f"({_text(*left)}) {kind} ({_text(*right)})"
    return f"{left} {kind} {right}"


def _truth(attributes, kind, left, right):
    """SQL's three values, with a half for unknown."""
    if kind == "NOT":
        return 1 - _truth(attributes, *left)
    if kind in ("AND", "OR"):
        return (min if kind == "AND" else max)(_truth(attributes, *each) for each in (left, right))
    value = attributes.get(left)
    if kind in ORDERINGS:
        return ORDERINGS[kind](value, right) if isinstance(value, float) else 0.5
    if (str if isinstance(value, list) else type(value)) not in map(type, right):
        return 0.5
    return any(each in right for each in (value if isinstance(value, list) else [value]))


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), ATTRIBUTES, CONDITIONS), max_size=8))
def test_patched_answers_equal_a_plain_reading(writes):
    filters, asked = Filters(items := []), []
    for number, attributes, condition in writes:
        number = min(number, len(items))
        items[number : number + 1] = [Item(number, str(number), attributes=attributes)]
        filters.update([items[number]])
        asked.append(condition)
        for each in asked[::-2]:
            expected = [item.number for item in items if _truth(item.attributes, *each) == 1]
            selection = select(filters, _text(*each), "")
            assert selection.items.tolist() == expected
            assert len(selection.mask) >= len(items)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 9), ATTRIBUTES), min_size=8, max_size=30), CONDITIONS)
def test_items_may_change_between_slices(writes, condition):
    filters = Filters(items := [Item(number, str(number)) for number in range(4)])

    async def ask():
        await filters.prepare(asked := filters.bind(_text(*condition)))
        assert filters.is_ready(asked)
        selection = filters.select(asked)
        expected = [item.number for item in items if _truth(item.attributes, *condition) == 1]
        assert selection.items.tolist() == expected

    async def write():
        async with asyncio.TaskGroup() as callers:
            for number, attributes in writes:
                number = min(number, len(items))
                items[number : number + 1] = [Item(number, str(number), attributes=attributes)]
                filters.update([items[number]])
                callers.create_task(ask())
                await asyncio.sleep(0)

    with patch.multiple(selections, SLICE_SECONDS=0, BLOCK_ROWS=3, READ_ROWS=2, PATCH_ROWS=1):
        asyncio.run(write())
