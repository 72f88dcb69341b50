"""What the HTTP shells share: credentials, bodies and errors."""

import asyncio
import base64
import zlib
from typing import NamedTuple

from grpc import StatusCode
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response

from thawline.domain.errors import InvalidInput, TooLarge, Unavailable, quoted

# As the Connect protocol assigns them.
_STATUS = {
    StatusCode.INVALID_ARGUMENT: 400,
    StatusCode.FAILED_PRECONDITION: 400,
    StatusCode.UNAUTHENTICATED: 401,
    StatusCode.PERMISSION_DENIED: 403,
    StatusCode.NOT_FOUND: 404,
    StatusCode.RESOURCE_EXHAUSTED: 429,
    StatusCode.INTERNAL: 500,
    StatusCode.UNAVAILABLE: 503,
}
_UPLOAD_SECONDS = 60
_GZIP = 16 + zlib.MAX_WBITS


class Credentials(NamedTuple):
    username: str
    password: str
    """A bearer token stands here too."""


def credentials(request: Request) -> Credentials:
    scheme, _, value = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return Credentials("", value)
    try:
        username, _, password = base64.b64decode(value).decode().partition(":")
    except ValueError:
        return Credentials("", "")
    return Credentials(username, password)


async def read_body(request: Request, limit: int) -> bytes:
    """Decompressed. Reading stops as soon as either size is over the limit."""
    encoding = request.headers.get("content-encoding", "identity").lower()
    if encoding not in ("identity", "gzip"):
        raise InvalidInput(f"Content-Encoding {quoted(encoding)} is not supported; gzip is")
    _check_size(int(request.headers.get("content-length", 0)), limit)
    received = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                received += chunk
                _check_size(len(received), limit)
    except (TimeoutError, ClientDisconnect):
        raise Unavailable("the body did not arrive") from None
    return _gunzip(received, limit) if encoding == "gzip" else bytes(received)


def error_response(code: StatusCode, message: str, status: int | None = None) -> Response:
    """Connect's form of an error, which Segment's libraries read too."""
    # The message may quote half of a surrogate pair from the request.
    error = {"code": code.name.lower(), "message": message.encode(errors="replace").decode()}
    return JSONResponse(error, status or _STATUS[code])


def _gunzip(compressed: bytearray, limit: int) -> bytes:
    stream = zlib.decompressobj(_GZIP)
    try:
        body = stream.decompress(compressed, limit + 1)
    except zlib.error as error:
        raise InvalidInput(f"the body is not gzip: {error}") from None
    _check_size(len(body), limit)
    if not stream.eof or stream.unused_data:
        raise InvalidInput("the body is not one whole gzip stream")
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"the body is larger than {limit} bytes")
