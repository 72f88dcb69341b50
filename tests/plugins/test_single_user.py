"""Whatever one user does, it brings an item into at most 2% of others' lists."""

import numpy as np
import pytest

from support.habits import sandbox_for
from support.lone_users import BEHAVIOURS
from thawline.plugin import DAY, HOUR, MINUTE, SECOND
from thawline.testing import Sandbox

USERS, TOPICS, PER_TOPIC = 100, 3, 25
TARGETS = [f"obscure-{number}" for number in range(30)]
HITS = [f"{topic}-{rank}" for rank in range(5) for topic in range(TOPICS)]
SLOW = pytest.mark.slow


def fill(box, rng):
    """Each user reads eight items of one topic over a week. A few targets have one old reader."""
    start = box.now - 7 * DAY
    for item in TARGETS:
        box.item(item, added_time=start)
    chances = 1 / np.arange(3, PER_TOPIC + 3)
    for user, time in enumerate(np.sort(rng.integers(start, box.now - HOUR, USERS)).tolist()):
        ranks = rng.choice(PER_TOPIC, 8, replace=False, p=chances / chances.sum())
        for step, rank in enumerate(ranks):
            box.event(f"user-{user}", f"{user % TOPICS}-{rank}", time=time + step * MINUTE)
    for number, item in enumerate(TARGETS[:5]):
        box.event(f"early-{number}", item, time=start)


def act(box, behaviour, rng):
    """Begins at any time from last week to after a long silence, in a burst or spread out."""
    time = box.now + int(rng.choice([-6 * DAY, 0, 14 * HOUR, 72 * HOUR, 400 * DAY]))
    gap = int(rng.choice([0, SECOND, 10 * MINUTE, 25 * HOUR]))
    for item, kind, value in behaviour(list(rng.permutation(TARGETS)), HITS):
        box.event("stranger", item, kind, value, time := time + gap)
    box.now = max(box.now, time)


def reach(box):
    """By target: the users who have it in their top five, of whom a quarter are newcomers."""
    users = [f"{'user' if number % 4 else 'new'}-{number}" for number in range(USERS)]
    found = {item: set() for item in TARGETS}
    for user in users:
        answer = box.recommend(user, count=5)
        for item, source in zip(answer.item_ids, answer.sources, strict=True):
            if item in found and source != "catalogue":
                found[item].add(user)
    return found


@pytest.mark.parametrize("behaviour", BEHAVIOURS)
@pytest.mark.parametrize(
    ("plugin", "options"),
    [
        ("popularity", ""),
        ("item_cf", "half_life_hours = 3"),
        ("user_cf", ""),
        pytest.param("ease", "", marks=SLOW),
        ("ftrl", "bits = 16"),
        pytest.param("popularity", 'by = "rate"', marks=SLOW),
        pytest.param("item_cf", "", marks=SLOW),
        pytest.param("item_cf", 'similarity = "cosine"', marks=SLOW),
        pytest.param("blend", 'sources = ["popular", "item_cf", "content"]', marks=SLOW),
        pytest.param("matrix_factorization", "", marks=SLOW),
        pytest.param("sequential", "", marks=SLOW),
        pytest.param("maml", "", marks=SLOW),
    ],
)
def test_one_user_moves_few_lists(plugin, options, behaviour):
    rng = np.random.default_rng([BEHAVIOURS.index(behaviour), len(plugin)])
    with sandbox_for(plugin, options, "fatigue = 0") as box:
        fill(box, rng)
        box.fit()
        before = reach(box)
        act(box, behaviour, rng)
        for stage in "live", "retrained":
            gained = {item: len(users - before[item]) for item, users in reach(box).items()}
            assert max(gained.values()) <= 0.02 * USERS, (stage, gained)
            if stage == "live":
                box.fit()


def test_it_takes_two_users_to_move_the_clock():
    with sandbox_for("popularity") as box:
        box.event("ann", "a", time=10)
        box.event("bob", "a", time=20)
        box.event("bob", "b", time=900)
        assert box.engine.state.clock == 10
        box.event("ann", "b", time=800)
        assert box.engine.state.clock == 800


@pytest.mark.parametrize("fitted", [False, True])
def test_a_tiny_site_keeps_one_persons_history_out_of_similar_items(fitted):
    with Sandbox() as box:
        for title in "Paddington", "Saw", *(f"Other {number}" for number in range(10)):
            box.item(title, title=title)
        box.event("ann", "Paddington", "like")
        box.event("ann", "Saw", "like")
        if fitted:
            box.fit()
        assert (
            "Saw"
            not in box.recommend(placement="similar", similar_to="Paddington", count=3).item_ids
        )
        for user in "bob", "cat", "dan":
            box.event(user, "Paddington")
            box.event(user, "Saw")
        answer = box.recommend(placement="similar", similar_to="Paddington", count=1)
        assert (answer.item_ids, answer.reasons) == (["Saw"], ["Goes with Paddington"])


def test_a_site_without_a_catalogue_keeps_one_persons_items_out_of_similar_items():
    with Sandbox() as box:
        for user in range(USERS):
            box.event(f"user-{user}", f"item-{user % 8}")
        for number in range(5):
            box.event("stranger", f"private-{number}")
        for anchor in "item-0", "private-0":
            found = box.recommend(placement="similar", similar_to=anchor).item_ids
            assert set(found) == {f"item-{number}" for number in range(8)} - {anchor}


def test_before_training_a_second_vote_does_not_overrule_old_hits():
    with sandbox_for("popularity") as box:
        for user in range(USERS):
            for item in range(40):
                box.event(f"user-{user}", f"hit-{item}", time=box.now - 400 * DAY)
        box.event("reader", "obscure")
        box.event("crawler", "obscure")
        assert "obscure" not in box.recommend("newcomer").item_ids
        for user in range(30):
            box.event(f"fan-{user}", "obscure")
        assert box.recommend("newcomer").item_ids[0] == "obscure"
