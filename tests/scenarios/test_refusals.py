"""No means no."""

import pytest

from support.servers import ids
from thawline.client import Event

HORROR = ["Shining, The", "Exorcist, The", "Ring, The (2002)", "Halloween (1978)", "Scream (1996)"]
MORE_HORROR = [
    "Carrie (1976)",
    "Misery",
    "Poltergeist (1982)",
    "Thing, The (1982)",
    "Omen, The (1976)",
]


def record(site, user, kind, item_ids, **fields):
    events = [Event(user_id=user, item_id=item, type=kind, **fields) for item in item_ids]
    site.client.record_events(events)


def share(site, user, genre):
    item_ids = ids(site.client.recommend(user, count=20))
    assert len(item_ids) == 20
    return sum(genre in site.client.get_item(item).categories for item in item_ids) / 20


def test_five_dislikes_at_least_halve_a_topic_on_both_routes(films):
    horror = [
        item
        for item in list(films.items)[:1500]
        if "Horror" in films.client.get_item(item).categories
    ]
    disliked = [films.find(title) for title in MORE_HORROR]
    liked = [films.find(title) for title in HORROR]
    more = [item for item in horror if item not in liked + disliked]
    for user, likes in ("cold", liked[:3]), ("mature", more[:15] + liked):
        for each in user, f"{user} twin":
            record(films, each, "like", likes)
        record(films, user, "not_interested", disliked)
        before, after = share(films, f"{user} twin", "Horror"), share(films, user, "Horror")
        assert before >= 0.1 and after <= before / 2


@pytest.mark.parametrize(
    "likes", [[], ["Matrix, The", "Star Wars: Episode IV", "Gladiator (2000)"]]
)
def test_two_disliked_parts_keep_the_third_out(films, likes):
    user = f"fan of {len(likes)}"
    parts = ("The Fellowship", "The Two Towers", "The Return")
    *first, third = [films.find(f"Lord of the Rings: {part}") for part in parts]
    record(films, user, "like", [films.find(title) for title in likes])
    record(films, user, "click", first)
    assert third in ids(films.client.recommend(user, count=20))
    record(films, user, "dislike", first)
    assert third not in ids(films.client.recommend(user, count=20))


def test_five_dislikes_halve_a_news_story_that_has_no_category(news):
    flight = [item for item, title in news.items.items() if "马航" in title]
    for user in "ann", "bob":
        record(news, user, "click", flight[5:8])
    record(news, "ann", "dislike", flight[:5])
    before, after = (
        len(set(flight) & set(ids(news.client.recommend(user, count=30, diversity=0))))
        for user in ("bob", "ann")
    )
    assert before >= 2 and after <= before / 2


def test_what_was_undone_or_only_displayed_is_no_reason(films):
    saw = [films.find("Saw (2004)")]
    for user, kinds in enumerate(
        [["like", "unlike"], ["addtocart", "remove_from_cart"], ["view_item_list"] * 12]
    ):
        for kind in kinds:
            record(films, f"visitor {user}", kind, saw)
        response = films.client.recommend(f"visitor {user}")
        assert response.route == "cold"
        assert not any("Saw" in item.reason for item in response.items)


def test_a_whole_watch_outweighs_a_later_glance(films):
    record(films, "ann", "watch", [films.find("Toy Story (1995)")], value=100)
    record(films, "ann", "watch", [films.find("Saw (2004)")], value=1)
    assert share(films, "ann", "Children") > share(films, "ann", "Horror")


def test_an_id_outside_the_catalogue_is_not_recommended(films):
    for user in range(40):
        record(films, f"visitor {user}", "click", ["undefined"])
    for _ in range(2):
        assert "undefined" not in ids(films.client.recommend("newcomer", count=50))
        films.stop()
        films.start()
