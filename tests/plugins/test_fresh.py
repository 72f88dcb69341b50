import pytest

from thawline.domain.log import Entries
from thawline.plugin import DAY, HOUR, Served
from thawline.testing import RerankerContract, Sandbox

CONFIG = """
[placements.default]
routes = [{ name = "all", use = "popular" }]
fallback = []
fatigue = 0
[placements.similar]
routes = [{ name = "all", use = "popular" }]
fallback = []
"""


class TestFresh(RerankerContract):
    plugin = "fresh"
    options = {"min_fresh_share": 0, "share": 0.2}  # noqa: RUF012


def site(age):
    """For ten days, users choose items of this age."""
    box = Sandbox(CONFIG)
    for day in range(10):
        for story in range(8):
            box.item(f"{day}-{story}", publish_time=box.now - age)
            for reader in range(5):
                box.event(f"user-{story * 5 + reader}", f"{day}-{story}")
        box.now += DAY
    box.fit()
    return box


def slots(box, item_id, user=""):
    lists = [box.recommend(user).item_ids for _ in range(200)]
    return [each.index(item_id) for each in lists if item_id in each]


@pytest.mark.parametrize("dated", [False, True])
def test_a_new_story_is_tried_in_many_slots_until_it_has_had_its_views(dated):
    with site(HOUR) as box:
        box.recommend()
        box.item("new", publish_time=box.now if dated else None)
        found = slots(box, "new")
        assert 70 < len(found) < 130 and set(found) == set(range(1, 10))
        position = box.engine.state.position + 1
        served = Served("popular", box.now, [box.items["new"].number], [120.0], position)
        box.engine.apply(Entries(position, position, served=[served]), {})
        assert not slots(box, "new")
        box.snapshot()
        box.restart()
        assert not slots(box, "new")


def test_a_scheduled_story_is_tried_from_its_time_for_a_day():
    with site(HOUR) as box:
        box.item("new", publish_time=box.now + HOUR // 2)
        tried = []
        for wait in (0, HOUR // 2, DAY + HOUR):
            box.now += wait
            tried.append(bool(slots(box, "new")))
        assert tried == [False, True, False]


def test_nothing_is_tried_where_users_choose_old_items():
    with site(30 * DAY) as box:
        box.item("new", publish_time=box.now)
        assert not slots(box, "new")


def test_an_import_of_undated_items_is_not_news():
    with site(HOUR) as box:
        for number in range(120):
            box.item(f"archive-{number}")
        assert not any("fresh_trials" in box.recommend().sources for _ in range(50))


def test_a_story_of_a_refused_topic_is_not_tried_on_that_user():
    with site(HOUR) as box:
        for story in range(5):
            box.item(f"0-{story}", categories=("sport",))
            box.event("ann", f"0-{story}", "dislike")
        box.item("new", title="Cup final", categories=("sport",), publish_time=box.now)
        assert slots(box, "new", "bob") and not slots(box, "new", "ann")
