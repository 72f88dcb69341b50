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
