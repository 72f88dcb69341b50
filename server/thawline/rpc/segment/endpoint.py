"""The HTTP side: paths, the write key, the forms of a body, and statuses."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, PermissionDenied, TooLarge
from thawline.domain.keys import Scope
from thawline.domain.validation import check_size
from thawline.rpc.codecs import convert, parse_json
from thawline.rpc.handlers import Handler, Handlers
from thawline.rpc.http import credentials, error_response, read_body
from thawline.rpc.segment.ingestion import Ingestion, Receipt
from thawline.service import Service

_TYPES = ("track", "identify", "alias", "page", "screen", "group")
_BATCHES = ("batch", "b", "import")  # the libraries differ
# Anyone can have us parse this much for a key. Libraries that put it there send 500 KB at most.
_SEARCHED_BYTES = 2**20


class SegmentEndpoint:
    def __init__(
        self, service: Service, handlers: Handlers, check_site: Callable[[Request], bool]
    ) -> None:
        self._handler = Handler(handlers, "Segment", Scope.WRITE, Ingestion(service).ingest)
        self._check_site = check_site
        self.paths = [f"/v1/{name}" for name in (*_TYPES, *_BATCHES)]

    async def __call__(self, request: Request) -> Response:
        handler, name = self._handler, request.scope["path"].split("/")[2]
        try:
            if self._check_site(request):
                raise PermissionDenied("a write key can erase users, so a page may not use one")
            username, password = credentials(request)
            if key := password or username:
                handler.authorize(key)
            body = await read_body(request, limits.BODY_BYTES)
            if not key:
                handler.authorize(_key_in(body))
            answer = await handler.answer(body, _Codec(name), timeout=None, user_id="")
        except Exception as error:
            # Senders retry a 429, which would never help a body that is too large.
            status = 400 if isinstance(error, TooLarge) else None
            return error_response(*handler.failure(error), status)
        return Response(answer, media_type="application/json")


class _Envelope(BaseModel):
    write_key: str = Field(alias="writeKey")


def _key_in(body: bytes) -> str:
    if len(body) > _SEARCHED_BYTES:
        return ""
    try:
        return _Envelope.model_validate_json(body).write_key
    except ValidationError:
        return ""


class _Codec:
    """Reads a batch, a bare array or one message, whose type may come from the path."""

    def __init__(self, path_name: str) -> None:
        self._defaults = {"type": path_name} if path_name in _TYPES else {}

    async def decode(self, body: bytes) -> list[Any]:
        return await convert(self._parse, body, len(body))

    async def encode(self, response: Receipt) -> bytes:
        return to_json(response)

    def _parse(self, body: bytes) -> list[Any]:
        parsed = parse_json(body)
        if isinstance(parsed, dict):
            parsed = parsed.get("batch", [parsed])
        if not isinstance(parsed, list):
            raise InvalidInput('send a message, an array of them, or {"batch": [...]}')
        check_size("batch", parsed, limits.BATCH_SIZE)
        return [self._defaults | each if isinstance(each, dict) else each for each in parsed]
