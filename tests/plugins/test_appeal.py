"""What the built-ins make of a language model's notes, under the default config."""

from collections import Counter

import numpy as np
import pytest

from thawline.pipeline import Request
from thawline.plugin import DAY, Notes
from thawline.testing import Sandbox

CONFIG = """
[placements]
default.routes = [{ name = "all", use = "bandit" }]
popular.routes = [{ name = "all", use = "popular" }]
content.routes = [{ name = "all", use = "content" }]
"""


@pytest.fixture
def box():
    with Sandbox(CONFIG) as box:
        yield box


def stock(box, count=50):
    """An item's appeal is the last digit of its id."""
    for n in range(count):
        box.item(
            str(n), title=f"Film {n}", categories=("ab"[n // 10 % 2] * 4,), notes=Notes(n % 10)
        )


def top(box, count=5, placement="popular", **fields):
    return box.recommend(count=count, placement=placement, **fields).item_ids


def test_the_first_list_of_a_site_without_events_goes_by_appeal(box):
    stock(box)
    answer = box.recommend()
    assert not answer.degraded
    assert {"9", "19", "29", "39", "49"} < set(answer.item_ids)
    assert set(top(box, 2, "content", recent_item_ids=["10"])) == {"19", "39"}


def test_a_few_users_overrule_it_but_one_does_not(box):
    stock(box)
    box.event("u", "0")
    assert "0" not in top(box)
    for user in range(5):
        box.event(f"u{user}", "0")
    assert top(box)[:2] == ["0", "9"]


def test_lists_follow_changes_of_notes(box):
    stock(box, 9)
    assert top(box, 1) == ["8"]
    box.item("0", notes=Notes(9))
    assert top(box, 1) == ["0"]
    box.item("0", notes=None)
    box.item("unread", title="Unread")
    assert top(box, 1) == ["8"]


def test_what_was_just_published_leads_until_it_ages(box):
    stock(box)
    box.item("story", title="Story", notes=Notes(5), publish_time=box.now + DAY)
    assert "story" not in top(box)
    box.now += DAY
    assert top(box, 1) == ["story"]
    box.now += 10 * DAY
    assert "story" not in top(box)


@pytest.mark.parametrize("true_slope", [0.0, 0.4])
def test_training_learns_what_appeal_is_worth(box, true_slope):
    stock(box, 200)
    rng, chances = np.random.default_rng(0), np.exp(true_slope * (np.arange(200) % 10))
    for user, item in enumerate(rng.choice(200, 300, p=chances / chances.sum())):
        box.event(f"u{user // 3}", str(item))
    box.fit()
    for name in "popular", "content", "bandit", "fresh_trials":
        assert box.parts[name].state["appeal"] == pytest.approx(true_slope, abs=0.1)
    box.snapshot()
    box.restart()
    with_notes = top(box, 50, "default", recent_item_ids=["1"])
    for item_id in box.items:
        box.item(item_id, notes=None)
    box.restart()
    assert (top(box, 50, "default", recent_item_ids=["1"]) == with_notes) == (not true_slope)


def test_the_bandit_explores_appealing_items_more():
    with Sandbox(CONFIG + '[strategies.bandit]\nsources = ["newest"]\nshare = 1') as box:
        stock(box, 20)
        answers = box.recommend_many([Request(count=1)] * 200)
    explored = Counter(int(answer.item_ids[0]) % 10 >= 5 for answer in answers)
    assert explored[True] > 4 * explored[False]


def test_appealing_new_items_get_their_trial_sooner():
    config = """
        rerankers.fresh_trials = { min_fresh_share = 0, share = 0.5 }
        strategies.popular.appeal = false
        placements.default = { routes = [{ name = "all", use = "popular" }] }
    """
    with Sandbox(config) as box:
        for n in range(6):
            box.event(f"u{n}", f"old-{n % 2}")
        for appeal in 1, 8:
            box.item(str(appeal), title=str(appeal), notes=Notes(appeal), publish_time=box.now)
        tried = Counter(a.item_ids[1] for a in box.recommend_many([Request(count=2)] * 200))
    assert tried["8"] > 2 * tried["1"] > 0


@pytest.mark.parametrize("fitted", [False, True])
def test_keywords_serve_interests_but_not_likeness(box, fitted):
    stock(box, 10)
    box.item("tea", title="Teatime", notes=Notes(2, ("cozy", "feel-good")))
    box.item("bear", title="Paddington", notes=Notes(6, ("cosy",)))
    box.item("goal", title="恒大夺冠", notes=Notes(1, ("体育",)))
    if fitted:
        box.fit()
    assert top(box, 2, "default", interests=["something cosy"]) == ["bear", "tea"]
    assert top(box, 1, "default", interests=["体育"]) == ["goal"]
    assert "bear" not in top(box, 10, "default", interests=["nothing cosy"])
    catalogue = box.engine.catalogue
    tea, bear = catalogue.numbers(["tea", "bear"])
    assert not catalogue.likeness([tea], [1.0]).of(np.array([bear]))[0] > 0
    box.item("bear", notes=None)
    assert catalogue.search(["cosy"])[0].items.tolist() == [tea]


def test_a_common_keyword_outranks_a_word_in_a_title(box):
    box.item("star", title="Star Wars", notes=Notes(9, ("space",)))
    for n in range(5):
        box.item(str(n), title=f"Battle {n}", notes=Notes(1, ("war",)))
    assert "star" not in top(box, 5, "content", interests=["war"])
    assert top(box, 1, "content", interests=["star wars"]) == ["star"]
