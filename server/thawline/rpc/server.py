"""One worker's gRPC server, with health and reflection."""

from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from thawline.config.server import ServerSettings
from thawline.rpc.codecs import BinaryCodec
from thawline.rpc.handlers import Handler, Handlers
from thawline.rpc.private_socket import private_address

Context = grpc.aio.ServicerContext[bytes, bytes]

DRAIN_SECONDS = 10.0

# gRPC cancels calls beyond this many in its queue, so admission control gets to refuse them first.
_QUEUE = 10_000
_OPTIONS = [
    ("grpc.so_reuseport", 1),
    ("grpc.server.max_pending_requests", _QUEUE),
    ("grpc.server.max_pending_requests_hard_limit", _QUEUE),
    # Allow clients' keepalive pings. By default gRPC hangs up on more than one in five minutes.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 5_000),
]


@asynccontextmanager
async def listening(handlers: Handlers, settings: ServerSettings) -> AsyncIterator[int]:
    """Serves, and gives the port. On the way out, health turns off and calls drain."""
    age = "grpc.max_connection_age_ms", round(settings.max_connection_age * 1000)
    server = grpc.aio.server(options=[*_OPTIONS, age])
    services: dict[str, dict[str, Any]] = defaultdict(dict)
    for method, handler in handlers.methods.items():
        handle = _shell(handlers, handler, BinaryCodec(method.input_type))
        methods = services[method.containing_service.full_name]
        methods[method.name] = grpc.unary_unary_rpc_method_handler(handle)
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(*each) for each in services.items()]
    )
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*services, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    for name in ("", *services):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    port = _bind(server, settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(server.stop, DRAIN_SECONDS)
        address = stack.enter_context(private_address(server))
        await stack.enter_async_context(handlers.admission.started(server, address))
        stack.push_async_callback(checks.enter_graceful_shutdown)
        yield port


def _shell(
    handlers: Handlers, handler: Handler, codec: BinaryCodec
) -> Callable[[bytes, Context], Awaitable[bytes]]:
    async def handle(body: bytes, context: Context) -> bytes:
        try:
            user_id = ""
            if handlers.keys.required:
                header = dict(context.invocation_metadata() or ()).get("authorization", "")
                user_id = handler.authorize(str(header).rpartition(" ")[2])
            handlers.admission.dequeue()
            return await handler.answer(body, codec, context.time_remaining(), user_id)
        except Exception as error:
            await context.abort(*handler.failure(error))

    return handle


def _bind(server: grpc.aio.Server, settings: ServerSettings) -> int:
    address = settings.address(settings.port)
    if not (settings.tls_certificate and settings.tls_key):
        return server.add_insecure_port(address)
    authority = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([pair], authority, authority is not None)
    return server.add_secure_port(address, credentials)
