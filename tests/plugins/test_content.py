import pytest

from thawline.testing import Sandbox, StrategyContract
from thawline.testing.contract import populate

CONFIG = """
    [strategies]
    content = { plugin = "content", profile_fields = ["hobby"] }
    [placements]
    default = { routes = [{ name = "all", use = "content" }], fallback = [], rerank = [] }
    similar = { routes = [{ name = "all", use = "content" }], fallback = [] }
"""


class TestContract(StrategyContract):
    plugin = "content"


@pytest.fixture
def shop():
    with Sandbox(CONFIG) as sandbox:
        populate(sandbox)
        sandbox.fit()
        yield sandbox


def topics(answer):
    return {item_id.split("-")[0] for item_id in answer.item_ids}


def test_one_click_is_enough(shop):
    shop.event("new", "food-2")
    answer = shop.recommend("new")
    assert topics(answer) == {"food"} and not answer.degraded
    assert set(answer.reasons) == {"Similar to bread story 2"}


def test_the_latest_click_counts_most(shop):
    shop.event("new", "food-2")
    shop.event("new", "tech-2")
    answer = shop.recommend("new", count=38)
    assert answer.item_ids[0].startswith("tech") and answer.reasons[0].endswith("cloud story 2")
    assert answer.reasons[-1].endswith("bread story 2")


def test_a_dislike_is_no_reason(shop):
    shop.event("new", "tech-2")
    shop.event("new", "food-2", "dislike")
    assert topics(shop.recommend("new")) == {"tech"}


def test_stated_interests(shop):
    answer = shop.recommend(interests=["Sports"])
    assert topics(answer) == {"sport"} and answer.reasons[0] == "Matches your interest in Sports"
    assert set(shop.recommend(interests=["knitting"]).sources) == {"catalogue"}


def test_only_named_profile_fields_count(shop):
    shop.profile("new", hobby=["robots"], employer="Football League")
    assert topics(shop.recommend("new")) == {"tech"}


def test_a_new_item_is_in_the_next_answer(shop):
    shop.item("late", title="Knitting for beginners")
    assert shop.recommend(interests=["knitting"]).item_ids[0] == "late"


def test_candidates_are_ranked(shop):
    answer = shop.recommend(interests=["recipe"], candidate_ids=["tech-1", "food-1", "food-4"])
    assert answer.item_ids == ["food-4", "food-1", "tech-1"]


def test_it_looks_past_many_ineligible_matches(shop):
    for number in range(200):
        shop.item(f"old-{number}", title="Football", hidden=True)
    answer = shop.recommend(interests=["football"])
    assert topics(answer) == {"sport"} and not answer.degraded


def test_among_good_matches_the_popular_ones_come_first(shop):
    for number in range(70):
        shop.item(f"knit-{number}", title=f"Knitting {number}")
    for user, number in enumerate([5, 5, 40, 5, 40]):
        shop.event(f"fan-{user}", f"knit-{number}")
    for _ in range(9):
        shop.event("obsessed", "knit-7")
    for step in (lambda: None), shop.fit, shop.snapshot, shop.restart:
        step()
        answer = shop.recommend(interests=["knitting"], count=3)
        assert answer.item_ids == ["knit-5", "knit-40", "knit-7"]


def test_a_narrow_interest_has_its_place_beside_a_broad_one(shop):
    shop.item("late", title="Knitting for beginners")
    assert "late" in shop.recommend(interests=["sports and knitting"]).item_ids


def test_a_weak_match_claims_nothing(shop):
    answer = shop.recommend(interests=["winter sports"])
    assert topics(answer) == {"sport"} and set(answer.reasons) == {"You may like this"}


@pytest.mark.parametrize("state", ["hidden", "deleted"])
def test_a_withdrawn_title_is_never_quoted(shop, state):
    shop.event("new", "tech-2")
    shop.event("new", "food-2")
    shop.item("food-2", **{state: True})
    reasons = shop.recommend("new", count=38).reasons
    assert "Similar to cloud story 2" in reasons and not any("bread" in each for each in reasons)


def test_similar_items_are_really_alike(shop):
    answer = shop.recommend(similar_to="food-2", placement="similar", count=40)
    own = [
        item for item, by in zip(answer.item_ids, answer.sources, strict=True) if by == "content"
    ]
    assert len(own) == 19 and all(item.startswith("food") for item in own)


@pytest.mark.parametrize("trained", [False, True])
def test_the_default_routes_follow_interests(trained):
    with Sandbox("[strategies]\npersonal = { plugin = 'popularity', sources = [] }") as site:
        populate(site)
        if trained:
            site.fit()
        answer = site.recommend(interests=["sports"])
        assert answer.reasons[:5] == ["Matches your interest in sports"] * 5
        assert "sport" not in topics(site.recommend(interests=["no sports"], count=100))
        trace = site.recommend(interests=["no sports"], why_not=["sport-1"]).trace
        assert trace.why_not == {"sport-1": "a stated interest rules it out"}
