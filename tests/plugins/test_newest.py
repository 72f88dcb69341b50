import numpy as np
import pytest

from thawline.plugin import DAY, HOUR
from thawline.testing import Sandbox, StrategyContract
from thawline_plugins import newest


class TestNewest(StrategyContract):
    plugin = "newest"


@pytest.fixture
def box():
    config = """
        [placements]
        default = { routes = [{ name = "all", use = "newest" }], fallback = [], rerank = [] }
        similar = { routes = [{ name = "all", use = "newest" }], fallback = [] }
    """
    with Sandbox(config) as sandbox:
        yield sandbox


def test_a_scheduled_item_leads_once_it_is_published(box):
    for item, age in (("old", DAY), ("tomorrow", -DAY), ("fresh", HOUR)):
        box.item(item, publish_time=box.now - age)
    assert box.recommend().item_ids == ["fresh", "old"]
    box.now += DAY
    assert box.recommend().item_ids == ["tomorrow", "fresh", "old"]


def test_an_early_event_dates_an_item_back(box):
    box.item("first")
    box.item("second")
    assert box.recommend().item_ids == ["second", "first"]
    box.event("reader", "second", time=box.now - DAY)
    assert box.recommend().item_ids == ["first", "second"]


def test_stays_exact_when_the_catalogue_outgrows_the_pool(box, monkeypatch):
    monkeypatch.setattr(newest, "_POOL", 16)
    rng, times = np.random.default_rng(0), {}
    for step in range(300):
        item = max(times, key=times.get) if step > 200 else f"item-{rng.integers(80)}"
        times[item] = box.now - int(rng.integers(DAY)) - (step > 200) * DAY
        box.item(item, publish_time=times[item])
        assert box.recommend(count=5).item_ids == sorted(times, key=times.get)[::-1][:5]


@pytest.mark.parametrize("unpublished", [{"publish_time": 30_000 * DAY}, {"hidden": True}])
def test_items_that_cannot_show_take_no_room_in_the_pool(box, monkeypatch, unpublished):
    monkeypatch.setattr(newest, "_POOL", 16)
    box.item("story", publish_time=box.now - HOUR)
    box.item("archive", publish_time=box.now - DAY)
    for number in range(40):
        box.item(f"later-{number}", **unpublished)
    for _ in range(2):
        answer = box.recommend()
        assert (answer.item_ids, answer.sources) == (["story", "archive"], ["newest"] * 2)
        box.restart()


def test_only_what_is_known_to_be_new_is_called_new(box):
    box.item("film of 1945, with a date", publish_time=-9_000 * DAY)
    box.item("film of 1945, without one")
    box.item("story", publish_time=box.now - HOUR)
    assert box.recommend().reasons == ["Recently added", "New", ""]
    box.now += 8 * DAY
    assert box.recommend().reasons == ["", "", ""]
    for number in range(120):
        box.item(f"imported-{number}")
    assert set(box.recommend().reasons) == {""}
