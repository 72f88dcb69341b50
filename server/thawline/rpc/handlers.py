"""The one wrapper around every call: access, admission, parsing, errors and metrics."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from pydantic.alias_generators import to_snake

from thawline.domain import errors
from thawline.domain.batcher import Batcher
from thawline.domain.keys import Keys, Scope
from thawline.rpc.admission import AdmissionControl
from thawline.service import metrics

log = logging.getLogger(__name__)

Context = grpc.aio.ServicerContext[bytes, bytes]

SCOPES = {
    "Recommend": Scope.READ,
    "BatchRecommend": Scope.READ,
    "SimilarItems": Scope.READ,
    "GetItem": Scope.READ,
    "GetUser": Scope.READ,
    "RecordEvents": Scope.WRITE,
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
    errors.Unavailable: grpc.StatusCode.UNAVAILABLE,
    errors.Overloaded: grpc.StatusCode.RESOURCE_EXHAUSTED,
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
    def __init__(self, keys: Keys, admission: AdmissionControl) -> None:
        self._keys = keys
        self._admission = admission
        # Queued calls start together, so that they share a batch or a commit. Going back and
        # forth between gRPC's code and ours would also empty the CPU's caches at every call.
        self._queue = Batcher(_release, capacity=_MAX_TOGETHER, linger=_LINGER_TURNS)

    def of(self, service: ServiceDescriptor, servicer: object) -> dict[str, Any]:
        """Each method goes to the servicer's own of that name, in snake case."""
        return {
            method.name: grpc.unary_unary_rpc_method_handler(
                self._wrap(method, getattr(servicer, to_snake(method.name)))
            )
            for method in service.methods
        }

    def _wrap(
        self, method: MethodDescriptor, call: Callable[[Any, float], Awaitable[Message]]
    ) -> Callable[[bytes, Context], Awaitable[bytes]]:
        parse, scope = (
            GetMessageClass(method.input_type).FromString,
            SCOPES.get(method.name, Scope.ADMIN),
        )
        observe, admission = metrics.CALLS.labels(method.name).observe, self._admission

        async def handle(body: bytes, context: Context) -> bytes:
            started = time.monotonic()
            if self._keys.required and (refusal := self._refusal(context, scope)):
                return await _fail(method, context, *refusal)
            admission.queue_allowance -= 1
            if admission.free <= 0 or admission.queue_allowance < 0:
                return await _fail(method, context, *admission.refusal)
            admission.free -= (weight := 1 + len(body) // _CALL_BYTES)
            admission.had_calls = True
            try:
                left = context.time_remaining()
                deadline = math.inf if left is None else started + left * _DEADLINE_SHARE
                together = await self._queue.submit(None)
                response = (await call(parse(body), deadline)).SerializeToString()
                if together:
                    await asyncio.sleep(0)  # the others answer before any is sent
                return response
            except Exception as error:
                return await _fail(method, context, *_status(method, error))
            finally:
                admission.free += weight
                observe(time.monotonic() - started)

        return handle

    def _refusal(self, context: Context, needed: Scope) -> tuple[grpc.StatusCode, str] | None:
        header = dict(context.invocation_metadata() or ()).get("authorization", "")
        held = self._keys.scope(str(header).rpartition(" ")[2])
        if held is Scope.NONE:
            return grpc.StatusCode.UNAUTHENTICATED, "send a valid key: `authorization: Bearer KEY`"
        if held < needed:
            return grpc.StatusCode.PERMISSION_DENIED, f"this needs a {needed.name.lower()} key"
        return None


async def _release(calls: list[None]) -> list[bool]:
    return [len(calls) > 1] * len(calls)


def _status(method: MethodDescriptor, error: Exception) -> tuple[grpc.StatusCode, str]:
    if isinstance(error, DecodeError):
        return grpc.StatusCode.INVALID_ARGUMENT, f"not a valid {method.input_type.name}: {error}"
    for kind, code in _CODES.items():
        if isinstance(error, kind):
            return code, str(error)
    log.error("%s failed", method.name, exc_info=error)
    return grpc.StatusCode.INTERNAL, "an internal error; the server's log has the cause"


async def _fail(
    method: MethodDescriptor, context: Context, code: grpc.StatusCode, detail: str
) -> bytes:
    metrics.ERRORS.labels(method.name, code.name).inc()
    await context.abort(code, detail[:_DETAIL_LENGTH])
