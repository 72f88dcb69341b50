"""No plugin can break the rules, and no empty or wrong list is silent."""

import asyncio

import pytest

from support.servers import eventually, worker
from thawline.client import Event, Item
from thawline.domain.clock import DAY
from thawline.domain.model import Part
from thawline.pipeline import plugin_runner, registry
from thawline.testing import Sandbox


def config(strategy="InOrder", rerank=(), rule="", placement="", timeout=60):
    return f"""
        [strategies.mine]
        plugin = "support.plugins:{strategy}"
        timeout = {timeout}
        [rerankers.pusher]
        plugin = "support.plugins:PushesBeer"
        [rerankers.cut]
        plugin = "support.plugins:Cut"
        [rerankers.other]
        plugin = "support.plugins:NoAlcohol"
        word = "gin"
        [rerankers.learnt]
        plugin = "support.plugins:LearntRule"
        [rerankers.tiring]
        plugin = "support.plugins:TiringRule"
        {rule}
        [rerankers.rule]
        plugin = "support.plugins:NoAlcohol"
        {rule}
        [placements.default]
        routes = [{{ name = "all", use = "mine" }}]
        rerank = {list(rerank)}
        {placement}
    """


def bar(juices=(), **options):
    sandbox = Sandbox(config(**options))
    for number in range(300):
        sandbox.item(f"i{number}", title=f"{'juice' if number in juices else 'beer'} {number}")
    return sandbox


def test_the_host_goes_deeper_for_what_a_reranker_allows():
    with bar(range(3, 300, 25), rerank=["rule"]) as sandbox:
        answer = sandbox.recommend("child", why_not=["i0"])
    assert answer.item_ids == [f"i{number}" for number in range(3, 250, 25)]
    assert not answer.degraded
    assert answer.trace.why_not == {"i0": "the reranker rule removed it"}


def test_a_list_that_a_rule_leaves_short_says_so_and_ends():
    with bar([7, 280], rerank=["rule"]) as sandbox:
        answer = sandbox.recommend("child")
    assert (answer.item_ids, answer.next_page_token) == (["i7", "i280"], "")
    assert answer.degraded[-1] == "rule left 2 of 10"


def test_a_later_reranker_cannot_bring_back_what_was_removed():
    with bar(range(1, 300), rerank=["rule", "pusher"]) as sandbox:
        assert sandbox.recommend("child").item_ids[:2] == ["i1", "i2"]


@pytest.mark.parametrize("required", [True, False])
def test_a_required_reranker_judges_what_later_ones_add(required):
    rule = f"required = {str(required).lower()}"
    with bar(range(1, 299), strategy="Together", rerank=["rule", "pusher"], rule=rule) as sandbox:
        answer = sandbox.recommend("child")
    assert len(answer.item_ids) == 10
    assert ("i299" in answer.item_ids) is not required


def test_a_required_reranker_is_never_skipped():
    with bar(rerank=["rule", "pusher"], rule="required = true\nfails = true") as sandbox:
        answer = sandbox.recommend("child")
    assert (answer.item_ids, answer.next_page_token) == ([], "")
    assert answer.degraded == ["rule raised RuntimeError", "rule is required, so the list is empty"]


def test_a_required_reranker_that_is_untrained_lets_nothing_pass():
    with bar([3], rerank=["learnt"]) as sandbox:
        assert sandbox.recommend("child").item_ids == []
        sandbox.fit()
        assert sandbox.recommend("child").item_ids == ["i3"]


@pytest.mark.parametrize("rule", ["required = true", ""])
def test_a_failure_on_a_deeper_pass_keeps_what_the_first_approved(rule):
    with bar(range(3, 300, 10), rerank=["tiring"], rule=rule) as sandbox:
        answer = sandbox.recommend("child")
    assert answer.item_ids == ["i3", "i13", "i23", "i33", "i43"]
    assert answer.degraded == ["tiring timed out", "tiring left 5 of 10"]


def test_what_was_only_cut_off_fills_a_gap_that_a_later_rule_leaves():
    with bar(range(1, 300), strategy="Together", rerank=["cut", "rule"]) as sandbox:
        assert sandbox.recommend("child").item_ids == [f"i{number}" for number in range(1, 11)]


def test_a_reranker_that_was_given_too_few_is_not_taken_for_a_rule():
    # `rule` leaves the first pass short. On the next, `cut` drops what `other` then needs.
    with bar([5, *range(60, 299)], rerank=["rule", "cut", "other"]) as sandbox:
        sandbox.item("i60", title="juice with gin")
        answer = sandbox.recommend("child")
    assert answer.item_ids == [f"i{number}" for number in (5, *range(61, 70))]


def test_a_lone_reranker_cannot_pin_what_the_user_is_against():
    with bar(strategy="Together", rerank=["pusher"]) as sandbox:
        for number in (0, *range(292, 300)):
            sandbox.item(f"i{number}", categories=("horror",))
        for number in range(292, 299):
            sandbox.event("u", f"i{number}", "dislike")
        plain, explained = (sandbox.recommend("u", explain=flag) for flag in (False, True))
    assert plain.item_ids == explained.item_ids and "i299" not in plain.item_ids


@pytest.mark.parametrize(
    ("does", "error"),
    [
        ("times = self.catalogue.publish_times; times -= query.now", "ValueError"),
        ("query.history.items[:] = 10**9", "ValueError"),
        ("query.history.weights[:] = 0", "ValueError"),
        ("query.history.seen[:] = 9", "ValueError"),
        ("self.catalogue[5].attributes['price'] = 0", "TypeError"),
        ("query.degrade(['not', 'text'])", None),
        ("query.candidates[:] = 10**9", "ValueError"),
        ("query.top(['7', '8'], [1, 2])", "TypeError"),
        ("query.top([7.5], [1])", "TypeError"),
        ("query.allows(['7'])", "TypeError"),
        ("ranking.items = ['7', '8']; ranking.scores = [1, 2]", "TypeError"),
        ("ranking.pinned = {'7': 0}", "TypeError"),
        ("ranking.items[:3] = 10**9, 0, 1", None),
        ("ranking.scores[:] = float('nan')", None),
    ],
)
def test_meddling_changes_nothing_for_the_host(does, error):
    with bar(strategy="Meddling", rerank=["diversity"]) as sandbox:
        sandbox.item("i1", publish_time=sandbox.now + DAY)
        sandbox.item("i5", attributes={"price": 5.0})
        sandbox.event("u", "i0")
        candidates = [f"i{number}" for number in range(30)]
        answer = sandbox.recommend("u", context={"does": does}, candidate_ids=candidates)
        assert len(answer.item_ids) == 10 and {"i0", "i1"}.isdisjoint(answer.item_ids)
        assert error is None or answer.degraded[0] == f"mine raised {error}"
        after = sandbox.recommend("u", context={"does": ""}, count=18)
        assert set(after.item_ids) == {f"i{number}" for number in range(2, 20)}


def test_a_slow_learner_misses_nothing_and_its_snapshot_is_true():
    with bar(strategy="SlowLearner", timeout=0.001) as sandbox:
        for number in range(3_000):
            sandbox.event(f"u{number}", "i1")
        runner = sandbox.engine.plugins["mine"]

        async def snapshot():
            taking = asyncio.create_task(runner.snapshot())
            await asyncio.sleep(0.02)  # well past the timeout of a request
            sandbox.event("late", "i1")
            runner.plugin.gate.set()
            return await taking

        part = asyncio.run(snapshot())
    assert (part.state["learnt"], part.position) == (3_000, sandbox.events[-2].position)


def test_the_log_waits_for_a_slow_learner_while_lists_stay_right(sqlite_url, monkeypatch):
    monkeypatch.setattr(plugin_runner, "_BACKLOG", 100)
    text = config(strategy="SlowLearner", timeout=0.01)
    with worker(sqlite_url, text) as client:
        client.upsert_items(Item(item_id=f"i{number}") for number in range(30))
        for turn in range(10):
            client.record_events(Event(user_id=f"u{n}", item_id=f"i{turn}") for n in range(200))
        eventually(lambda: client.status().lag >= 1_000)
        assert "i9" not in {item.item_id for item in client.recommend("u1", count=30).items}
        plugin = client.service.engine.plugins["mine"].plugin
        plugin.gate.set()
        eventually(lambda: plugin.learnt == 2_000)


def test_a_model_that_does_not_load_is_a_problem():
    with Sandbox(config(strategy="Unloadable")) as sandbox:
        sandbox.parts["mine"] = Part(
            {"a": 1}, 0, registry.digest(sandbox.config.strategies["mine"])
        )
        sandbox.restart()
        assert sandbox.engine.problems == [
            "mine raised KeyError while loading its model, and serves untrained"
        ]


def test_a_misspelt_standing_filter_is_named(sqlite_url):
    with worker(sqlite_url, config(placement='filter = "in_stok = true"')) as client:
        client.upsert_items([Item(item_id="a", attributes={"in_stock": True})])
        hint = "filter has the unknown field 'in_stok'; did you mean 'in_stock'?"
        assert client.recommend("u").degraded == f"the placement's {hint}; no item is eligible"
        assert client.status().problems == [f"placements.default: the {hint}"]
        client.upsert_items([Item(item_id="b", attributes={"in_stok": True})])
        assert not client.recommend("u", count=1).degraded and not client.status().problems


def test_why_not_gives_one_exact_cause():
    with bar(placement="filter = \"NOT item_id = 'i20'\"") as sandbox:
        earlier = sandbox.recommend("u", count=1)
        sandbox.item("i11", hidden=True)
        sandbox.item("i12", deleted=True)
        sandbox.item("i13", expire_time=sandbox.now)
        sandbox.item("i14", publish_time=sandbox.now + DAY)
        sandbox.event("u", "i15")
        sandbox.event("u", "i16", "dislike")
        causes = {
            "i0": "an earlier page showed it",
            "i11": "it is hidden",
            "i12": "it was deleted",
            "i13": "it has expired",
            "i14": "it is not published yet",
            "i15": "the user has seen it",
            "i16": "the user is against it",
            "i17": "the request excludes it",
            "i20": "it does not match the placement's filter",
            "i21": "it does not match the request's filter",
            "nope": "it is not in the catalogue",
        }
        answer = sandbox.recommend(
            "u",
            why_not=list(causes),
            exclude_item_ids=["i17"],
            filter="NOT item_id = 'i21'",
            page_token=earlier.next_page_token,
        )
    assert answer.trace.why_not == causes


def test_one_id_repeated_in_a_session_counts_once():
    with Sandbox() as sandbox:
        for name in "abc":
            sandbox.item(name)
        answer = sandbox.recommend(recent_item_ids=["a", "b"] * 10)
    assert (answer.route, answer.interactions) == ("cold", 2)
