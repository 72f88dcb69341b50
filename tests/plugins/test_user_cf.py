import pytest

from thawline.domain.log import Entries
from thawline.testing import Sandbox, StrategyContract

CONFIG = """
[strategies]
peers = { plugin = "user_cf", users = 7 }
[placements.default]
routes = [{ name = "all", use = "peers" }]
rerank = []
fatigue = 0
"""


class TestUserCF(StrategyContract):
    plugin = "user_cf"


@pytest.fixture(params=["online", "fitted"])
def sandbox(request):
    with Sandbox(CONFIG) as sandbox:
        for user_id, item_ids in {
            "twin": "abx",
            "other twin": "abx",
            "cousin": "by",
            "other cousin": "by",
            "loner": "abw",
            "stranger": "cz",
            "me": "ab",
        }.items():
            for item_id in item_ids:
                sandbox.event(user_id, item_id)
        if request.param == "fitted":
            sandbox.fit()
        yield sandbox


def found(sandbox):
    answer = sandbox.recommend("me")
    return [
        i for i, source in zip(answer.item_ids, answer.sources, strict=True) if source == "peers"
    ]


def test_the_closest_users_count_most_and_one_alone_not_at_all(sandbox):
    assert found(sandbox) == ["x", "y"]


def test_a_dislike_takes_a_vote_back(sandbox):
    sandbox.event("twin", "x", "dislike")
    assert found(sandbox) == ["y"]


def test_the_least_recently_active_user_makes_room(sandbox):
    sandbox.event("fifth", "c")
    assert found(sandbox) == ["y"]
    assert len(sandbox.engine.plugins["peers"].plugin.snapshot()["items"]) == 7


def test_an_erased_user_is_gone(sandbox):
    position = sandbox.engine.state.position + 1
    sandbox.engine.apply(Entries(position, position, erased_users=["twin", "other twin"]), {})
    assert found(sandbox) == ["y"]
    state, only_theirs = (
        sandbox.engine.plugins["peers"].plugin.snapshot(),
        sandbox.items["x"].number,
    )
    assert len(state["rows"]) == 5
    assert only_theirs not in state["items"]
    assert (state["readers"][only_theirs] < 0).all()
