"""Simulated users, through a real gRPC socket."""

import asyncio
import csv
import json
import random
import re

import duckdb
import httpx
import pytest
from google.protobuf.json_format import MessageToDict

from support.servers import NO_TRAINING, eventually, server_process, stock, worker
from support.sites import WITH_TEST_PLUGINS
from thawline import files
from thawline.cli.experiments import export
from thawline.client import Event
from thawline.console import create_app
from thawline.console import experiments as pages
from thawline.v1.recommendation_pb2 import RecommendRequest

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


def visit(client, rng, user_id, **fields):
    """These users prefer high item numbers, and know nothing of variants."""
    response = client.recommend(user_id, count=5, **fields)
    request_id = rng.choice([response.request_id, ""])
    client.record_events(
        Event(user_id=user_id, item_id=item.item_id, request_id=request_id)
        for item in response.items
        if rng.random() < (0.3 if int(item.item_id[1:]) > 20 else 0.05)
    )
    return response


def console(client, path):
    """On the worker's own event loop, as in a server."""
    transport = httpx.ASGITransport(create_app(client.service))
    get = httpx.AsyncClient(transport=transport, base_url="http://console").get(path)
    return asyncio.run_coroutine_threadsafe(get, client.loop).result().raise_for_status().text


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


HOLDOUT = """
[experiments.kept]
kind = "holdout"
variants = [{ name = "held_out", weight = 20 }, { name = "rest", weight = 80 }]
"""


def test_interleaving_beside_a_holdout_is_judged_and_exported(database_url, tmp_path):
    rng, users = random.Random(0), [f"=visitor {number}" for number in range(160)]
    with worker(database_url, f'{CONFIG}kind = "interleaving"{HOLDOUT}') as client:
        stock(client, users=1)
        lists = {user_id: visit(client, rng, user_id) for user_id in users}
        client.recommend("a preview", dry_run=True)
        order, kept = (
            MessageToDict(client.experiment_results(name).report) for name in ("order", "kept")
        )
        assert "Kept out of other experiments" in console(client, "/experiments/kept")
        assert "Share of clicks" in console(client, "/experiments/order")
        assert "interleaved" in console(client, "/playground?user=u0")
        for file_format in "parquet", "csv":
            files.export_experiments(client.service.store, tmp_path, file_format)
    tested = [user_id for user_id in users if lists[user_id].variant == "interleaved"]
    assert (order["winner"], order["users"]) == ("backwards", len(tested)), order["summary"]
    assert [each["lists"] for each in kept["variants"]] == [160 - len(tested), len(tested)]
    assert kept["variants"][1]["metrics"]["click_through"]["value"] > 0.1

    (path := tmp_path / "thawline.toml").write_text(f'[storage]\nurl = "{database_url}"')
    export(tmp_path / "out", config=path)
    rows = list(map(json.loads, (tmp_path / "out/lists.jsonl").read_text().splitlines()))
    assert {row["user_id"]: row["item_ids"] for row in rows} == {
        user_id: [item.item_id for item in each.items] for user_id, each in lists.items()
    }
    row = next(row for row in rows if row["user_id"] == tested[0])
    assert row["variants"] == {"kept": "rest", "order": "interleaved"}
    assert set(row["teams"]) == {0, 1, None}
    joined = duckdb.sql(
        f"SELECT count(*) FROM '{tmp_path}/assignments.parquet' a "
        f"JOIN '{tmp_path}/lists.parquet' l USING (user_id, time)"
    )
    assert joined.fetchall() == [(160 + len(tested),)]
    with (tmp_path / "assignments.csv").open(encoding="utf-8-sig") as file:
        assert all(row["user_id"].startswith("'=") for row in csv.DictReader(file))


def test_the_callers_assignment_counts_and_the_page_needs_no_write_lock(sqlite_url, monkeypatch):
    with worker(sqlite_url, f'{CONFIG}assigned_by = "flag"\nprimary = "conversion"') as client:
        stock(client, users=1)
        for variant, buyers in ("forwards", 5), ("backwards", 35):
            users = [f"{variant} {number}" for number in range(250)]
            requests = [RecommendRequest(user_id=each, context={"flag": variant}) for each in users]
            assert {each.variant for each in client.batch_recommend(requests).responses} == {
                variant
            }
            client.record_events(
                Event(user_id=user_id, item_id="i0", type="purchase") for user_id in users[:buyers]
            )
        assert client.experiment_results("order").summary.startswith("backwards wins")
        client.recommend("latecomer", context={"flag": "forwards"})
        monkeypatch.setattr(pages, "PATIENCE", 0.01)
        store = client.service.store
        with store.database.writing(), store.exposures.database.writing():
            page = console(client, "/experiments/order")
            assert "backwards wins" in console(client, "/experiments")
    assert "The database is busy" in page
    assert re.search(r'<g class="interval good">.*?\+12.0 points \(', page, re.DOTALL)


@pytest.mark.slow
def test_a_running_server_refuses_a_mixed_treatment_and_ships_the_winner(tmp_path):
    rng, users, text = random.Random(0), [f"visitor {n}" for n in range(300)], NO_TRAINING + CONFIG
    with server_process(tmp_path, config=text, env=WITH_TEST_PLUGINS) as server:
        client, path = server.client, tmp_path / "thawline.toml"
        stock(client, users=1)
        for user_id in users:
            visit(client, rng, user_id)
        eventually(lambda: client.experiment_results("order").report["users"] == len(users))
        path.write_text(text.replace("rerank = []", 'rerank = ["reverse"]'))
        assert "ship" in eventually(lambda: client.status().problems)[0]
        path.write_text(text + 'ship = "backwards"')
        eventually(lambda: not client.recommend("u0").variant)
        for user_id in "", *users[:50]:
            assert client.recommend(user_id).items[0].item_id not in ("i0", "i1")
        report = client.experiment_results("order").report
    assert (report["state"], report["winner"]) == ("ended", "backwards")
    assert "backwards was shipped" in report["note"]
