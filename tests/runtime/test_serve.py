"""`thawline serve` as real processes."""

import json
import os
import signal
import threading
import time
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

from support.servers import (
    NO_TRAINING,
    eventually,
    http_client,
    ids,
    server_process,
    stock,
    thawline,
)
from support.sites import WITH_TEST_PLUGINS, placement, tally
from thawline.client import Client, Event, Item

QUICK = (
    NO_TRAINING
    + '[strategies.personal]\nsources = ["item_cf", "popular"]\n'
    + placement("tally", "probes:Tally").replace("plain", "popular")
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    env = WITH_TEST_PLUGINS
    with server_process(folder, "--workers", "2", config=QUICK, env=env) as server:
        server.folder = folder
        stock(server.client)
        yield server


def one_client_per_worker(server):
    clients = {}

    def connect():
        client = Client(server.address, timeout=60)
        clients.setdefault(client.status().process_id, client)
        return len(clients) == 2

    eventually(connect)
    return clients


def test_a_write_shows_at_once_in_another_worker(server):
    writer, reader = one_client_per_worker(server).values()
    for number in range(20):
        writer.upsert_items([Item(item_id=f"new{number}")])
        assert f"new{number}" in ids(reader.recommend("roamer", count=100))
        writer.record_events([Event(user_id="roamer", item_id=f"new{number}")])
        assert f"new{number}" not in ids(reader.recommend("roamer", count=100))


def test_every_worker_answers_over_http(server):
    seen = set()

    def ask():
        with http_client(server.console) as http:
            seen.add(http.post("/thawline.v1.AdminService/GetStatus", json={}).json()["processId"])
        return len(seen) == 2

    eventually(ask)


def test_metrics_are_summed_over_workers(server):
    for client in one_client_per_worker(server).values():
        client.similar_items("i1")
    with urlopen(f"{server.console}/metrics") as page:
        assert b'thawline_call_seconds_count{method="SimilarItems"} 2.0' in page.read()


def test_without_keys_metrics_need_a_known_host(server):
    with pytest.raises(HTTPError, match="400"):
        urlopen(Request(f"{server.console}/metrics", headers={"Host": "rebound.test"}))


def test_served_counts_reach_another_worker(server):
    shower, learner = one_client_per_worker(server).values()
    before = tally(learner)["views"]
    for _ in range(200):
        shower.similar_items("i2", count=1)
    # Asking shows one item too, so the learner is asked too seldom to get there by itself.
    eventually(lambda: time.sleep(1) or tally(learner)["views"] >= before + 200)


def test_a_second_server_on_the_port_fails_loudly(server, tmp_path):
    port = server.address.rpartition(":")[2]
    second = thawline(tmp_path, "serve", "--port", port, "--http-port", 0)
    assert second.returncode == 1
    assert f"cannot listen on port {port}" in second.stderr


def test_models_and_configs_are_swapped_under_load(server):
    clients = list(one_client_per_worker(server).values())
    done, answers = threading.Event(), []

    def load():
        while not done.wait(0.01):
            for client in clients:
                try:
                    answers.append(len(client.recommend("u1").items))
                except Exception as error:
                    answers.append(error)

    thread = threading.Thread(target=load)
    thread.start()
    try:
        server.client.train()
        eventually(lambda: all(client.status().model_version for client in clients), 240)
        config = server.folder / "thawline.toml"
        config.write_text(QUICK + "[placements.default]\nfalback = []")
        assert "placements.default.falback" in eventually(lambda: clients[0].status().problems)[0]
        config.write_text(
            QUICK + '[placements.default]\nroutes = [{name = "all", use = "popular"}]'
        )
        eventually(lambda: all(client.recommend("u1").route == "all" for client in clients))
        assert not clients[0].status().problems
    finally:
        done.set()
        thread.join()
    assert set(answers) == {10}


def test_a_dead_worker_is_replaced(server):
    before = set(one_client_per_worker(server))
    os.kill(min(before), signal.SIGKILL)
    assert len(server.client.recommend("u1").items) == 10
    assert len(set(one_client_per_worker(server)) - before) == 1
    lines = [json.loads(line) for line in server.log.read_text().splitlines() if line[:1] == "{"]
    assert any("replacing worker" in line["message"] for line in lines)


def test_a_bad_plugin_option_stops_the_start_with_one_line(tmp_path):
    (tmp_path / "thawline.toml").write_text("[strategies.item_cf]\nneighbors = 3")
    result = thawline(tmp_path, "serve", "--port", 0, "--http-port", 0)
    assert result.returncode == 1
    assert result.stderr.splitlines() == ["error: strategies.item_cf.neighbors: unknown key"]
