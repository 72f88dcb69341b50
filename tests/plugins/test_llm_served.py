"""The strategy in a real worker, with its database."""

import re
from pathlib import Path

import pytest

from support.llm_server import LlmServer, candidates, completion, preferring, prompt_of
from support.servers import eventually, server_process, stock, thawline, worker
from thawline import config as configs
from thawline.client import Event, User
from thawline.store import Store

MANUAL = (Path(__file__).parents[2] / "docs/strategies/llm.md").read_text()


def documented(server, word):
    """The manual's `[llm]` table for this server, and its block with this word."""
    table, *others = re.findall(r"```toml\n(.*?)```", MANUAL, re.DOTALL)
    table = table.replace("http://localhost:11434/v1", server.url) + "notes = false\n"
    server.script = lambda body: (
        preferring()(body) if candidates(body) else completion('{"seek": [], "avoid": []}')
    )
    return table + next(block for block in others if word in block)


def rankings(server):
    return [body for body in server.bodies if candidates(body)]


def config(server, calls=100):
    return f"""
        [strategies.llm]
        plugin = "llm"
        sources = ["popular"]
        model = "scripted"
        base_url = "{server.url}"
        daily_calls = {calls}
        wait = 30
        [placements.default]
        routes = [{{ name = "cold", below = 10, use = "llm" }}, {{ name = "all", use = "popular" }}]
    """


def test_writes_start_the_call_and_the_budget_survives_a_restart(tmp_path):
    url = f"sqlite:///{tmp_path}/log.db"
    with LlmServer() as server:
        with worker(url, config(server, calls=2)) as client:
            stock(client)
            client.upsert_users([User(user_id="new", interests=["chess"])])
            eventually(lambda: len(server.bodies) == 1)
            client.record_events([Event(user_id="new", item_id="i59", type="purchase")])
            eventually(lambda: len(server.bodies) == 2)
            assert "chess" in prompt_of(server.bodies[1])
            assert '- "Item 59"' in prompt_of(server.bodies[1])
            eventually(lambda: "llm" in {item.source for item in client.recommend("new").items})
        with worker(url, config(server, calls=2)) as client:
            response = client.recommend("new")
        assert len(response.items) == 10 and "llm has spent today's budget" in response.degraded
        assert len(server.bodies) == 2


def test_interests_in_requests_do_not_double_the_calls(tmp_path):
    with LlmServer() as server, worker(f"sqlite:///{tmp_path}/log.db", config(server)) as client:
        stock(client)
        stated = {"interests": ["chess"], "context": {"device": "phone"}}
        client.recommend("new", **stated)
        client.record_events([Event(user_id="new", item_id="i59", type="purchase")])
        eventually(lambda: len(server.bodies) == 2)
        client.recommend("new", **stated)
        eventually(lambda: not client.service.engine.plugins["llm"].plugin.host.tasks)
    assert ["chess" in prompt_of(body) for body in server.bodies] == [True, True]


def test_the_onboarding_recipe_ranks_the_first_list_on_day_zero(tmp_path):
    program = re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1]
    with LlmServer() as server:
        toml = documented(server, "wait_placements").replace("wait = 5", "wait = 25")
        with worker(f"sqlite:///{tmp_path}/log.db", toml) as client:
            stock(client, users=0)
            exec(program, names := {"client": client, "User": User})
            again = client.recommend("new", placement="welcome", context={"device": "phone"})
    for response in (names["first"], again):
        assert "Picked for your interests" in [item.reason for item in response.items]
        assert not response.degraded
    assert len(rankings(server)) == 1 and "families" in prompt_of(rankings(server)[0])


def test_votes_are_shared_and_are_no_spending(tmp_path):
    settings = configs.parse("").storage.at(f"sqlite:///{tmp_path}/log.db")
    with Store.open(settings) as store, Store.open(settings) as other:
        assert [store.accumulate("llm.wins", 2), other.accumulate("llm.wins", 1)] == [2, 3]
        assert store.accumulate("llm.wins", 0) == 3 and not store.spent_since("2000-01-01")


@pytest.mark.slow
def test_the_documented_experiment_is_trustworthy_when_users_visit_once(tmp_path):
    with LlmServer() as model:
        toml = documented(model, "experiments.") + "[training]\nauto = false\n"
        with server_process(tmp_path, "--workers", "1", config=toml) as server:
            client = server.client
            stock(client)
            assert thawline(tmp_path, "train").returncode == 0
            eventually(lambda: client.recommend("first").variant)
            for number in range(150):
                client.recommend(f"once-{number}", interests=[f"topic {number}"])

            def results():
                found = client.experiment_results("llm_cold_start")
                return sum(each["lists"] for each in found.report["variants"]) > 150 and found

            found = eventually(results)
    assert min(each["users"] for each in found.report["variants"]) >= 50 and rankings(model)
    assert found.verdict == "not enough data", found.summary
