"""Claims the server's ports before any worker starts."""

import ipaddress
import socket
from typing import Any

from thawline.config.server import ServerSettings
from thawline.domain import keys
from thawline.domain.errors import InvalidInput, ThawlineError


def claim(settings: ServerSettings) -> tuple[socket.socket, socket.socket]:
    """A socket that holds the gRPC port for the workers to share, and the HTTP listener."""
    family, address = _resolve(settings.host)
    guarded = keys.configured() or settings.tls_client_ca or settings.open
    if not (ipaddress.ip_address(address).is_loopback or guarded):
        raise InvalidInput(
            f"anyone who can reach {settings.host} could read and erase your data: set "
            "THAWLINE_ADMIN_KEYS (or the READ and WRITE ones) or server.tls_client_ca, "
            "or pass --open if the network is yours alone"
        )
    # Workers share the port through SO_REUSEPORT, and so would a second server. Its probe,
    # which lacks that option, is what fails.
    with _listen(family, address, settings.port, "--port") as probe:
        port = probe.getsockname()[1]
    holder = socket.socket(family)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    holder.bind((address, port))
    return holder, _listen(family, address, settings.http_port, "--http-port")


def _resolve(host: str) -> tuple[socket.AddressFamily, Any]:
    try:
        family, _, _, _, (address, *_) = min(socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"--host {host}: {error}") from None
    return family, address


def _listen(family: socket.AddressFamily, address: str, port: int, flag: str) -> socket.socket:
    try:
        return socket.create_server((address, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ThawlineError(
            f"cannot listen on port {port}: {cause}; choose another with {flag}"
        ) from None
