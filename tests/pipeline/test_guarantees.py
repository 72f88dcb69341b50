"""What the host promises whatever the strategy, as properties over random histories."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thawline.config.events import EventSettings
from thawline.domain.clock import DAY
from thawline.plugin import History
from thawline.plugin.history import WINDOW
from thawline.state.users import step
from thawline.testing import Sandbox
from thawline.testing.sandbox import START

FAULTS = ["raise", "junk", "none", "empty", "ragged", "label", "everything"]
STRATEGIES = ["bandit", "personal", "item_cf", "content", "newest", "popular", *FAULTS]
CONFIG = "".join(
    f"""
    [strategies.{fault}]
    plugin = "support.plugins:Faulty"
    fault = "{fault}"
    timeout = 60
    [rerankers.{fault}_reranker]
    plugin = "support.plugins:FaultyReranker"
    fault = "{fault}"
    timeout = 60
    """
    for fault in FAULTS
)
SHUT = [{"hidden": True}, {"deleted": True}, {"expire_time": START}, {"publish_time": START + DAY}]

item_ids = st.integers(0, 69).map(str)
kinds = st.sampled_from([("click", None), ("impression", None), ("rating", 1.0), ("return", 1.0)])
events = st.lists(st.tuples(st.sampled_from("abc"), item_ids, kinds), max_size=60)
seeded = settings(max_examples=12, deadline=None, derandomize=True, database=None)


def placed(strategy, reranker):
    return f"""{CONFIG}
        [placements.default]
        routes = [{{ name = "all", use = "{strategy}" }}]
        rerank = ["{reranker}"]
        bare_items = true
    """


@pytest.mark.parametrize("strategy", STRATEGIES)
@seeded
@given(
    reranker=st.sampled_from(["diversity", *(f"{fault}_reranker" for fault in FAULTS)]),
    size=st.integers(0, 70),
    events=events,
    shut=st.dictionaries(item_ids, st.sampled_from(SHUT), max_size=10),
    excluded=st.sets(item_ids, max_size=10),
    candidates=st.sets(item_ids, max_size=30),
    cheap=st.booleans(),
    count=st.integers(1, 25),
)
def test_a_feed_is_exactly_the_eligible_items(
    strategy, reranker, size, events, shut, excluded, candidates, cheap, count
):
    with Sandbox(placed(strategy, reranker)) as sandbox:
        sandbox.item("priced", attributes={"price": 99.0}, hidden=True)
        for number in range(size):
            sandbox.item(str(number), title=f"item {number}", attributes={"price": float(number)})
        for user_id, item_id, (kind, value) in events:
            sandbox.event(user_id, item_id, kind, value)
        for item_id, fields in shut.items():
            sandbox.item(item_id, **fields)
        seen = {
            item for user, item, (kind, _) in events if user == "a" and kind in ("click", "rating")
        }
        eligible = set(sandbox.items) - {"priced"} - seen - excluded - set(shut)
        eligible &= candidates or eligible
        eligible &= {str(number) for number in range(min(size, 30))} if cheap else eligible

        token = None
        while token != "":
            answer = sandbox.recommend(
                "a",
                count=count,
                exclude_item_ids=list(excluded),
                candidate_ids=list(candidates),
                filter="price < 30" if cheap else "",
                page_token=token or "",
            )
            assert len(set(answer.item_ids)) == len(answer.item_ids)
            # What a reranker leaves out stays out, but never silently.
            removed = any(cause.startswith(f"{reranker} left") for cause in answer.degraded)
            assert removed <= (reranker in ("junk_reranker", "empty_reranker"))
            assert removed or len(answer.item_ids) == min(count, len(eligible))
            assert set(answer.item_ids) <= eligible
            assert all(map(math.isfinite, answer.scores))
            assert answer.scores == sorted(answer.scores, reverse=True)
            if answer.item_ids and strategy in ("raise", "none", "empty", "ragged"):
                assert any(cause.startswith(strategy) for cause in answer.degraded)
            assert "secret" not in str(answer.degraded)
            eligible -= set(answer.item_ids)
            token = answer.next_page_token
            assert bool(token) == bool(eligible and not removed)


steps = st.lists(
    st.tuples(
        st.integers(0, 8),
        st.sampled_from(
            [("click", None), ("buy", 2), ("dislike", None), ("rating", 4), ("rating", 1)]
        ),
    ),
    max_size=30,
).map(lambda rows: [step(EventSettings(), item, at, *kind) for at, (item, kind) in enumerate(rows)])


def contents(history):
    columns = history.items, history.times, history.weights, history.seen, history.disliked
    return [column.tolist() for column in columns], history.ratings, history.count


@settings(seeded, max_examples=100)
@given(steps=steps, data=st.data())
def test_events_out_of_order_give_the_same_history(steps, data):
    history = History.of()
    for each in data.draw(st.permutations(steps)):
        history = history.add(each)
    assert contents(history) == contents(History.of(steps))
    assert not set(history.disliked) & set(history.items)


def test_seen_covers_more_than_the_window():
    with Sandbox() as sandbox:
        for number in range(WINDOW + 100):
            sandbox.event("reader", str(number))
        sandbox.item("unread")
        assert len(sandbox.user("reader").history.items) == WINDOW
        assert sandbox.recommend("reader").item_ids == ["unread"]


def test_the_latest_opinion_wins():
    with Sandbox() as sandbox:
        for item_id, kind, value in [
            ("regretted", "rating", 5.0),
            ("regretted", "rating", 1.0),
            ("regretted", "click", None),
            ("forgiven", "rating", 1.0),
            ("forgiven", "rating", 5.0),
            ("returned", "purchase", 1.0),
            ("returned", "return", 1.0),
        ]:
            sandbox.event("u", item_id, kind, value)
        history = sandbox.user("u").history
        assert [sandbox.engine.catalogue.ids[item] for item in history.items] == ["forgiven"]
        assert history.count == 6
