"""Simulated users, through a real gRPC socket."""

import random

from google.protobuf.json_format import MessageToDict

from support.servers import stock, worker
from thawline.client import Event

CONFIG = """
[strategies]
sequential = { plugin = "newest" }
in_order = { plugin = "support.plugins:InOrder" }

[rerankers]
reverse = { plugin = "support.plugins:Reverse" }

[placements.default]
routes = [{ name = "cold", below = 2, use = "in_order" }, { name = "mature", use = "in_order" }]
fallback = []
rerank = []

[experiments.order]
variants = [{ name = "forwards" }, { name = "backwards", rerank = ["reverse"] }]
"""


def visit(client, rng, user_id):
    """These users prefer high item numbers, and know nothing of variants."""
    response = client.recommend(user_id, count=5)
    request_id = rng.choice([response.request_id, ""])
    client.record_events(
        Event(user_id=user_id, item_id=item.item_id, request_id=request_id)
        for item in response.items
        if rng.random() < (0.3 if int(item.item_id[1:]) > 20 else 0.05)
    )
    return response


def test_the_variant_that_users_prefer_wins(sqlite_url):
    rng, users = random.Random(0), [f"visitor {number}" for number in range(240)]
    with worker(sqlite_url, CONFIG) as client:
        stock(client, users=1)
        assert client.experiment_results("order").verdict == "not enough data"
        first = [visit(client, rng, user_id).variant for user_id in users]
        assert [visit(client, rng, user_id).variant for user_id in users] == first
        client.recommend("tester", variant="forwards")
        client.recommend("")
        results = client.experiment_results("order")
    report = MessageToDict(results.report)
    assert (results.verdict, report["winner"]) == ("winner", "backwards"), results.summary
    for variant in report["variants"]:
        assert variant["users"] == first.count(variant["name"]) == variant["lists"] / 2
        assert variant["own_share"] == 1 and variant["latency_p50_ms"] > 0


def test_a_visitor_keeps_the_variant_after_signing_in(sqlite_url):
    with worker(sqlite_url, CONFIG) as client:
        stock(client, users=12)
        for number in range(12):
            variant = client.recommend(f"cookie {number}").variant
            client.merge_users(f"cookie {number}", f"u{number}")
            assert client.recommend(f"u{number}").variant == variant
        report = MessageToDict(client.experiment_results("order").report)
    assert sum(variant["users"] for variant in report["variants"]) == 12
    assert sum(variant["lists"] for variant in report["variants"]) == 24
