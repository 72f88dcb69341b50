import socket
from contextlib import nullcontext

import pytest

from thawline.config.server import ServerSettings
from thawline.domain.errors import ThawlineError
from thawline.runtime import ports


@pytest.fixture
def taken():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener.getsockname()[1]


def test_the_default_http_port_gives_way_and_says_where_to(taken, caplog):
    settings = ServerSettings.model_construct({"port"}, port=0, http_port=taken)
    with ports.claim(settings) as (_, _, http):
        assert f"{taken} is taken" in caplog.text
        assert f"on port {http.getsockname()[1]}" in caplog.text


def test_a_chosen_http_port_does_not(taken):
    claim = ports.claim(ServerSettings(port=0, http_port=taken))
    with pytest.raises(ThawlineError, match=f"port {taken}.*--http-port"), claim:
        pass


@pytest.mark.parametrize(("platform", "held"), [("linux", True), ("darwin", False)])
def test_the_grpc_port_is_held_only_where_that_takes_no_connections(monkeypatch, platform, held):
    monkeypatch.setattr(ports.sys, "platform", platform)
    with (
        ports.claim(ServerSettings(port=0, http_port=0)) as (host, port, _),
        socket.socket() as other,
        pytest.raises(OSError) if held else nullcontext(),
    ):
        other.bind((host, port))
