"""The strategy in a real worker, with its database."""

from support.llm_server import LlmServer, prompt_of
from support.servers import eventually, stock, worker
from thawline.client import Event, User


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
            client.record_events([Event(user_id="new", item_id="i59")])
            eventually(lambda: len(server.bodies) == 2)
            assert "chess" in prompt_of(server.bodies[1])
            assert '- "Item 59"' in prompt_of(server.bodies[1])
            eventually(lambda: "llm" in {item.source for item in client.recommend("new").items})
        with worker(url, config(server, calls=2)) as client:
            response = client.recommend("new")
        assert len(response.items) == 10 and "llm has spent today's budget" in response.degraded
        assert len(server.bodies) == 2
