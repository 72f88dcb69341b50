import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from support.stores import click, exposure, open_store, record, write
from thawline import analytics
from thawline import config as configs
from thawline.analytics import rollup
from thawline.domain import clock
from thawline.domain.clock import DAY, HOUR, MINUTE
from thawline.domain.writes import DeleteUser
from thawline.store.traffic import totals
from thawline.store.traffic.totals import Funnel

CONFIG = configs.parse("")
NOW = clock.now() // DAY * DAY - 12 * HOUR
IDS = map(str, itertools.count())


class Site:
    """Items a, b and c. Each list shows a and b from `popular`, and c from `content`."""

    def __init__(self, store):
        self.store, self.now, self.config = store, NOW, CONFIG

    def stock(self):
        record(self.store, *(click(next(IDS), "seed", item) for item in "abc"))
        return self

    def show(self, user="ann", **fields):
        usual = {"placement": "default", "route": "cold", "request_id": next(IDS)}
        usual |= {"items": np.arange(3), "sources": ["popular", "popular", "content"]}
        self.store.exposures.append([shown := exposure(user, self.now, **usual | fields)], "w")
        return shown.request_id

    def act(self, item, kind="click", user="ann", **fields):
        self.now += 1
        record(self.store, click(next(IDS), user, item, self.now, type=kind, **fields))

    def roll_up(self):
        for _ in range(2):  # events wait to settle
            self.now += rollup.SETTLE_TIME
            while analytics.roll_up(self.config, self.store, self.now):
                pass

    def totals(self, width=DAY):
        """Lists by maturity, and outcomes by source."""
        routes, sources = totals.read(self.store.exposures.database, width, 0, NOW + 99 * DAY)
        lists, outcomes = {}, {}
        for *_, maturity, count, _ in routes:
            lists[maturity] = lists.get(maturity, 0) + count
        for row in sources:
            outcomes[row[3]] = outcomes.get(row[3], Funnel()).plus(Funnel(*row[4:]))
        return lists, {source: each for source, each in outcomes.items() if any(each)}

    def close(self):
        self.store.close()


@pytest.fixture
def site(sqlite_url):
    with closing(Site(open_store(sqlite_url)).stock()) as site:
        yield site


def test_an_item_of_a_list_is_clicked_once_and_only_by_its_user(database_url):
    with closing(Site(open_store(database_url)).stock()) as site:
        first = site.show()
        site.act("a", request_id=first)
        site.roll_up()
        site.act("a", "like", request_id=first)
        site.act("b", "dislike", request_id=first)
        site.act("b", user="bob", request_id=first)
        site.act("b", request_id="unknown")
        site.act("c", "order completed", value=20)
        site.act("a", "purchase", user="bob", value=5)
        site.roll_up()
        expected = {"popular": (2, 1, 0, 0), "content": (1, 1, 1, 20), "": (0, 0, 1, 5)}
        for width in totals.LIFETIMES:
            assert site.totals(width) == ({"cold": 1}, expected)
        day = NOW // DAY * DAY
        by_item = totals.of_items(site.store.exposures.database, [0, 2], range(day, day + 1))
        assert by_item == {0: {day: (1, 1, 0, 0)}, 2: {day: (1, 1, 1, 20)}}


def test_an_event_that_names_no_list_is_credited_for_a_day(site):
    named = site.show()
    site.now += DAY + HOUR
    site.act("a")
    site.act("c", request_id=named)
    site.roll_up()
    assert site.totals()[1] == {"popular": (2, 0, 0, 0), "content": (1, 1, 0, 0)}


def test_an_event_may_be_stored_before_its_list(site):
    site.show("bob")
    site.act("c", "purchase", value=20, request_id="late")
    analytics.catch_up(site.config, site.store, site.now)
    analytics.roll_up(site.config, site.store, site.now)
    assert site.totals()[1][""] == (0, 0, 1, 20)
    site.show(request_id="late")
    site.roll_up()
    assert site.totals()[1] == {"popular": (4, 0, 0, 0), "content": (2, 1, 1, 20)}


@pytest.mark.parametrize(
    ("kind", "value", "left"),
    [
        ("refund", None, (1, 20)),
        ("return", 10, (2, 40)),
        ("return", -30, (1, 20)),
        ("cancel_order", 40, (1, 10)),
        ("return", 999, (0, 0)),
    ],
)
def test_returns_take_conversions_back_even_after_the_list_has_gone(site, kind, value, left):
    site.show()
    site.act("c", "purchase", value=20)
    site.act("c", "purchase", value=30)
    site.roll_up()
    site.now += 20 * DAY
    site.show("bob", items=np.arange(1), sources=["popular"])
    site.roll_up()
    site.store.prune(site.now)
    site.act("c", kind, value=value)
    site.act("c", kind, user="bob", value=value)
    site.roll_up()
    assert site.totals()[1]["content"] == (1, 1, *left)


def test_the_config_names_the_conversions(site):
    site.config = configs.parse('[events]\nconversions = ["newsletter"]')
    site.show()
    site.act("a", "newsletter")
    site.act("c", "purchase", value=20)
    site.roll_up()
    assert site.totals()[1] == {"popular": (2, 1, 1, 0), "content": (1, 1, 0, 0)}


def test_maturity_goes_by_interactions_and_a_list_without_sources_by_its_strategy(site):
    site.show(route="all", interactions=10, sources=())
    site.show(route="renamed", interactions=50, sources=())
    site.show(route="mature", interactions=9, sources=())
    site.show(placement="similar", sources=())
    site.roll_up()
    assert site.totals() == ({"cold": 1, "mature": 2, "other": 1}, {"s": (12, 0, 0, 0)})


def test_totals_outlive_the_cap_and_erasures(sqlite_url):
    with closing(Site(open_store(sqlite_url, max_exposures=3)).stock()) as site:
        site.now = clock.now()
        for _ in range(10):
            site.act("c", request_id=site.show())
        site.roll_up()
        site.store.prune(site.now + 3 * MINUTE)
        assert len(site.store.exposures.latest(10)) == 3
        write(site.store, DeleteUser("ann"))
        site.store.prune(site.now + 9 * DAY)
        assert site.totals() == (
            {"cold": 10},
            {"popular": (20, 0, 0, 0), "content": (10, 10, 0, 0)},
        )
        assert site.totals(HOUR) == ({}, {})


def test_everything_counts_once_however_many_roll_up_at_a_time(database_url, monkeypatch):
    monkeypatch.setattr(rollup, "_LISTS_A_STEP", 3)
    monkeypatch.setattr(rollup, "_EVENTS_A_STEP", 3)
    with closing(Site(open_store(database_url)).stock()) as site:
        for _ in range(20):
            site.act("c", "purchase", value=2, request_id=site.show())
        with ThreadPoolExecutor() as threads:
            for work in [threads.submit(site.roll_up) for _ in range(4)]:
                work.result()
        site.roll_up()
        analytics.catch_up(site.config, site.store, site.now)
        assert site.totals()[1] == {"popular": (40, 0, 0, 0), "content": (20, 20, 20, 40)}


def test_a_backup_and_its_copy_go_on_from_where_the_counting_stood(site, database_url, tmp_path):
    site.show("gone"), site.show("gone"), site.show()
    site.act("c", "purchase", value=20)
    site.roll_up()
    write(site.store, DeleteUser("gone"))  # so that the copy numbers its lists differently
    site.show("bob")
    site.store.back_up(tmp_path / "backup.db")
    with (
        open_store(f"sqlite:///{tmp_path}/backup.db") as backup,
        closing(Site(open_store(database_url.replace("thawline.db", "copy.db")))) as copy,
    ):
        backup.copy_to(copy.store)
        copy.now = site.now
        copy.act("c", "return", value=5)
        copy.roll_up()
        assert copy.totals() == ({"cold": 4}, {"popular": (8, 0, 0, 0), "content": (4, 1, 1, 15)})


def test_a_log_that_was_restored_is_followed_from_its_own_end(site, tmp_path, sqlite_url):
    request_id = site.show()
    site.store.database.back_up(tmp_path / "old.db")
    site.act("a", request_id=request_id)
    site.roll_up()
    site.close()
    (tmp_path / "old.db").replace(site.store.database.path)
    site.store = open_store(sqlite_url)
    site.roll_up()
    site.act("c", request_id=request_id)
    site.roll_up()
    assert site.totals()[1] == {"popular": (2, 1, 0, 0), "content": (1, 1, 0, 0)}
