import pytest

from support.recipes import light
from thawline import config
from thawline.plugin import DAY
from thawline.testing import RerankerContract, Sandbox, StrategyContract


class TestUpNext(StrategyContract):
    plugin = "up_next"
    options = {"sources": ["popular"]}  # noqa: RUF012


class TestEpisodeOrder(RerankerContract):
    plugin = "episode_order"


@pytest.fixture(scope="module")
def site():
    with Sandbox(light("video")) as site:
        for season, episode in (2, 1), (1, 10), (1, 2), (1, 1):
            attributes = {"series": "Dunes", "season": float(season), "episode": str(episode)}
            site.item(f"s{season}e{episode}", title=f"D {season} {episode}", attributes=attributes)
        for n in range(15):
            site.item(f"film {n}", title=f"Film{n}")
        for n in range(6):
            for item in "s2e1", "film 0", "film 1":
                site.event(f"u{n}", item, "watch", 100)
        yield site


def listed(site, placement, user="", **fields):
    return site.recommend(user, placement=placement, **fields).item_ids


def test_continue_holds_only_what_is_unfinished_latest_first(site):
    watches = [(2, 40), (3, 30), (4, 50), (4, 95), (5, 1), (6, None), (7, 20), (2, 60)]
    for film, percent in watches:
        site.event("ann", f"film {film}", "watch", percent)
    site.event("ann", "film 7", "dislike")
    site.event("ann", "film 8", "view")
    assert listed(site, "continue", "ann") == ["film 2", "film 3"]
    assert listed(site, "continue", "stranger") == []


def test_continue_moves_through_a_series(site):
    steps = [("s1e1", 50, "s1e1"), ("s1e2", 99, "s1e10"), ("s1e10", 99, "s2e1"), ("s2e1", 99, "")]
    for episode, percent, expected in steps:
        site.event("bob", episode, "watch", percent)
        assert listed(site, "continue", "bob") == expected.split()


def test_next_is_the_next_episode_even_for_a_rewatch_and_then_nothing_seen(site):
    for item in "s1e1", "s1e2", "film 0":
        site.event("cy", item, "watch", 100)
    items = listed(site, "next", "cy", recent_item_ids=["s1e1"])
    assert items[:2] == ["s1e2", "film 1"] and not {"s1e1", "film 0"} & set(items)
    assert listed(site, "next", recent_item_ids=["film 0"])[0] == "film 1"


def test_next_goes_by_a_film_that_is_watched_again():
    with Sandbox(light("video")) as site:
        for n in range(6):
            for film in "alien", "heat":
                site.event(f"{film} fan {n}", film, "watch", 100)
                site.event(f"{film} fan {n}", f"{film} sequel", "watch", 100)
        site.event("eve", "alien", "watch", 100, time=site.now - 90 * DAY)
        site.event("eve", "heat", "watch", 100, time=site.now - 2 * DAY)
        site.fit()
        for film in "alien", "heat":
            assert listed(site, "next", "eve", recent_item_ids=[film])[0] == f"{film} sequel"
        assert site.recommend("eve", recent_item_ids=["alien", "heat"]).interactions == 2
        site.event("eve", "alien", "play")
        site.event("eve", "heat", "view")
        assert site.recommend("eve", recent_item_ids=["alien"]).interactions == 4


def test_an_episode_that_is_withdrawn_or_renumbered_is_passed_over(site):
    for n in 1, 2, 3, 4:
        site.item(f"reef {n}", title=f"Reef{n}", attributes={"series": "Reef", "episode": n})
    site.item("reef 2", hidden=True)
    site.item("reef 3", attributes={"series": "Reef", "episode": 9})
    assert listed(site, "next", recent_item_ids=["reef 1"])[0] == "reef 4"


def test_the_feed_offers_a_series_once_and_where_the_viewer_is(site):
    def episodes(user):
        return [item for item in listed(site, "default", user, count=30) if item.startswith("s")]

    site.event("dee", "s1e2", "watch", 100)
    assert (episodes("stranger"), episodes("dee")) == (["s1e1"], ["s1e10"])


def test_the_feed_keeps_the_default_rerankers():
    plain, video = (config.parse(text).placements["default"] for text in ("", light("video")))
    assert video.rerank[:-1] == plain.rerank
