"""The HTTP port of one worker: the calls, Segment's API, the console, /metrics and /health."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from grpc import StatusCode
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from thawline.config.server import ServerSettings
from thawline.console import create_app
from thawline.rpc.connect import ConnectEndpoint
from thawline.rpc.handlers import Handlers
from thawline.rpc.http import error_response
from thawline.rpc.segment import SegmentEndpoint
from thawline.rpc.server import DRAIN_SECONDS
from thawline.runtime.guard import Guard
from thawline.runtime.ports import resolve
from thawline.service import Service, metrics

Endpoint = Callable[[Request], Awaitable[Response]]

_HEADER_BYTES = 64 * 1024
# Longer than a balancer's usual 60 s, so that no call is sent as we hang up.
_IDLE_SECONDS = 75
_PREFLIGHT_SECONDS = 7_200  # as long as Chromium keeps one


class HttpServer(uvicorn.Server):
    port: int

    def begin_stop(self) -> None:
        self.should_exit = True

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the worker's


class _Protocol(HttpToolsProtocol):
    """httptools is the fast parser, but it would gather headers without a limit."""

    _header_bytes = 0

    def data_received(self, data: bytes | memoryview) -> None:
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response("The headers are too large.")

    def on_headers_complete(self) -> None:
        self._header_bytes = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)


@asynccontextmanager
async def serving(
    service: Service, handlers: Handlers, settings: ServerSettings
) -> AsyncIterator[HttpServer]:
    config = uvicorn.Config(
        _app(service, handlers, settings),
        http=_Protocol,
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_IDLE_SECONDS,
        limit_connection_max_age=round(settings.max_connection_age),
        timeout_graceful_shutdown=round(DRAIN_SECONDS),
        ssl_certfile=settings.tls_certificate,
        ssl_keyfile=settings.tls_key,
        ssl_ca_certs=str(settings.tls_client_ca) if settings.tls_client_ca else None,
        ssl_cert_reqs=ssl.CERT_REQUIRED if settings.tls_client_ca else ssl.CERT_NONE,
    )
    family, address = resolve(settings.host)
    listener = socket.create_server((address, settings.http_port), family=family, reuse_port=True)
    server = HttpServer(config)
    server.port = listener.getsockname()[1]
    task = asyncio.create_task(server.serve([listener]))
    try:
        yield server
    finally:
        server.begin_stop()
        await task


def _app(service: Service, handlers: Handlers, settings: ServerSettings) -> ASGIApp:
    guard = Guard(settings)
    calls = [ConnectEndpoint(*each, guard.check_call) for each in handlers.methods.items()]
    api = _api({endpoint.path: endpoint for endpoint in calls})
    segment = SegmentEndpoint(service, handlers, guard.check_call)
    tracking = _api(dict.fromkeys(segment.paths, segment))
    if origins := settings.cors_origins:
        api = CORSMiddleware(
            api, origins, ["POST"], allow_headers=["*"], max_age=_PREFLIGHT_SECONDS
        )
    console = Starlette(
        routes=[Route("/metrics", _metrics), Mount("/", create_app(service))],
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=guard.console)],
    )

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith("/thawline."):
            await api(scope, receive, send)
        elif scope["path"].startswith("/v1/"):
            await tracking(scope, receive, send)
        elif scope["path"] == "/health":
            await PlainTextResponse("SERVING")(scope, receive, send)
        else:
            await console(scope, receive, send)

    return app


def _api(endpoints: dict[str, Endpoint]) -> ASGIApp:
    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if not (endpoint := endpoints.get(scope["path"].removesuffix("/"))):
            response = error_response(StatusCode.UNIMPLEMENTED, "there is no such call", 404)
        elif scope["method"] != "POST":
            response = error_response(StatusCode.UNIMPLEMENTED, "calls use POST", 405)
            response.headers["Allow"] = "POST"
        else:
            response = await endpoint(Request(scope, receive))
        await response(scope, receive, send)

    return app


def _metrics(_: Request) -> Response:
    return Response(generate_latest(metrics.registry()), media_type=CONTENT_TYPE_LATEST)
