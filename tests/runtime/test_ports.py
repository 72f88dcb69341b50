import socket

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
    holder, http = ports.claim(settings)
    with holder, http:
        assert f"{taken} is taken" in caplog.text
        assert f"on port {http.getsockname()[1]}" in caplog.text


def test_a_chosen_http_port_does_not(taken):
    with pytest.raises(ThawlineError, match=f"port {taken}.*--http-port"):
        ports.claim(ServerSettings(port=0, http_port=taken))
