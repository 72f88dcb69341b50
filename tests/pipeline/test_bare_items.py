import pytest

from thawline.testing import Sandbox

POPULAR = """
[placements.similar]
routes = [{ name = "all", use = "popular" }]
fallback = []
[placements.default]
routes = [{ name = "all", use = "popular" }]
fallback = []
rerank = []
"""


def site(described, config=""):
    """Thirty items with three users each, of which some are described, and a junk id."""
    sandbox = Sandbox(POPULAR + config)
    for number in range(described):
        sandbox.item(str(number), title=f"Item {number}")
    for user in range(90):
        sandbox.event(f"user-{user}", str(user % 30))
    for user in range(6):
        sandbox.event(f"user-{user}", "undefined")
    return sandbox


@pytest.mark.parametrize(
    ("described", "config", "size"),
    [
        (30, "", 30),
        (15, "", 31),
        (0, "", 31),
        (30, "bare_items = true", 31),
        (15, "bare_items = false", 15),
    ],
)
def test_bare_items_show_only_where_the_catalogue_is_partial(described, config, size):
    with site(described, config) as sandbox:
        for step in sandbox.restart, sandbox.fit, None:
            assert len(sandbox.recommend(count=40).item_ids) == size
            if step:
                step()


def test_a_caller_may_name_a_bare_item_as_a_candidate():
    with site(30) as sandbox:
        assert sandbox.recommend(candidate_ids=["undefined"]).item_ids == ["undefined"]


def test_training_weighs_items_by_their_users_and_upserts_count_at_once():
    with site(30) as sandbox:
        for user in range(60):
            sandbox.event(f"fan-{user}", "hit")
        assert "hit" not in sandbox.recommend().item_ids
        sandbox.fit()
        assert "hit" in sandbox.recommend().item_ids
        sandbox.item("hit", title="The hit", bare=False)
        assert "undefined" not in sandbox.recommend(count=40).item_ids
