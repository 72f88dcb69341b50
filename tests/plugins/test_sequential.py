import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from support.habits import follows_the_ring, read_one_topic_each, sandbox_for, walk_a_ring
from thawline.plugin import DAY, MINUTE, vectors
from thawline.testing import StrategyContract
from thawline_plugins.neural import running, serving
from thawline_plugins.sequential import gaps
from thawline_plugins.sequential.export import export
from thawline_plugins.sequential.network import Transformer
from thawline_plugins.sequential.options import SequentialOptions

SMALL = "width = 32\nwindow = 8\ndropout = 0.1\n"
UNHURRIED = 600  # so that the epochs end a fit, however busy the machine is


class TestContract(StrategyContract):
    plugin = "sequential"
    options = {"width": 16, "window": 8, "blocks": 1, "epochs": 1}  # noqa: RUF012


@pytest.mark.slow
class TestMaskedContract(StrategyContract):
    plugin = "sequential"
    options = {"objective": "masked"}  # noqa: RUF012


@pytest.fixture(scope="module")
def ring():
    with sandbox_for("sequential") as sandbox:
        walk_a_ring(sandbox)
        sandbox.fit(UNHURRIED)
        yield sandbox


def test_learns_what_comes_next(ring):
    assert follows_the_ring(ring) > 0.9


def test_scores_are_log_probabilities_that_a_candidate_list_shares(ring):
    whole = ring.recommend("stop-user-0", count=24)
    assert np.exp(whole.scores).sum() == pytest.approx(1, abs=0.01)
    some = ring.recommend("stop-user-0", candidate_ids=whole.item_ids[3:6])
    assert some.scores == pytest.approx(whole.scores[3:6])


def test_a_gap_that_training_never_met_is_read_as_the_nearest_that_it_did(ring):
    ring.now += MINUTE
    ring.event("returning", "stop-4")
    soon = ring.recommend("returning")
    ring.now += 400 * DAY
    assert ring.recommend("returning").scores == soon.scores


def test_masked_training_learns_what_comes_next():
    with sandbox_for("sequential", SMALL + 'objective = "masked"') as sandbox:
        walk_a_ring(sandbox)
        sandbox.fit(UNHURRIED)
        assert follows_the_ring(sandbox) > 0.8


def test_learns_without_bfloat16(monkeypatch):
    monkeypatch.setattr(torch.cpu, "get_capabilities", dict)
    with sandbox_for("sequential", SMALL) as sandbox:
        walk_a_ring(sandbox)
        sandbox.fit(UNHURRIED)
        assert follows_the_ring(sandbox) > 0.9


def test_the_time_since_the_last_event_changes_the_answer():
    with sandbox_for("sequential", SMALL) as sandbox:
        for user in range(200):
            sandbox.event(f"user-{user}", "printer")
            item, gap = ("cable", MINUTE) if user % 2 else ("ink", 30 * DAY)
            sandbox.event(f"user-{user}", item, time=sandbox.now + gap)
        sandbox.fit(UNHURRIED)
        sandbox.event("buyer", "printer")
        assert sandbox.recommend("buyer", count=1).item_ids == ["cable"]
        sandbox.now += 30 * DAY
        assert sandbox.recommend("buyer", count=1).item_ids == ["ink"]


@pytest.mark.parametrize("listed_early", [0, 10])
def test_a_warm_start_learns_new_items_and_keeps_what_it_knew(listed_early):
    with sandbox_for("sequential", SMALL) as sandbox:
        for number in range(listed_early):
            sandbox.item(f"new-{number}")
        walk_a_ring(sandbox, users=150)
        sandbox.fit(UNHURRIED)
        trained = sandbox.parts["subject"].state["trained"]
        walk_a_ring(sandbox, "new", size=10, users=20)
        sandbox.fit(UNHURRIED)
        assert trained < sandbox.parts["subject"].state["trained"] < 1.6 * trained
        assert follows_the_ring(sandbox) > 0.9
        assert follows_the_ring(sandbox, "new", size=10) > 0.8


def test_an_item_added_after_the_fit_is_known_by_its_content():
    with sandbox_for("sequential", SMALL) as sandbox:
        read_one_topic_each(sandbox, ("sport", "food"))
        sandbox.fit(UNHURRIED)
        for topic in ("sport", "food"):
            sandbox.item(f"late-{topic}", title=topic, categories=(topic,))
        for topic, other in (("sport", "food"), ("food", "sport")):
            after = sandbox.recommend(recent_item_ids=[f"late-{topic}"], count=5).item_ids
            assert all(item.startswith(topic) for item in after)
            order = sandbox.recommend(recent_item_ids=[f"{topic}-0"], count=21).item_ids
            assert order.index(f"late-{topic}") < order.index(f"late-{other}")


def test_repeats_count_as_much_as_they_do_in_the_log():
    with sandbox_for("sequential", SMALL, "repeats = true") as sandbox:
        walk_a_ring(sandbox)
        sandbox.fit(UNHURRIED)
        assert sandbox.recommend("stop-user-0", count=1).item_ids == ["stop-6"]
        for turn in range(600):
            sandbox.event(f"regular-{turn % 10}", f"stop-{turn % 10}")
        sandbox.fit(UNHURRIED)
        assert sandbox.recommend("regular-3", count=1).item_ids == ["stop-3"]


def test_one_users_repeats_do_not_decide_how_much_repeats_count():
    with sandbox_for("sequential", SMALL, "repeats = true") as sandbox:
        walk_a_ring(sandbox)
        for _ in range(3_000):
            sandbox.event("regular", "stop-0")
        sandbox.fit(UNHURRIED)
        assert sandbox.recommend("stop-user-0", count=1).item_ids == ["stop-6"]


def test_a_large_catalogue_is_searched_and_scored_alike(monkeypatch):
    monkeypatch.setattr(vectors, "EXACT_ITEMS", 100)
    monkeypatch.setattr(serving, "EXACT_ITEMS", 100)
    with sandbox_for("sequential", SMALL) as sandbox:
        for number in range(1_000):
            sandbox.item(f"unread-{number}")
        walk_a_ring(sandbox)
        sandbox.fit(UNHURRIED)
        assert "index_faiss" in sandbox.parts["subject"].state
        assert follows_the_ring(sandbox) > 0.9
        found = sandbox.recommend("stop-user-0", count=3)
        scored = sandbox.recommend("stop-user-0", candidate_ids=found.item_ids)
        assert scored.scores == pytest.approx(found.scores, abs=0.05)


@pytest.mark.parametrize("objective", ["next", "masked"])
def test_the_served_graph_agrees_with_training_where_histories_are_packed(objective):
    import onnxruntime

    torch.manual_seed(0)
    options = SequentialOptions(width=16, window=8, objective=objective)
    network = Transformer(options).requires_grad_(False)
    for weight in network.parameters():
        weight.normal_(std=0.3)
    session = onnxruntime.InferenceSession(export(network, np.arange(gaps.BUCKETS)))
    for length in (1, 5, 8):
        items, after = torch.randn(length, 17), torch.randint(gaps.BUCKETS, (length,))
        (served,) = session.run(None, {"vectors": items.numpy(), "gaps": after.numpy()})
        if options.masked:
            items = torch.cat((items, network.hidden_item[None]))
            after = torch.cat((torch.tensor([0]), after))
        users = torch.arange(8) >= 8 - len(items)
        items = torch.cat((torch.randn(8, 17), items))[-8:]
        after = torch.cat((torch.ones(8, dtype=torch.int64), after))[-8:]
        trained = network(items[None], after[None], users[None], torch.nn.Identity())
        assert served == pytest.approx(trained[0, -1].numpy(), abs=1e-4)


def test_the_schedule_ends_before_the_deadline_with_the_pace_near_zero(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(running, "time", clock)
    paces = []
    for pace in running.schedule(steps=1e9, deadline=10, catalogue_size=1_000):
        paces.append(pace)
        clock.now += 0.01
    assert 9 < clock.now < 10
    assert max(paces) > 0.9 and paces[-1] < 0.01


def test_heads_must_divide_width():
    with pytest.raises(ValidationError, match="must divide width"):
        SequentialOptions(width=50, heads=4)


def test_serving_imports_no_torch():
    check = (
        "import sys, thawline_plugins.sequential, thawline_plugins.maml;"
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0
