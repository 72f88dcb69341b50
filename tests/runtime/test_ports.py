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
    with ports.claim(settings) as (_, _, http_port):
        assert f"{taken} is taken" in caplog.text
        assert f"on port {http_port}" in caplog.text


def test_a_chosen_http_port_does_not(taken):
    claim = ports.claim(ServerSettings(port=0, http_port=taken))
    with pytest.raises(ThawlineError, match=f"port {taken}.*--http-port"), claim:
        pass


def test_a_port_that_was_just_in_use_can_be_claimed():
    with socket.create_server(("127.0.0.1", 0)) as earlier:
        port = earlier.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            earlier.accept()[0].close()
    with ports.claim(ServerSettings(port=0, http_port=port)) as claimed:
        assert claimed[2] == port


@pytest.mark.parametrize("which", [0, 1], ids=["grpc", "http"])
@pytest.mark.parametrize(("platform", "held"), [("linux", True), ("darwin", False)])
def test_ports_are_held_only_where_that_takes_no_connections(monkeypatch, platform, held, which):
    monkeypatch.setattr(ports.sys, "platform", platform)
    with (
        ports.claim(ServerSettings(port=0, http_port=0)) as (host, *claimed),
        pytest.raises(OSError) if held else nullcontext(),
    ):
        socket.create_server((host, claimed[which])).close()
