"""Keys, certificates and the guards of the HTTP port."""

import base64
import http.client
import shutil
import socket
import ssl
import subprocess

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from support.optional import require
from support.servers import eventually, stock, worker
from support.sites import BY_HAND, Site
from thawline.client import Client
from thawline.config.server import ServerSettings
from thawline.domain.errors import InvalidInput
from thawline.runtime import access, supervisor
from thawline.v1 import admin_pb2, catalog_pb2, event_pb2, recommendation_pb2, user_pb2

KEYS = {"read": "reader-4f2a9c", "write": "writer-77be01", "admin": "admin-c0ffee"}
SECRETS = {
    "THAWLINE_READ_KEYS": f"an-older-key, {KEYS['read']}",
    "THAWLINE_WRITE_KEYS": KEYS["write"],
    "THAWLINE_ADMIN_KEYS": KEYS["admin"],
    "VENDOR_API_KEY": "sk-vendor-123456",
}
READS = {"Recommend", "BatchRecommend", "SimilarItems", "GetItem", "GetUser", "ListEvents"}
WRITES = {
    "RecordEvents",
    "UpsertItems",
    "DeleteItems",
    "UpsertUsers",
    "MergeUsers",
    "DeleteUser",
    "DeleteEvent",
}
METHODS = [
    method
    for module in (admin_pb2, catalog_pb2, event_pb2, recommendation_pb2, user_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
    for method in service.methods
]


@pytest.fixture(scope="module")
def pki(tmp_path_factory):
    """`server` and `member` are signed by `ca`, and `stranger` by itself."""
    require(shutil.which("openssl"), "openssl is not installed")
    folder = tmp_path_factory.mktemp("pki")
    for name in ("ca", "stranger", "server", "member"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -keyout {name}.key -out {name}.pem -addext "
        )
        if name in ("ca", "stranger"):
            command += "keyUsage=keyCertSign,digitalSignature"
        else:
            command += "subjectAltName=IP:127.0.0.1 -CA ca.pem -CAkey ca.key"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


def tls(pki):
    return f'[server]\ntls_certificate = "{pki}/server.pem"\ntls_key = "{pki}/server.key"\n'


def credentials(pki, name=None):
    own = [(pki / f"{name}.{part}").read_bytes() for part in ("key", "pem")] if name else []
    return grpc.ssl_channel_credentials((pki / "ca.pem").read_bytes(), *own)


@pytest.fixture(scope="module")
def site(tmp_path_factory, pki):
    config = BY_HAND + tls(pki) + f'tls_client_ca = "{pki}/ca.pem"\nhttp_names = ["Console.test"]'
    client = {"api_key": KEYS["admin"], "credentials": credentials(pki, "member")}
    with Site(tmp_path_factory.mktemp("site"), None, config, env=SECRETS, **client) as site:
        site.pki = pki
        stock(site.client)
        yield site


def fetch(site, path="/", key=KEYS["admin"], method="GET", name="member", body=None, **headers):
    context = ssl.create_default_context(cafile=site.pki / "ca.pem")
    if name:
        context.load_cert_chain(site.pki / f"{name}.pem", site.pki / f"{name}.key")
    headers = {header.replace("_", "-"): value for header, value in headers.items()}
    address = site.console.removeprefix("https://")
    connection = http.client.HTTPSConnection(address, timeout=60, context=context)
    try:
        connection.request(method, path, body, {"authorization": f"Bearer {key}"} | headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response
    finally:
        connection.close()


def code(call, *arguments, **options):
    try:
        call(*arguments, **options)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_each_call_needs_its_scope(site, method):
    path = f"/{method.containing_service.full_name}/{method.name}"
    call = site.client.channel.unary_unary(path)
    needed = 0 if method.name in READS else 1 if method.name in WRITES else 2
    junk = b"\xff"  # so that a call which is let in does nothing
    assert code(call, junk) == "UNAUTHENTICATED"
    assert code(call, junk, metadata=[("authorization", "Bearer wrong")]) == "UNAUTHENTICATED"
    for held, key in enumerate(KEYS.values()):
        outcome = code(call, junk, metadata=[("authorization", f"Bearer {key}")])
        assert outcome == ("INVALID_ARGUMENT" if held >= needed else "PERMISSION_DENIED")
    request = {"method": "POST", "body": junk, "content_type": "application/json", "host": "recs"}
    statuses = [fetch(site, path, key, **request).status for key in ("wrong", *KEYS.values())]
    assert statuses == [401, *[403] * needed, *[400] * (3 - needed)]


def test_health_needs_no_key(site):
    answer = health_pb2_grpc.HealthStub(site.client.channel).Check(health_pb2.HealthCheckRequest())
    assert answer.status == answer.SERVING
    assert fetch(site, "/health", key="", host="balancer").status == 200


def test_the_console_needs_an_admin_key_and_metrics_any(site):
    assert [fetch(site, key=key).status for key in ("", *KEYS.values())] == [401, 401, 401, 200]
    assert [fetch(site, "/metrics", key).status for key in ("x", KEYS["read"])] == [401, 200]
    typed = base64.b64encode(f"anyone:{KEYS['admin']}".encode()).decode()
    assert fetch(site, authorization=f"Basic {typed}").status == 200
    status = "/thawline.v1.AdminService/GetStatus"  # a browser would send that password by itself
    assert fetch(site, status, method="POST", authorization=f"Basic {typed}").status == 401
    refusal = fetch(site, authorization="Basic é")
    assert (refusal.status, refusal.headers["www-authenticate"][:5]) == (401, "Basic")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *((host, 200) for host in ("localhost:1", "[::1]:1", "console.TEST")),
        *((host, 400) for host in ("rebound.test", "127.0.0.1.rebound.test", "[", "")),
    ],
)
def test_the_host_must_be_ours(site, host, status):
    assert fetch(site, host=host).status == status


def test_a_scraper_with_a_key_may_use_any_name(site):
    statuses = [
        fetch(site, "/metrics", key, host="replica-1:8080").status for key in ("", *KEYS.values())
    ]
    assert statuses == [401, 200, 200, 200]


def test_other_sites_may_only_link_here(site):
    link = {"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"}
    assert fetch(site, **link).status == 200
    assert fetch(site, method="POST", **link).status == 403
    assert fetch(site, sec_fetch_site="same-site", sec_fetch_dest="iframe").status == 403
    assert fetch(site, method="POST", origin="https://other.test").status == 403
    assert fetch(site, method="POST", origin="null").status == 403
    assert fetch(site, method="POST", origin=site.console).status == 405


@pytest.mark.parametrize("name", [None, "stranger"])
def test_both_ports_need_a_certificate_of_the_authority(site, name):
    client = site.connect(credentials=credentials(site.pki, name), timeout=1)
    assert code(client.status) in ("UNAVAILABLE", "DEADLINE_EXCEEDED")
    with pytest.raises((ssl.SSLError, ConnectionError)):
        fetch(site, name=name)


def test_tls_alone_takes_any_client_but_no_plain_one(pki, sqlite_url):
    with worker(sqlite_url, BY_HAND + tls(pki)) as plain:
        with Client(plain.address, credentials=credentials(pki), timeout=60) as client:
            assert code(client.status) == "OK"
        plain.timeout = 1
        assert code(plain.status) in ("UNAVAILABLE", "DEADLINE_EXCEEDED")


def test_a_secret_that_a_plugin_raises_shows_nowhere(site):
    response = site.client.recommend(placement="obedient", context={"leak": "VENDOR_API_KEY"})
    (entry,) = eventually(lambda: site.logged("plugin obedient raised"))
    assert entry["request_id"] == response.request_id
    assert "the key is ***" in entry["error"]
    shown = str(response) + site.server.log.read_text() + fetch(site).text
    shown += fetch(site, "/metrics").text
    assert not [secret for secret in (*KEYS.values(), "sk-vendor") if secret in shown]


@pytest.fixture
def no_sockets(monkeypatch):
    """So that not even a failing test can listen beyond loopback."""
    monkeypatch.setattr(socket, "socket", None)
    for name in SECRETS:
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_listening_beyond_loopback_needs_credentials(no_sockets, monkeypatch, tmp_path, host):
    monkeypatch.setattr(supervisor.signal, "signal", lambda *_: None)
    with pytest.raises(InvalidInput, match=r"THAWLINE_ADMIN_KEYS.*--open"):
        supervisor.serve(tmp_path / "thawline.toml", ServerSettings(host=host), print)


def test_what_counts_as_credentials(no_sockets, monkeypatch, pki, caplog):
    encrypted = {"tls_certificate": pki / "server.pem", "tls_key": pki / "server.key"}
    access.check(ServerSettings(host="0.0.0.0", open=True))
    access.check(ServerSettings(host="0.0.0.0", tls_client_ca=pki / "ca.pem", **encrypted))
    monkeypatch.setenv("THAWLINE_ADMIN_KEYS", " , ")
    with pytest.raises(InvalidInput):
        access.check(ServerSettings(host="0.0.0.0", **encrypted))
    monkeypatch.setenv("THAWLINE_READ_KEYS", "key")
    access.check(ServerSettings(host="0.0.0.0"))
    assert "plain text" in caplog.text


def test_token_secrets_need_keys_and_length(no_sockets, monkeypatch):
    monkeypatch.setenv("THAWLINE_TOKEN_SECRETS", f"{'s' * 32},short")
    with pytest.raises(InvalidInput, match="needs API keys too"):
        access.check(ServerSettings())
    monkeypatch.setenv("THAWLINE_ADMIN_KEYS", "key")
    with pytest.raises(InvalidInput, match="32 characters"):
        access.check(ServerSettings())


def test_tls_files_that_cannot_work_are_named(pki):
    files = {"tls_certificate": pki / "server.pem", "tls_key": pki / "server.key"}
    for key in ("tls_key", "tls_client_ca"):
        with pytest.raises(InvalidInput, match=f"{key} must be"):
            access.check(ServerSettings(**files | {key: pki / "member.key"}))
