"""What is left after a server ends."""

from concurrent.futures import ThreadPoolExecutor

from grpc_health.v1 import health_pb2, health_pb2_grpc

from support.servers import eventually, http_client, stock
from support.sites import LIGHT, Site, is_running, tally
from support.stores import click, open_store, record


def test_sigterm_turns_health_off_drains_calls_and_flushes(tmp_path):
    with Site(tmp_path) as site, ThreadPoolExecutor() as threads:
        stock(site.client)
        health = health_pb2_grpc.HealthStub(site.client.channel)
        states = health.Watch(health_pb2.HealthCheckRequest(), timeout=120)
        assert next(states).status == health_pb2.HealthCheckResponse.SERVING
        until = {"until": str(tmp_path / "go")}
        call = threads.submit(site.client.recommend, "ann", placement="patient", context=until)
        request = {"userId": "bob", "placement": "patient", "context": until, "dryRun": True}
        path = "/thawline.v1.RecommendationService/Recommend"
        posted = threads.submit(http_client(site.console).post, path, json=request)
        eventually(lambda: len(list(tmp_path.glob("go.entered-*"))) == 2)
        site.server.process.terminate()
        assert next(states).status == health_pb2.HealthCheckResponse.NOT_SERVING
        states.cancel()
        (tmp_path / "go").touch()
        assert (len(call.result().items), call.result().degraded) == (10, "")
        assert len(posted.result().json()["items"]) == 10
        assert site.server.process.wait() == 0
    with open_store(site.url) as store:
        _, (exposure,) = store.exposures.recent(0, 0, "", 10)
        assert exposure.request_id == call.result().request_id
        assert [len(served.items) for served in store.served()] == [10]
    assert {entry["level"] for entry in site.logged("")} == {"info"}


def test_nothing_outlives_a_killed_supervisor(tmp_path):
    with Site(tmp_path, config=LIGHT, env={"FIT_WAITS_FOR": "never"}) as site:
        stock(site.client)
        pids = tmp_path / "never.pids"
        fit_and_trainer = eventually(lambda: pids.exists() and pids.read_text().split(), 600)
        family = [site.client.status().process_id, *fit_and_trainer]
        assert all(map(is_running, family))
        site.server.process.kill()
        eventually(lambda: not any(map(is_running, family)))


def test_a_restart_takes_up_from_the_last_snapshot(tmp_path):
    with Site(tmp_path) as site, open_store(site.url) as store:
        record(store, *(click(str(n), f"u{n // 50}", f"i{n % 50}") for n in range(51_000)))
        eventually(lambda: list(tmp_path.glob(".thawline/models/snapshots/*/*/*")), 600)
        site.kill()
        record(store, click("while it was down"))
        site.start()
        client = site.connect()
        eventually(lambda: tally(client)["events"] == 51_001)
        assert 0 < tally(client)["replayed"] < 1_100
