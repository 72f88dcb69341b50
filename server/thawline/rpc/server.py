"""One worker's gRPC server, with health and reflection."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from thawline.config.server import ServerSettings
from thawline.domain.keys import Keys
from thawline.rpc.admin import Admin
from thawline.rpc.admission import AdmissionControl
from thawline.rpc.handlers import Handlers
from thawline.rpc.private_socket import private_address
from thawline.rpc.recommendations import Recommendations
from thawline.rpc.records import Records
from thawline.service import Service
from thawline.v1 import admin_pb2, catalog_pb2, event_pb2, recommendation_pb2, user_pb2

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

_SERVICERS = {
    recommendation_pb2: Recommendations,
    event_pb2: Records,
    catalog_pb2: Records,
    user_pb2: Records,
    admin_pb2: Admin,
}


@asynccontextmanager
async def listening(service: Service, settings: ServerSettings) -> AsyncIterator[int]:
    """Serves, and gives the port. On the way out, health turns off and calls drain."""
    age = "grpc.max_connection_age_ms", round(settings.max_connection_age * 1000)
    server = grpc.aio.server(options=[*_OPTIONS, age])
    admission = AdmissionControl(settings.max_calls)
    handlers, names = Handlers(Keys(), admission), []
    for module, servicer in _SERVICERS.items():
        (descriptor,) = module.DESCRIPTOR.services_by_name.values()
        methods = handlers.of(descriptor, servicer(service))
        generic = grpc.method_handlers_generic_handler(descriptor.full_name, methods)
        server.add_generic_rpc_handlers([generic])
        names.append(descriptor.full_name)
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection(
        [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
    )
    for name in ("", *names):
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)
    port = _bind(server, settings)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(server.stop, DRAIN_SECONDS)
        address = stack.enter_context(private_address(server))
        await stack.enter_async_context(admission.started(server, address))
        stack.push_async_callback(checks.enter_graceful_shutdown)
        yield port


def _bind(server: grpc.aio.Server, settings: ServerSettings) -> int:
    address = settings.address(settings.port)
    if not (settings.tls_certificate and settings.tls_key):
        return server.add_insecure_port(address)
    authority = settings.tls_client_ca.read_bytes() if settings.tls_client_ca else None
    pair = settings.tls_key.read_bytes(), settings.tls_certificate.read_bytes()
    credentials = grpc.ssl_server_credentials([pair], authority, authority is not None)
    return server.add_secure_port(address, credentials)
