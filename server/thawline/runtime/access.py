"""Refuses a start that would be unsafe, or whose TLS files cannot work."""

import ipaddress
import logging
import ssl

from thawline.config.server import ServerSettings
from thawline.domain import keys
from thawline.domain.errors import InvalidInput
from thawline.runtime.ports import resolve

log = logging.getLogger(__name__)


def check(settings: ServerSettings) -> None:
    _check_tls(settings)
    if ipaddress.ip_address(resolve(settings.host)[1]).is_loopback:
        return
    if not (keys.configured() or settings.tls_client_ca or settings.open):
        raise InvalidInput(
            f"anyone who can reach {settings.host} could read and erase your data: set "
            "THAWLINE_ADMIN_KEYS (or the READ and WRITE ones) or server.tls_client_ca, "
            "or pass --open if the network is yours alone"
        )
    if keys.configured() and not settings.tls_key:
        log.warning("without server.tls_certificate, API keys cross the network as plain text")


def _check_tls(settings: ServerSettings) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        wanted = "tls_certificate and tls_key must be a PEM certificate and its unencrypted key"
        if settings.tls_certificate:
            context.load_cert_chain(settings.tls_certificate, settings.tls_key, password=bytes)
        wanted = "tls_client_ca must be a PEM certificate"
        if settings.tls_client_ca:
            context.load_verify_locations(settings.tls_client_ca)
    except OSError as error:
        raise InvalidInput(f"server.{wanted}: {error.strerror}") from None
