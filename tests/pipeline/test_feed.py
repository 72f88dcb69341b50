import pytest

from thawline.domain import limits
from thawline.domain.clock import DAY, HOUR
from thawline.domain.log import Exposure
from thawline.testing import Sandbox
from thawline.testing.contract import populate


def in_order(placement="", extra=""):
    sandbox = Sandbox(f"""
        [strategies.ordered]
        plugin = "support.plugins:InOrder"
        [placements.default]
        routes = [{{ name = "all", use = "ordered" }}]
        {placement if "rerank" in placement else placement + chr(10) + "rerank = []"}
        {extra}
    """)
    for number in range(30):
        sandbox.item(f"i{number}", title=f"Item {number}")
    return sandbox


def show(sandbox, user_id):
    answer = sandbox.recommend(user_id)
    items = answer.items
    served = Exposure(
        "", sandbox.now, user_id, items, "default", "", "", "", False, 0, answer.interactions
    )
    sandbox.engine.recently_shown.add(served)
    return set(answer.item_ids)


def test_paging_never_repeats_through_maturity_and_a_model_swap():
    with Sandbox('[strategies.personal]\nsources = ["item_cf", "popular"]') as sandbox:
        populate(sandbox)
        feed, routes, token = [], set(), ""
        for page in range(12):
            answer = sandbox.recommend("new", count=5, page_token=token)
            feed, token = feed + answer.item_ids, answer.next_page_token
            routes.add(answer.route)
            sandbox.event("new", answer.item_ids[0])
            if page == 5:
                sandbox.fit()
        assert (len(set(feed)), token, routes) == (60, "", {"cold", "mature"})


def test_a_feed_ends_at_its_limit_with_a_bounded_token():
    with in_order() as sandbox:
        for number in range(30, 1_200):
            sandbox.item(f"i{number}")
        feed, token = set(), None
        while token != "":
            answer = sandbox.recommend("u", count=100, page_token=token or "")
            feed, token = feed | set(answer.item_ids), answer.next_page_token
            assert len(token) < 5_400
        assert len(feed) == limits.FEED_LENGTH


def test_a_refresh_brings_something_new_until_the_user_acts_or_time_passes():
    with in_order() as sandbox:
        first = show(sandbox, "u")
        assert show(sandbox, "u") - first
        assert show(sandbox, "someone else") == show(sandbox, "") == show(sandbox, "") == first
        sandbox.now += 2 * HOUR
        assert show(sandbox, "u") == first


def test_one_item_per_title_or_group_in_a_whole_feed():
    with in_order('one_per = ["title", "series"]') as sandbox:
        sandbox.item("i20", title=" item  0")
        for number in (1, 5, 25):
            sandbox.item(f"i{number}", attributes={"series": "s"})
        first = sandbox.recommend("u")
        second = sandbox.recommend("u", count=30, page_token=first.next_page_token)
        assert set(sandbox.items) - {*first.item_ids, *second.item_ids} == {"i20", "i5", "i25"}


def test_pinned_slots_and_labels_survive_a_reranker():
    extra = '[rerankers.reverse]\nplugin = "support.plugins:Reverse"\ntimeout = 60'
    with in_order('rerank = ["reverse"]', extra) as sandbox:
        answer = sandbox.recommend("u", count=4)
        assert answer.item_ids == ["i28", "i27", "i29", "i26"]
        assert (set(answer.sources), set(answer.reasons)) == ({"ordered"}, {"in order"})


def test_repeats_allow_seen_items_but_not_disliked_ones():
    with in_order("repeats = true") as sandbox:
        sandbox.event("u", "i0")
        sandbox.event("u", "i1", "dislike")
        assert sandbox.recommend("u", count=2).item_ids == ["i0", "i2"]


def test_standing_rules():
    with in_order('max_age = "1d"\nbare_items = false\nfilter = "NOT item_id = \'i1\'"') as sandbox:
        sandbox.item("i0", publish_time=sandbox.now - 2 * DAY)
        sandbox.event("other", "bare")
        answer = sandbox.recommend("u", count=50, why_not=["i0", "i1", "bare", "i2"])
        assert set(sandbox.items) - set(answer.item_ids) == {"i0", "i1", "bare"}
        for item_id, word in {"i0": "max_age", "i1": "filter", "bare": "events"}.items():
            assert word in answer.trace.why_not[item_id]


@pytest.mark.parametrize(
    "spec",
    ['plugin = "support.plugins:Sleepy"', 'plugin = "support.plugins:Faulty"\nfault = "hang"'],
)
def test_a_plugin_that_never_answers_falls_back(spec):
    config = f"[strategies.bandit]\n{spec}\ntimeout = 0.01"
    with Sandbox(config) as sandbox:
        populate(sandbox)
        for _ in range(3):
            answer = sandbox.recommend("nobody")
            assert (len(answer.item_ids), answer.degraded[0]) == (10, "bandit timed out")


def test_a_narrow_filter_over_unpopular_items_is_still_personal():
    with Sandbox() as sandbox:
        populate(sandbox)
        for number in range(3_000):
            sandbox.item(f"filler-{number}", title=f"football {number}", categories=("sport",))
        for number in range(12):
            topic = ("sport", "food")[number % 2]
            sandbox.item(f"rare-{topic}-{number}", categories=(topic,), attributes={"rare": True})
        for user_id, topic in ("user-9", "sport"), ("user-8", "food"):
            answer = sandbox.recommend(user_id, filter="rare = true")
            assert len(answer.item_ids) == 10
            assert topic in answer.item_ids[0]


def test_variants_of_one_title_do_not_crowd_out_other_matches():
    with Sandbox() as sandbox:
        for number in range(60):
            sandbox.item(f"blue{number}", title="Linen jacket blue")
            sandbox.item(f"hose{number}", title=f"Garden hose {number}")
            sandbox.event("gardener", f"hose{number}")
        for number in range(12):
            sandbox.item(f"jacket{number}", title=f"Linen jacket colour{number}")
        answer = sandbox.recommend(placement="similar", similar_to="blue0", why_not=["blue1"])
        assert {item_id.rstrip("0123456789") for item_id in answer.item_ids} == {"jacket"}
        assert "same title" in answer.trace.why_not["blue1"]


def test_one_per_category():
    with Sandbox('[placements.default]\none_per = ["category"]') as sandbox:
        populate(sandbox)
        answer = sandbox.recommend("user-0")
        assert sorted(item_id[:4] for item_id in answer.item_ids) == ["food", "spor", "tech"]


def test_every_ranked_candidate_has_a_source():
    with Sandbox() as sandbox:
        populate(sandbox)
        sandbox.item("unread", title="football", categories=("sport",))
        for user_id in ("user-0", "user-9", "nobody"):
            answer = sandbox.recommend(user_id, candidate_ids=["unread", "food-1", "tech-19"])
            assert len(answer.sources) == 3 and all(answer.sources)
