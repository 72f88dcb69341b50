import numpy as np
import pytest

from thawline.plugin import DAY, HOUR
from thawline.testing import Sandbox


@pytest.fixture
def box():
    with Sandbox('placements.default.routes = [{ name = "all", use = "popular" }]') as sandbox:
        sandbox.item("stale", title="Morning briefing", publish_time=sandbox.now - DAY)
        sandbox.item("other", title="Other news")
        for user in range(12):
            sandbox.event(f"user-{user}", "stale" if user < 8 else "other")
        assert sandbox.recommend().item_ids == ["stale", "other"]
        yield sandbox


def test_todays_edition_takes_the_place_of_the_stale_one_once_it_is_published(box):
    box.item("today", title="Morning Briefing", publish_time=box.now + HOUR)
    assert box.recommend().item_ids == ["stale", "other"]
    box.now += HOUR
    for _ in range(2):
        answer = box.recommend()
        assert (answer.item_ids, answer.reasons[0]) == (["today", "other"], "New")
        box.restart()


def test_the_stale_one_stays_where_todays_cannot_show_or_was_renamed(box):
    box.item("today", title="Morning briefing", publish_time=box.now)
    assert box.recommend(exclude_item_ids=["today"]).item_ids == ["stale", "other"]
    box.item("today", title="Evening briefing")
    assert box.recommend().item_ids == ["stale", "other", "today"]


def test_an_undated_namesake_is_no_edition(box):
    box.item("variant", title="Morning briefing")
    assert box.recommend().item_ids == ["stale", "other"]


@pytest.mark.parametrize("dated", [True, False])
def test_a_story_that_was_just_read_does_not_come_back_under_another_id(box, dated):
    box.item("copy", title="morning  briefing", publish_time=box.now if dated else None)
    box.event("ann", "stale")
    answer = box.recommend("ann", why_not=["copy"])
    assert answer.item_ids == ["other"]
    assert answer.trace.why_not == {"copy": "the user has seen another item with its title"}
    box.item("copy", title="Evening briefing")
    assert box.recommend("ann").item_ids == ["other", "copy"]


def test_yesterdays_reader_gets_todays_edition(box):
    box.event("ann", "stale")
    box.now += DAY
    box.item("today", title="Morning briefing", publish_time=box.now)
    assert "today" in box.recommend("ann").item_ids


def test_namesakes_follow_any_renaming(box):
    rng = np.random.default_rng(0)
    for name, title in rng.integers(0, (8, 4), (200, 2)).tolist():
        box.item(f"i{name}", title="abc"[title : title + 1])
        for item in box.items.values():
            same = [each.number for each in box.items.values() if each.title == item.title != ""]
            found = box.engine.editions.namesakes(np.array([item.number]))
            assert sorted(found) == [number for number in same if number != item.number]
