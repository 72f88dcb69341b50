"""Refuses a start that would be unsafe, or whose TLS files cannot work."""

import ipaddress
import logging
import ssl

from thawline.config.server import ServerSettings
from thawline.domain import keys
from thawline.domain.errors import InvalidInput
from thawline.runtime.ports import resolve

log = logging.getLogger(__name__)

_SHORTEST_SECRET = 32  # RFC 7518's minimum for HS256, since anyone with a token can try guesses


def check(settings: ServerSettings) -> None:
    _check_tls(settings)
    _check_token_secrets()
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


def _check_token_secrets() -> None:
    for secret in keys.token_secrets():
        if not keys.configured():
            raise InvalidInput(
                "THAWLINE_TOKEN_SECRETS needs API keys too, such as THAWLINE_ADMIN_KEYS: "
                "without them, a caller who sends no token may do anything"
            )
        if len(secret) < _SHORTEST_SECRET:
            raise InvalidInput(
                f"each of THAWLINE_TOKEN_SECRETS needs {_SHORTEST_SECRET} characters or more; "
                "make one with `openssl rand -hex 32`"
            )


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
