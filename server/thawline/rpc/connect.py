"""Every call over HTTP, in the unary form of the Connect protocol.

The `connectrpc` package would bring a second protobuf runtime and an HTTP client, and it parses
every body on the event loop, before our handlers could admit the call.
"""

import re
from collections.abc import Callable

from google.protobuf.descriptor import MethodDescriptor
from grpc import StatusCode
from starlette.requests import Request
from starlette.responses import Response

from thawline.domain.errors import InvalidInput
from thawline.domain.limits import BODY_BYTES, TOKEN_BODY_BYTES
from thawline.rpc.codecs import BinaryCodec, Codec, JsonCodec
from thawline.rpc.handlers import Handler
from thawline.rpc.http import error_response, read_body


class ConnectEndpoint:
    def __init__(
        self, method: MethodDescriptor, handler: Handler, check_site: Callable[[Request], bool]
    ) -> None:
        """`check_site` refuses other sites, and says whether a listed site's page is calling."""
        self.path = f"/{method.containing_service.full_name}/{method.name}"
        self._handler, self._check_site = handler, check_site
        # A page can post a form or plain text to any site, but these only if CORS allows it.
        self._codecs: dict[str, Codec] = {
            "application/json": JsonCodec(method.input_type),
            "application/proto": BinaryCodec(method.input_type),
        }

    async def __call__(self, request: Request) -> Response:
        headers = request.headers
        media_type = headers.get("content-type", "").partition(";")[0].strip().lower()
        try:
            # Never Basic, since a browser adds the console's password by itself.
            credential = headers.get("authorization", "").rpartition(" ")[2]
            user_id = self._handler.authorize(credential, tokens_only=self._check_site(request))
            if not (codec := self._codecs.get(media_type)):
                message = f"send Content-Type: {' or '.join(self._codecs)}"
                return error_response(StatusCode.INVALID_ARGUMENT, message, 415)
            body = await read_body(request, TOKEN_BODY_BYTES if user_id else BODY_BYTES)
            answer = await self._handler.answer(body, codec, _timeout(request), user_id)
        except Exception as error:
            return error_response(*self._handler.failure(error))
        return Response(answer, media_type=media_type)


def _timeout(request: Request) -> float | None:
    milliseconds = request.headers.get("connect-timeout-ms")
    if milliseconds is None:
        return None
    if not re.fullmatch("[0-9]{1,10}", milliseconds):
        raise InvalidInput("Connect-Timeout-Ms must be a whole number of up to 10 digits")
    return int(milliseconds) / 1000
