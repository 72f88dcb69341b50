"""The one wrapper around every call, over gRPC or HTTP: access, admission, errors and metrics."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import grpc
from pydantic.alias_generators import to_snake

from thawline.config.server import ServerSettings
from thawline.domain import errors
from thawline.domain.batcher import Batcher
from thawline.domain.keys import Keys, Scope
from thawline.rpc.admin import Admin
from thawline.rpc.admission import AdmissionControl
from thawline.rpc.codecs import Codec
from thawline.rpc.recommendations import Recommendations
from thawline.rpc.records import Records
from thawline.rpc.token_calls import TokenCalls
from thawline.rpc.tokens import Tokens
from thawline.service import Service, metrics
from thawline.v1 import admin_pb2, catalog_pb2, event_pb2, recommendation_pb2, user_pb2

log = logging.getLogger(__name__)

Call = Callable[[Any, float], Awaitable[Any]]
"""Takes a request and its deadline."""

_SERVICERS = {
    recommendation_pb2: Recommendations,
    event_pb2: Records,
    catalog_pb2: Records,
    user_pb2: Records,
    admin_pb2: Admin,
}

SCOPES = {
    "Recommend": Scope.READ,
    "BatchRecommend": Scope.READ,
    "SimilarItems": Scope.READ,
    "GetItem": Scope.READ,
    "GetUser": Scope.READ,
    "ListEvents": Scope.READ,
    "RecordEvents": Scope.WRITE,
    "DeleteEvent": Scope.WRITE,
    "UpsertItems": Scope.WRITE,
    "DeleteItems": Scope.WRITE,
    "UpsertUsers": Scope.WRITE,
    "MergeUsers": Scope.WRITE,
    "DeleteUser": Scope.WRITE,
}
"""The key that each call needs. Any other call needs an admin key."""

_CODES = {
    errors.InvalidInput: grpc.StatusCode.INVALID_ARGUMENT,
    errors.NotFound: grpc.StatusCode.NOT_FOUND,
    errors.Unauthenticated: grpc.StatusCode.UNAUTHENTICATED,
    errors.PermissionDenied: grpc.StatusCode.PERMISSION_DENIED,
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.TooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    errors.ThawlineError: grpc.StatusCode.FAILED_PRECONDITION,
}
# Details past 8 KiB can destroy the status, and one character can take 12 bytes on the wire.
_DETAIL_LENGTH = 500
# What is left of a deadline goes to the fallback and the way back.
_DEADLINE_SHARE = 0.7
# A call counts once more for each of these that it carries, which bounds memory too.
_CALL_BYTES = 64 * 1024
_MAX_TOGETHER, _LINGER_TURNS = 50, 32


class Handlers:
    """A worker's handlers, and what they share."""

    def __init__(self, service: Service, settings: ServerSettings) -> None:
        self.keys, self.tokens = Keys(), Tokens(service)
        self.admission = AdmissionControl(settings.max_calls)
        # Queued calls start together, so that they share a batch or a commit. Going back and
        # forth between gRPC's code and ours would also empty the CPU's caches at every call.
        self.queue = Batcher(_release, capacity=_MAX_TOGETHER, linger=_LINGER_TURNS)
        self.methods = {}
        """Each method of the protos goes to its servicer's own of that name, in snake case."""
        token_calls = TokenCalls(service, self.tokens)
        for module, make_servicer in _SERVICERS.items():
            (descriptor,) = module.DESCRIPTOR.services_by_name.values()
            servicer = make_servicer(service)
            for method in descriptor.methods:
                name, scope = to_snake(method.name), SCOPES.get(method.name, Scope.ADMIN)
                calls = getattr(servicer, name), getattr(token_calls, name, None)
                self.methods[method] = Handler(self, method.name, scope, *calls)


class Handler:
    """A shell calls `authorize` and then `answer`, and passes whatever is raised to `failure`."""

    def __init__(
        self,
        shared: Handlers,
        name: str,
        scope: Scope,
        call: Call,
        token_call: Callable[[str, Any, float], Awaitable[Any]] | None = None,
    ) -> None:
        self._shared, self._name, self._scope = shared, name, scope
        self._call, self._token_call = call, token_call
        self._observe = metrics.CALLS.labels(name).observe

    def authorize(self, credential: str, tokens_only: bool = False) -> str:
        """The user of a token, or "" for a key."""
        held = Scope.NONE if tokens_only else self._shared.keys.scope(credential)
        if held >= self._scope:
            return ""
        if held is Scope.NONE:
            if not (user_id := self._shared.tokens.user_of(credential)):
                wanted = "token, as a page may not use a key" if tokens_only else "key or token"
                raise errors.Unauthenticated(f"send a valid {wanted}: `authorization: Bearer ...`")
            if self._token_call:
                return user_id
        raise errors.PermissionDenied(f"this needs a {self._scope.name.lower()} key")

    async def answer(self, body: bytes, codec: Codec, timeout: float | None, user_id: str) -> bytes:
        started, admission, call = time.monotonic(), self._shared.admission, self._call
        if user_id:
            assert self._token_call
            self._shared.tokens.admit(user_id, len(body))
            call = partial(self._token_call, user_id)
        admission.admit(weight := 1 + len(body) // _CALL_BYTES)
        try:
            deadline = math.inf if timeout is None else started + timeout * _DEADLINE_SHARE
            together = await self._shared.queue.submit(None)
            response = await codec.encode(await call(await codec.decode(body), deadline))
            if together:
                await asyncio.sleep(0)  # the others answer before any is sent
            return response
        finally:
            admission.release(weight)
            self._observe(time.monotonic() - started)

    def failure(self, error: Exception) -> tuple[grpc.StatusCode, str]:
        """Counts the error, and gives what the caller is told."""
        code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
        detail = str(error)[:_DETAIL_LENGTH]
        if code is None:
            log.error("%s failed", self._name, exc_info=error)
            code = grpc.StatusCode.INTERNAL
            detail = "an internal error; the server's log has the cause"
        metrics.ERRORS.labels(self._name, code.name).inc()
        return code, detail


async def _release(calls: list[None]) -> list[bool]:
    return [len(calls) > 1] * len(calls)
