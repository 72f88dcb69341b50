import numpy as np
import pytest

from support.habits import read_one_topic_each, sandbox_for
from thawline.testing import StrategyContract

TOPICS = "sport", "food", "art"


class TestContract(StrategyContract):
    plugin = "ease"


@pytest.fixture(scope="module")
def box():
    with sandbox_for("ease", placement="fatigue = 0") as box:
        read_one_topic_each(box, TOPICS, users=90)
        box.fit()
        yield box


def topics(answer):
    return [item.split("-")[0] for item in answer.item_ids]


def test_the_whole_history_counts_whatever_its_order(box):
    history = ["food-0", "food-1", "food-2", "art-0"]
    forwards, backwards = (
        box.recommend(recent_item_ids=h, count=9) for h in (history, history[::-1])
    )
    assert topics(forwards) == ["food"] * 7 + ["art"] * 2
    assert forwards.item_ids == backwards.item_ids


def test_an_item_counts_once_by_its_strongest_event(box):
    for _ in range(5):
        box.event("ann", "art-0")
    box.event("ann", "food-0", "purchase")
    assert topics(box.recommend("ann", count=5)) == ["food"] * 5


@pytest.mark.slow
def test_the_penalty_is_learnt():
    """Where everyone has the same hits, only a low penalty sees past them to the niches."""
    rng = np.random.default_rng(0)
    with sandbox_for("ease") as box:
        for user in range(300):
            hits = [f"hit-{n}" for n in rng.permutation(60)[:15]]
            niche = [f"{user % 30}-{n}" for n in rng.permutation(8)[:6]]
            for item in *hits, *niche:
                box.event(f"user-{user}", item)
        box.fit(seconds=600)
        assert box.parts["subject"].state["penalties"][1] < 300
        assert topics(box.recommend("user-0", count=1)) == ["0"]
