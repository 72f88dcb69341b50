"""Claims the server's ports before any worker starts."""

import logging
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from thawline.config.server import ServerSettings
from thawline.domain.errors import InvalidInput, ThawlineError

log = logging.getLogger(__name__)


@contextmanager
def claim(settings: ServerSettings) -> Iterator[tuple[str, int, int]]:
    """Gives the address, and the gRPC and HTTP ports for the workers to share."""
    family, address = resolve(settings.host)
    with (
        _reserve(family, address, settings.port, "--port") as grpc,
        _reserve_for_http(family, address, settings) as http,
    ):
        ports = grpc.getsockname()[1], http.getsockname()[1]
        if sys.platform != "linux":  # on macOS they would get connections meant for the workers
            grpc.close()
            http.close()
        yield address, *ports


def resolve(host: str) -> tuple[socket.AddressFamily, Any]:
    try:
        family, _, _, _, (address, *_) = min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"--host {host}: {error}") from None
    return family, address


def _reserve_for_http(
    family: socket.AddressFamily, address: str, settings: ServerSettings
) -> socket.socket:
    """A port that the user chose is required. The default falls back to a free one."""
    try:
        return _reserve(family, address, settings.http_port, "--http-port")
    except ThawlineError:
        if "http_port" in settings.model_fields_set:
            raise
    holder = _reserve(family, address, 0, "--http-port")
    log.warning(
        "port %s is taken, so HTTP is served on port %s; choose one with --http-port",
        settings.http_port,
        holder.getsockname()[1],
    )
    return holder


def _reserve(family: socket.AddressFamily, address: str, port: int, flag: str) -> socket.socket:
    """A socket that holds the port while no worker listens."""
    # Workers share the port through SO_REUSEPORT, and so would a second server. Its probe,
    # which lacks that option, is what fails.
    try:
        with socket.create_server((address, port), family=family) as probe:
            port = probe.getsockname()[1]
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ThawlineError(
            f"cannot listen on port {port}: {cause}; choose another with {flag}"
        ) from None
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    # SO_REUSEADDR gets past an earlier program's closed connections. Left on, it would let a
    # second server's probe in.
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((address, port))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder
