from datetime import UTC, datetime

import pytest

from support.pages import read_page
from support.servers import stock, worker
from thawline.client import Event, Item

CONFIG = """
[strategies]
bandit = { plugin = "bandit", sources = ["popular", "newest"] }
[placements.default]
routes = [{ name = "cold", below = 10, use = "bandit" }, { name = "mature", use = "popular" }]
[placements.again]
routes = [{ name = "all", use = "popular" }]
repeats = true
"""


@pytest.fixture(scope="module")
def playground(tmp_path_factory):
    with worker(f"sqlite:///{tmp_path_factory.mktemp('site')}/log.db", CONFIG, http=True) as site:
        stock(site)
        genres = ["Action", "Comedy", "Drama", "Western"]
        site.upsert_items([Item(item_id="film", title="Good, The (1966)", categories=genres)])
        site.record_events(
            Event(
                user_id="critic",
                item_id=f"i{day}",
                type="rating",
                value=1.5,
                event_time=datetime(2020, 3, day, 9, 30, tzinfo=UTC),
            )
            for day in range(1, 21)
        )
        yield lambda link="", **query: read_page(site.http, f"/playground{link}", **query)


def test_the_history_has_every_kind_of_event_and_says_where_it_stops(playground):
    page = playground(user="critic")
    assert page.texts(".past")[0] == "Item 20 rating 1.5 · 2020-03-20 09:30"
    assert f"the latest {len(page.texts('.past'))} events" in page.text("#history")
    longer = playground(page.link("Show earlier ones"))
    assert len(longer.texts(".past")) == 20 and "the latest" not in longer.text("#history")


def test_an_address_always_gives_the_same_list(playground):
    lists = [tuple(playground(user="new", draw=draw).texts("#feed .title")) for draw in range(8)]
    assert len(set(lists)) > 1
    for draw, titles in enumerate(lists):
        page = playground(user="new", draw=draw, why_not=titles[-1])
        assert tuple(page.texts("#feed .title")) == titles
        assert page.texts("#why-not .notice")[0].endswith("in the list, at place 10")


def test_a_filter_keeps_the_clicks_and_another_user_does_not(playground):
    form = playground(user="new", click=["i1", "i2"]).html.select("#ask input")
    sent = [(field["name"], field["value"]) for field in form]
    for changes, interactions in ({"filter": "price > 50"}, "2"), ({"user": "other"}, "0"):
        link = "&".join(f"{name}={changes.get(name, value)}" for name, value in sent)
        assert playground(f"?{link}").text("#interactions") == interactions


@pytest.mark.parametrize("text", ["film", " film ", "the good", "Good, The (1966) "])
def test_why_not_takes_an_id_or_a_title(playground, text):
    page = playground(filter="price > 0", why_not=text)
    assert (
        page.text("#why-not .notice") == "Good, The (1966) : it does not match the request's filter"
    )


def test_a_row_has_its_id_and_first_the_category_that_the_filter_names(playground):
    page = playground(filter='category = "Western"')
    assert page.texts("#feed .chip") == ["Western", "Action", "+2"]
    assert page.link("film") == "/item?id=film"


def test_a_click_on_a_repeat_is_a_new_event(playground):
    page = playground(user="u0", placement="again", click=["i0", "i0"])
    assert page.text("#interactions") == "14"
    assert page.texts(".past")[:2] == ["Item 0 pretend click"] * 2
