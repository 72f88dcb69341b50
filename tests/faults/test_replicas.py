"""Two servers on one database."""

import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import grpc
import pytest

from support.databases import free_port
from support.optional import require
from support.servers import eventually, http_client, stock, thawline
from support.sites import (
    BY_HAND,
    LIGHT,
    TESTS,
    Site,
    attempt,
    check_ids,
    meanwhile,
    placement,
    tally,
)
from thawline.client import Client, Event, Item, RecommendRequest


@contextmanager
def replicas(folder, url, config, **options):
    """They start side by side, so both find the database without tables."""
    config += f'[storage]\nmodels = "{folder}/models"\n'
    sites = [Site(folder / name, url, config, **options) for name in ("one", "two")]
    with ExitStack() as stack:
        with ThreadPoolExecutor() as threads:
            started = threads.map(stack.enter_context, sites)
        yield list(started)


@pytest.mark.parametrize(
    ("database_url", "workers", "rows"),
    [
        ("postgresql", 1, 2_000),
        pytest.param("sqlite", 2, 80_000, marks=pytest.mark.slow),
        pytest.param("postgresql", 2, 80_000, marks=pytest.mark.slow),
    ],
    indirect=["database_url"],
)
def test_eight_writers_and_an_import_lose_nothing(tmp_path, database_url, workers, rows):
    lines = (f"u{n % 40},i{n % 997},{1_600_000_000 + n}\n" for n in range(rows))
    (tmp_path / "events.csv").write_text("user_id,item_id,timestamp\n" + "".join(lines))
    sent = []

    def write(writer, client, turn):
        users = [f"u{(writer + turn + n) % 40}" for n in range(5)]
        events = [Event(user_id=user_id, item_id=f"i{turn % 50}") for user_id in users]
        response = client.record_events(events)
        assert response.accepted + response.duplicates == 5
        sent.extend((writer, user_id) for user_id in users)

    with replicas(tmp_path, database_url, BY_HAND, workers=workers) as sites:
        clients = [client for site in sites for client in site.each_worker().values()]
        clients[0].upsert_items(Item(item_id=f"spare {n}") for n in range(10))
        eventually(lambda: all(client.status().item_count for client in clients))
        writers = [partial(write, n, clients[n % len(clients)]) for n in range(8)]
        with meanwhile(*writers, lambda n: check_ids(clients[0].recommend("u1")), pause=0.1):
            env = {"THAWLINE_DATABASE_URL": database_url}
            imported = thawline(tmp_path, "import", "events", "events.csv", env=env)
            assert imported.returncode == 0, imported.stderr
            eventually(lambda: min(Counter(writer for writer, _ in list(sent)).values()) >= 50)
        assert len({writer for writer, _ in sent}) == 8
        for client in clients:
            eventually(lambda client=client: tally(client)["events"] == rows + len(sent), 600)
            for user_id, count in Counter(user_id for _, user_id in sent).items():
                assert client.get_user(user_id).interaction_count == count + rows // 40


@contextmanager
def nginx(folder, sites):
    """The shipped config, on loopback and with its files in `folder`."""
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    require(program, "nginx is not installed")
    address, text = f"127.0.0.1:{free_port()}", (TESTS.parent / "deploy/nginx.conf").read_text()
    web = f"127.0.0.1:{free_port()}"
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    changes = {
        "listen 50051": f"listen {address}",
        "replica-1:50051": sites[0].address,
        "replica-2:50051": sites[1].address,
        "listen 8081": f"listen {web}",
        "replica-1:8080": sites[0].console.removeprefix("http://"),
        "replica-2:8080": sites[1].console.removeprefix("http://"),
        # Under root, nginx's workers become a user who may not write to `folder`.
        "proxy_http_version": "client_body_buffer_size 5m; proxy_http_version",
        "access_log off;": "access_log off;" + "".join(f"{k}_temp_path {k};" for k in kinds),
    }
    for old, new in changes.items():
        assert old in text
        text = text.replace(old, new)
    (folder / "nginx.conf").write_text(text)
    command = [program, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen([*command, "-g", "daemon off; pid nginx.pid;"]) as process:
        try:
            with Client(address, timeout=60) as client, http_client(f"http://{web}") as http:
                client.address, client.http = address, http
                eventually(lambda: attempt(client.status))
                yield client
        finally:
            process.terminate()


@pytest.mark.slow
def test_nginx_carries_900_calls_at_once(tmp_path):
    with (
        Site(tmp_path / "site", None, BY_HAND + placement("together", "probes:Barrier")) as site,
        nginx(tmp_path, [site, site]) as client,
        grpc.insecure_channel(client.address) as channel,  # without the client's retries
    ):
        stock(client)
        send = channel.unary_unary(
            "/thawline.v1.RecommendationService/Recommend", RecommendRequest.SerializeToString
        )
        request = RecommendRequest(placement="together", context={"calls": "900"})
        calls = [send.future(request, timeout=120) for _ in range(900)]
        assert Counter(call.code().name for call in calls) == {"OK": 900}


@pytest.mark.slow
def test_nginx_passes_http_calls_around_a_stopped_replica_and_hides_the_console(tmp_path):
    with (
        replicas(tmp_path, f"sqlite:///{tmp_path}/db", BY_HAND) as sites,
        nginx(tmp_path, sites) as client,
    ):

        def processes():
            path = "/thawline.v1.AdminService/GetStatus"
            return {client.http.post(path, json={}).json()["processId"] for _ in range(10)}

        assert len(processes()) == 2
        assert client.http.post("/v1/batch", content=b"[]".ljust(4_000_000)).status_code == 200
        statuses = [client.http.get(path).status_code for path in ("/health", "/", "/metrics")]
        assert statuses == [200, 404, 404]
        sites[0].server.stop()
        assert len(processes()) == 1


def test_with_no_replica_nginx_gives_a_grpc_status_that_clients_retry(tmp_path):
    with Site(tmp_path / "site", None, BY_HAND) as site, nginx(tmp_path, [site, site]) as client:
        site.kill()
        with pytest.raises(grpc.RpcError, match="no replica answered") as refusal:
            client.status()
        assert refusal.value.code() is grpc.StatusCode.UNAVAILABLE


@pytest.mark.slow
def test_behind_nginx_one_replica_trains_and_either_may_go(tmp_path, postgresql_url):
    go = tmp_path / "go"
    with (
        replicas(tmp_path, postgresql_url, LIGHT, env={"FIT_WAITS_FOR": str(go)}) as sites,
        nginx(tmp_path, sites) as client,
    ):
        assert len({client.status().process_id for _ in range(10)}) == 2
        stock(client)
        client.upsert_items(Item(item_id=f"long {n}", text="x" * 40_000) for n in range(60))
        eventually(go.with_suffix(".pids").exists, 600)
        # While one is held in its fit, both are asked, and the other must stand back.
        idle = eventually(
            lambda: [site for site in sites if not site.client.status().training], 600
        )
        idle[0].client.train()
        eventually(lambda: idle[0].logged("another training is running"), 600)
        go.touch()
        for site in sites:
            eventually(lambda site=site: site.client.status().model_version == "1", 600)
        assert len({line.split()[1] for line in go.with_suffix(".pids").open()}) == 1

        written = []

        def write(turn):
            client.record_events([Event(user_id="steady", item_id="i1")])
            written.append(turn)

        with meanwhile(write, lambda _: check_ids(client.recommend("u1")), pause=0.2):
            sites[0].server.stop()
            sites[0].start()
            sites[1].kill()
            enough = len(written) + 10
            eventually(lambda: len(written) >= enough)
        eventually(lambda: client.get_user("steady").interaction_count == len(written))
