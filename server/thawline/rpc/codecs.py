"""A call's request and response as bytes: protobuf's binary form, or its JSON."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from google.protobuf import json_format
from google.protobuf.descriptor import Descriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from pydantic_core import to_json

from thawline.domain import limits
from thawline.domain.errors import InvalidInput, TooLarge, quoted

_Source = TypeVar("_Source")
_Result = TypeVar("_Result")
_Pairs = list[tuple[str, Any]]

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
        fields = parse_json(body, _with_distinct_keys)
        try:
            if not isinstance(fields, dict):  # json_format would take [] for {}
                raise json_format.ParseError("send a JSON object")
            return json_format.ParseDict(fields, self._request())
        except Exception as error:  # it lets several kinds through for bad values
            raise InvalidInput(f"not a valid {self._request.__name__}: {error}") from None


def parse_json(body: bytes, to_object: Callable[[_Pairs], Any] = lambda pairs: dict(pairs)) -> Any:
    """Unlike stricter parsers, it lets a title with half an emoji through.

    Only Python code lets go of the GIL, hence the hooks. Arrays have none, so they are limited.
    """
    if body.count(b"[") > limits.JSON_ARRAYS:
        raise TooLarge(f"the body has more than {limits.JSON_ARRAYS} opening square brackets")
    try:
        return json.loads(
            body,
            object_pairs_hook=to_object,
            parse_int=lambda text: int(text),
            parse_float=lambda text: float(text),
        )
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"the body is not JSON: {error}") from None


def _with_distinct_keys(pairs: _Pairs) -> dict[str, Any]:
    if len(fields := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InvalidInput(f"the body has the duplicate key {quoted(key)}")
    return fields


async def convert(function: Callable[[_Source], _Result], source: _Source, size: int) -> _Result:
    """To or from JSON, on a thread if it is large enough to hold up other calls."""
    if size < _LARGE_BYTES:
        return function(source)
    return await asyncio.wrap_future(_THREAD.submit(function, source))


def _format(message: Message) -> bytes:
    return to_json(json_format.MessageToDict(message))
