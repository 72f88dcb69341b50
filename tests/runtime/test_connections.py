"""Connections that meet a proxy, die silently, or grow old."""

import select
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import grpc
import pytest

from support.servers import eventually, stock, worker
from support.sites import BY_HAND
from thawline import client as clients
from thawline.client import Client, RecommendRequest


class Relay(threading.Thread):
    """Forwards TCP on loopback. Connections numbered below `dead` stay open and carry nothing."""

    def __init__(self, address):
        super().__init__(daemon=True)
        self.target = "127.0.0.1", int(address.rpartition(":")[2])
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.connections = self.dead = 0
        self.stopped = False

    def run(self):
        peers = {}
        with self.listener, ExitStack() as sockets:
            while not self.stopped:
                live = [end for end, (_, number) in peers.items() if number >= self.dead]
                for end in select.select([self.listener, *live], [], [], 0.02)[0]:
                    if end is self.listener:
                        near = sockets.enter_context(end.accept()[0])
                        far = sockets.enter_context(socket.create_connection(self.target))
                        peers |= {near: (far, self.connections), far: (near, self.connections)}
                        self.connections += 1
                        continue
                    with suppress(OSError):
                        if data := end.recv(65_536):
                            peers[end][0].sendall(data)
                            continue
                        peers[end][0].shutdown(socket.SHUT_WR)
                    del peers[end]


@contextmanager
def relayed(url, config=""):
    with worker(url, BY_HAND + config) as client:
        stock(client)
        (relay := Relay(client.address)).start()
        try:
            yield relay
        finally:
            relay.stopped = True
            relay.join()


def answers(client):
    with suppress(grpc.RpcError):
        return client.status()


def test_only_calls_that_leave_the_machine_go_to_the_proxy(sqlite_url, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy, worker(sqlite_url, BY_HAND) as served:
        for name in "no_proxy", "no_grpc_proxy", "grpc_proxy", "https_proxy":
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for host in "localhost", "127.0.0.1", "dns:///localhost", "ipv4:127.0.0.1":
            with Client(f"{host}:{served.address.rpartition(':')[2]}") as client:
                assert client.status().process_id
        proxy.settimeout(30)
        with Client("localhost.test:1", timeout=0.2) as client:
            answers(client)
            with proxy.accept()[0] as connection:
                assert connection.recv(100).startswith(b"CONNECT localhost.test:1")


def test_the_client_leaves_a_connection_that_died_silently(sqlite_url, monkeypatch):
    sooner = [
        (name, value // 10 if name.endswith(("time_ms", "timeout_ms")) else value)
        for name, value in clients._CHANNEL_OPTIONS
    ]
    monkeypatch.setattr(clients, "_CHANNEL_OPTIONS", sooner)
    with relayed(sqlite_url) as relay, Client(relay.address, timeout=0.5) as client:
        eventually(lambda: answers(client))
        relay.dead = relay.connections
        assert eventually(lambda: answers(client), 30)
        assert relay.connections > relay.dead


@pytest.mark.slow
def test_the_server_allows_the_pings_of_an_idle_client(sqlite_url):
    with relayed(sqlite_url) as relay, Client(relay.address) as client:
        client.status()
        time.sleep(55)  # by default gRPC hangs up at the fourth ping
        client.status()
        assert relay.connections == 1


def test_old_connections_are_renewed_and_no_call_fails(sqlite_url, tmp_path):
    with (
        relayed(sqlite_url, "[server]\nmax_connection_age = 1") as relay,
        grpc.insecure_channel(relay.address) as channel,  # without the client's retries
    ):
        recommend = channel.unary_unary(
            "/thawline.v1.RecommendationService/Recommend", RecommendRequest.SerializeToString
        )
        until = {"until": str(tmp_path / "go")}
        held = recommend.future(RecommendRequest(placement="patient", context=until))
        deadline = time.monotonic() + 60
        while relay.connections < 3:
            calls = [recommend.future(RecommendRequest(placement="obedient")) for _ in range(20)]
            assert {call.code() for call in calls} == {grpc.StatusCode.OK}
            assert time.monotonic() < deadline
        (tmp_path / "go").touch()
        assert held.code() is grpc.StatusCode.OK
