import pytest

from thawline.testing import Sandbox


def site(strategy="popular", horror=30, others=30):
    """Horror is the more popular topic."""
    sandbox = Sandbox(f"""
        [placements.default]
        routes = [{{ name = "all", use = "{strategy}" }}]
        fatigue = 0
    """)
    for topic, size in ("comedy", others), ("horror", horror):
        for number in range(size):
            sandbox.item(f"{topic}-{number}", title=f"{topic[0]}{number}x", categories=(topic,))
    for user in range(6):
        for number in range(min(horror, 70)):
            sandbox.event(f"fan-{user}", f"horror-{number}")
    return sandbox


def horror_in(sandbox, user="ann", **fields):
    item_ids = sandbox.recommend(user, **fields).item_ids
    assert len(item_ids) == 10
    return sum(item_id.startswith("horror") for item_id in item_ids)


def act(sandbox, kind, numbers, value=None):
    for number in numbers:
        sandbox.event("ann", f"horror-{number}", kind, value)


@pytest.mark.parametrize("strategy", ["popular", "newest", "item_cf", "content", "bandit"])
def test_five_dislikes_halve_a_topic_even_for_its_former_fan(strategy):
    with site(strategy) as sandbox:
        act(sandbox, "like", range(8))
        before = horror_in(sandbox)
        act(sandbox, "not_interested", range(8, 13))
        assert horror_in(sandbox) <= before / 2 and before >= 4


@pytest.mark.parametrize("size", [150, 1_100])
def test_it_goes_deeper_where_the_whole_shortlist_is_of_the_topic(size):
    with site("newest", horror=size) as sandbox:
        for number in range(30):  # added last, but published first
            sandbox.item(f"drama-{number}", categories=("drama",), publish_time=0)
        assert horror_in(sandbox) == 10
        act(sandbox, "dislike", range(5))
        assert horror_in(sandbox) <= 5


def test_without_categories_the_words_that_dislikes_share_are_a_topic():
    with site("newest", horror=0, others=0) as sandbox:
        for number in range(300):
            subject = "horror" if number % 10 == 9 and number > 150 else f"subject{number}"
            words = " ".join(f"w{number * step % 97}x{step}" for step in range(1, 7))
            sandbox.item(
                f"{subject}-{number}", title=f"{subject} {words}", added_time=len(subject) == 6
            )
        assert horror_in(sandbox, diversity=0.0) == 10
        act(sandbox, "dislike", range(159, 200, 10))
        assert horror_in(sandbox, diversity=0.0) == 0


def test_a_list_stays_full_where_there_is_nothing_else():
    with site(others=0) as sandbox:
        act(sandbox, "dislike", range(8))
        assert horror_in(sandbox) == 10


def test_a_candidate_list_keeps_all_its_items_with_the_refused_last():
    with site() as sandbox:
        act(sandbox, "dislike", range(8))
        candidates = [f"{topic}-{n}" for topic in ("horror", "comedy") for n in range(10, 15)]
        item_ids = sandbox.recommend("ann", candidate_ids=candidates).item_ids
        assert [item_id[0] for item_id in item_ids] == ["c"] * 5 + ["h"] * 5


@pytest.mark.parametrize(
    "events",
    [
        [("dislike", range(1))],
        [("dislike", range(5)), ("like", range(5, 8))],
        [("dislike", range(5)), ("undislike", range(5))],
        [("purchase", range(5)), ("refund", range(5))],
    ],
)
def test_one_dislike_later_likes_undoing_and_returns_leave_the_topic_its_share(events):
    with site() as sandbox:
        for kind, numbers in events:
            act(sandbox, kind, numbers)
        assert horror_in(sandbox, diversity=0.0) >= 8


def test_the_sequel_of_two_dislikes_gives_way_and_the_trace_says_so():
    with site() as sandbox:
        for part in ("Fellowship", "Towers", "King"):
            sandbox.item(part, title=f"Lord of the Rings: {part}", categories=("fantasy",))
            for user in range(20):
                sandbox.event(f"user-{user}", part)
        assert "King" in sandbox.recommend("ann").item_ids[:3]
        for item_id in ("Fellowship", "Towers", "comedy-1", "comedy-2", "horror-1"):
            sandbox.event("ann", item_id, "dislike")
        answer = sandbox.recommend("ann", why_not=["King"])
        assert "King" not in answer.item_ids
        assert "'dislikes'" in answer.trace.why_not["King"]
