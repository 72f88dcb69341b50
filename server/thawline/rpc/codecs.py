"""A call's request and response as bytes: protobuf's binary form, or its JSON."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from pydantic_core import to_json

from thawline.domain.errors import InvalidInput

_Source = TypeVar("_Source")
_Result = TypeVar("_Result")

_LARGE_BYTES = 32 * 1024
_THREAD = ThreadPoolExecutor(1, "json")  # a second would only compete with the loop for the GIL


class Codec(Protocol):
    async def decode(self, body: bytes) -> Any: ...

    async def encode(self, response: Any) -> bytes: ...


class BinaryCodec:
    def __init__(self, request: Descriptor) -> None:
        self._request = GetMessageClass(request)

    async def decode(self, body: bytes) -> Message:
        try:
            return self._request.FromString(body)
        except DecodeError as error:
            raise InvalidInput(f"not a valid {self._request.__name__}: {error}") from None

    async def encode(self, response: Message) -> bytes:
        return response.SerializeToString()


class JsonCodec:
    """It refuses an unknown field, which is most likely a misspelt one."""

    def __init__(self, request: Descriptor) -> None:
        self._request = GetMessageClass(request)

    async def decode(self, body: bytes) -> Message:
        return await convert(self._parse, body, len(body))

    async def encode(self, response: Message) -> bytes:
        return await convert(_format, response, response.ByteSize())

    def _parse(self, body: bytes) -> Message:
        try:
            if not body.lstrip().startswith(b"{"):  # json_format would take [] for {}
                raise json_format.ParseError("send a JSON object")
            return json_format.Parse(body, self._request())
        except (json_format.ParseError, UnicodeDecodeError) as error:
            raise InvalidInput(f"not a valid {self._request.__name__}: {error}") from None


async def convert(function: Callable[[_Source], _Result], source: _Source, size: int) -> _Result:
    """To or from JSON, on a thread if it is large enough to hold up other calls."""
    if size < _LARGE_BYTES:
        return function(source)
    return await asyncio.wrap_future(_THREAD.submit(function, source))


def _format(message: Message) -> bytes:
    return to_json(json_format.MessageToDict(message))
