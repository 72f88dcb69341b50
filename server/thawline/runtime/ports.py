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
def claim(settings: ServerSettings) -> Iterator[tuple[str, int, socket.socket]]:
    """Gives the address and the gRPC port for the workers to share, and the HTTP listener."""
    family, address = resolve(settings.host)
    # Workers share the port through SO_REUSEPORT, and so would a second server. Its probe,
    # which lacks that option, is what fails.
    with _listen(family, address, settings.port, "--port") as probe:
        port = probe.getsockname()[1]
    with socket.socket(family) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        holder.bind((address, port))  # reserves the port while no worker listens
        with _listen_for_http(family, address, settings) as http:
            if sys.platform != "linux":
                holder.close()  # on macOS it would get IPv4 connections meant for gRPC's socket
            yield address, port, http


def resolve(host: str) -> tuple[socket.AddressFamily, Any]:
    try:
        family, _, _, _, (address, *_) = min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"--host {host}: {error}") from None
    return family, address


def _listen_for_http(
    family: socket.AddressFamily, address: str, settings: ServerSettings
) -> socket.socket:
    """A port that the user chose is required. The default falls back to a free one."""
    try:
        return _listen(family, address, settings.http_port, "--http-port")
    except ThawlineError:
        if "http_port" in settings.model_fields_set:
            raise
    listener = _listen(family, address, 0, "--http-port")
    log.warning(
        "port %s is taken, so the console and /metrics are on port %s; choose one with --http-port",
        settings.http_port,
        listener.getsockname()[1],
    )
    return listener


def _listen(family: socket.AddressFamily, address: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ThawlineError(
            f"cannot listen on port {port}: {cause}; choose another with {flag}"
        ) from None
