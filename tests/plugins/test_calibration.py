from collections import Counter

import pytest

from thawline.plugin import DAY, HOUR
from thawline.testing import RerankerContract, Sandbox

STRONG = "strength = 0.9, shift_strength = 0.9"
CONFIG = """
[rerankers]
calibration = {{ plugin = "calibration", {options} }}
[placements.default]
routes = [{{ name = "all", use = "newest" }}]
rerank = ["calibration"]
fatigue = 0
"""


class TestCalibration(RerankerContract):
    plugin = "calibration"


@pytest.fixture
def sandbox(request):
    """The strategy ranks twenty film items first, then ten on sport, then ten on tech."""
    with Sandbox(CONFIG.format(options=getattr(request, "param", STRONG))) as sandbox:
        blocks = [("film", 20), ("sport", 10), ("tech", 10), ("tech", 60), ("sport", 60)]
        topics = [topic for topic, size in blocks for _ in range(size)]
        for age, topic in enumerate(topics):
            sandbox.item(f"{topic}-{age}", categories=(topic,), publish_time=sandbox.now - age)
        yield sandbox


def read(sandbox, topics):
    for topic in topics:
        seen = sandbox.user("ann").history.seen
        unread = [i for i in sandbox.items.values() if i.number not in seen and topic in i.item_id]
        sandbox.event("ann", unread[-1].item_id)


def shown(sandbox):
    return Counter(item_id.split("-")[0] for item_id in sandbox.recommend("ann").item_ids)


def test_a_list_takes_on_the_users_mix(sandbox):
    assert shown(sandbox) == {"film": 10}
    read(sandbox, ["sport", "sport", "tech", "sport", "sport"] * 6)
    assert shown(sandbox) == {"sport": 8, "tech": 2}


def test_the_list_follows_a_sudden_shift_but_not_one_odd_click(sandbox):
    read(sandbox, ["sport"] * 25 + ["tech"])
    assert shown(sandbox)["sport"] >= 9
    read(sandbox, ["tech"] * 4)
    assert shown(sandbox)["tech"] >= 6


def test_the_list_follows_the_time_of_day(sandbox):
    start = sandbox.now
    for day in range(4):
        for hour, topic in (8, "tech"), (21, "sport"):
            sandbox.now = start + day * DAY + hour * HOUR
            read(sandbox, [topic] * 5)
    for hour, topic in (8, "tech"), (21, "sport"):
        sandbox.now = start + 4 * DAY + hour * HOUR
        assert shown(sandbox)[topic] >= 7


@pytest.mark.parametrize("sandbox", ["strength = 0, shift_strength = 0"], indirect=True)
def test_a_mature_user_explores_for_a_while_after_a_shift(sandbox):
    read(sandbox, ["sport"] * 20)
    assert "calibration" not in sandbox.recommend("ann").sources
    read(sandbox, ["tech"] * 4)
    answers = [sandbox.recommend("ann") for _ in range(10)]
    assert all(answer.sources == ["newest"] * 9 + ["calibration"] for answer in answers)
    tried = {answer.item_ids[-1] for answer in answers}
    assert len(tried) > 3
    assert all(item_id.startswith("tech") for item_id in tried)
    read(sandbox, ["tech"] * 20)
    assert "calibration" not in sandbox.recommend("ann").sources
