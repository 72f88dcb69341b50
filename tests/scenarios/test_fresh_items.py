"""Fresh items get their chance."""

import time
from collections import Counter
from datetime import UTC, datetime, timedelta

from support.servers import ids
from thawline.client import Event, Item


def places(site, item_id, users):
    """How often the item stands in each (route, slot)."""
    responses = [site.client.recommend(user) for user in users]
    return Counter((r.route, ids(r).index(item_id)) for r in responses if item_id in ids(r))


def test_a_new_story_reaches_all_routes_and_slots_until_it_has_had_its_trial(news):
    news.client.upsert_items(
        [Item(item_id="story", title="今日头条", publish_time=datetime.now(UTC))]
    )
    found = places(news, "story", news.users[:200])
    assert found.total() >= 60
    assert sum(count for (route, _), count in found.items() if route == "mature") >= 20
    assert sum(count for (_, slot), count in found.items() if slot < 5) >= 20
    places(news, "story", news.users[200:800])
    time.sleep(6)  # served lists are counted every five seconds
    later = places(news, "story", news.users[200:400])
    assert not [route for route, _ in later if route == "mature"]


def test_a_story_that_readers_choose_rises(news):
    news.client.upsert_items(
        [Item(item_id="story", title="今日头条", publish_time=datetime.now(UTC))]
    )
    news.client.record_events([Event(user_id=user, item_id="story") for user in news.users[:30]])
    found = places(news, "story", news.users[30:130])
    assert sum(count for (_, slot), count in found.items() if slot < 3) >= 50


def test_todays_edition_replaces_the_stale_one(news):
    stale = news.client.recommend("first").items[0].item_id
    today = Item(item_id="today", title=news.items[stale], publish_time=datetime.now(UTC))
    news.client.upsert_items([today])
    for user in range(20):
        item_ids = ids(news.client.recommend(f"visitor {user}"))
        assert "today" in item_ids and stale not in item_ids


def test_newest_is_not_misled_by_scheduled_items_or_a_wrong_clock(serve):
    site = serve("news", '[placements.latest]\nroutes = [{ name = "all", use = "newest" }]')
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    site.client.upsert_items([Item(item_id="story", title="今日头条")])
    for first in range(0, 4_200, 700):
        later = range(first, first + 700)
        site.client.upsert_items(Item(item_id=f"later {n}", publish_time=tomorrow) for n in later)
    for year in 1970, 2001:
        moment = datetime(year, 1, 2, tzinfo=UTC)
        site.client.record_events([Event(user_id="eve", item_id="story", event_time=moment)])
    for _ in range(2):
        first = site.client.recommend(placement="latest").items[0]
        assert (first.item_id, first.source) == ("story", "newest")
        site.stop()
        site.start()


def test_old_films_are_neither_tried_nor_called_new(films):
    films.client.upsert_items([Item(item_id="classic", title="Brief Encounter (1945), restored")])
    users = [*films.users[:100], *(f"visitor {number}" for number in range(100))]
    items = [item for user in users for item in films.client.recommend(user).items]
    assert not [item for item in items if item.reason == "New" or item.source == "fresh_trials"]
