"""A call's request and response as bytes: protobuf's binary form, or its JSON."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from pydantic_core import to_json

from thawline.domain.errors import InvalidInput

# Protobuf's JSON is converted in Python, so a large message would hold up the event loop. One
# thread takes those, since each further one would only compete with the loop for the GIL.
_LARGE_BYTES = 32 * 1024
_THREAD = ThreadPoolExecutor(1, "json")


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
        if len(body) < _LARGE_BYTES:
            return self._parse(body)
        return await asyncio.wrap_future(_THREAD.submit(self._parse, body))

    async def encode(self, response: Message) -> bytes:
        if response.ByteSize() < _LARGE_BYTES:
            return _format(response)
        return await asyncio.wrap_future(_THREAD.submit(_format, response))

    def _parse(self, body: bytes) -> Message:
        try:
            if not body.lstrip().startswith(b"{"):  # json_format would take [] for {}
                raise json_format.ParseError("send a JSON object")
            return json_format.Parse(body, self._request())
        except (json_format.ParseError, UnicodeDecodeError) as error:
            raise InvalidInput(f"not a valid {self._request.__name__}: {error}") from None


def _format(message: Message) -> bytes:
    return to_json(json_format.MessageToDict(message))
