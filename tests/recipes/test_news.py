import pytest

from support.recipes import light
from thawline.plugin import DAY, HOUR
from thawline.testing import Sandbox, StrategyContract


class TestFusion(StrategyContract):
    plugin = "fusion"
    options = {"sources": ["popular", "content"], "candidate_weight": 1}  # noqa: RUF012


@pytest.fixture(scope="module")
def site():
    titles = {"flood": "River flood closes the harbour", "repairs": "Harbour repairs after flood"}
    with Sandbox(light("news")) as site:
        for age, item in enumerate(["cup", "flood", "budget", "repairs", "archive"], 1):
            site.item(item, title=titles.get(item, item), publish_time=site.now - age * HOUR)
        for n in range(12):
            site.event(f"old {n}", "archive", time=site.now - 30 * DAY)
        for n in range(6):
            site.event(f"u{n}", "flood")
            site.event(f"u{n // 2}", "cup")
        yield site


@pytest.mark.parametrize("user", ["u1", "stranger"])
def test_the_charts_are_the_same_for_every_reader(site, user):
    assert site.recommend(user, placement="most_read", count=2).item_ids == ["flood", "cup"]
    assert site.recommend(user, placement="latest", count=3).item_ids == ["cup", "flood", "budget"]


def test_a_related_story_shares_the_subject_and_not_merely_the_day(site):
    assert site.recommend(placement="similar", similar_to="flood").item_ids[0] == "repairs"


def test_a_newsletter_holds_what_the_reader_missed(site):
    items = site.recommend("u5", placement="email").item_ids
    assert items[0] == "cup" and "flood" not in items
