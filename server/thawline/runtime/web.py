"""The HTTP port: the console and /metrics, behind the same keys as gRPC."""

import asyncio
import base64
import re
import socket
import ssl
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from ipaddress import ip_address

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware, RequestResponseEndpoint
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from thawline.config.server import ServerSettings
from thawline.console import create_app
from thawline.domain.keys import Keys, Scope
from thawline.service import Service, metrics


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the worker's


@asynccontextmanager
async def serving(
    service: Service, settings: ServerSettings, listener: socket.socket
) -> AsyncIterator[None]:
    app = Starlette(
        routes=[Route("/metrics", _metrics), Mount("/", create_app(service))],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=_Guard(settings))],
    )
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=str(settings.tls_client_ca) if settings.tls_client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )
    server = _Server(config)
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await task


def _metrics(_: Request) -> Response:
    return Response(generate_latest(metrics.registry()), media_type=CONTENT_TYPE_LATEST)


class _Guard:
    def __init__(self, settings: ServerSettings) -> None:
        self._keys = Keys()
        self._names = {name.lower() for name in ("localhost", *settings.http_names)}

    async def __call__(self, request: Request, call_next: RequestResponseEndpoint) -> Response:
        return self._refusal(request) or await call_next(request)

    def _refusal(self, request: Request) -> Response | None:
        is_metrics = request.scope["path"] == "/metrics"
        # Scrapers use service names. A page that rebinds a name has no key, so a key is enough.
        any_host = is_metrics and self._keys.required
        if not (any_host or self._is_known_host(request.headers.get("host", ""))):
            return PlainTextResponse("unknown Host; list it in server.http_names", 400)
        if _is_cross_site(request):
            return PlainTextResponse("cross-site requests are refused", 403)
        held = self._keys.scope(_key(request.headers.get("authorization", "")))
        # Never 403, after which a browser would keep the key and not ask for another.
        if held is Scope.NONE or (held < Scope.ADMIN and not is_metrics):
            challenge = {"WWW-Authenticate": 'Basic realm="Thawline"'}
            wanted = "an API key" if is_metrics else "an admin key"
            return PlainTextResponse(f"give {wanted} as the password", 401, challenge)
        return None

    def _is_known_host(self, header: str) -> bool:
        """A page can rebind a name of its own to this address, but cannot pose as an address."""
        host = re.sub(r":\d+$", "", header).strip("[]").lower()
        try:
            ip_address(host)
        except ValueError:
            return host in self._names
        return True


def _is_cross_site(request: Request) -> bool:
    """Following a link here is fine; nothing else that another site starts is."""
    headers = request.headers
    if request.method == "GET" and headers.get("sec-fetch-dest", "document") == "document":
        return False
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def _key(header: str) -> str:
    scheme, _, value = header.partition(" ")
    if scheme.lower() != "basic":
        return value
    try:
        return base64.b64decode(value).decode().partition(":")[2]
    except ValueError:
        return ""
