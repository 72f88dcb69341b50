"""Protobuf's well-known types, to and from plain values."""

from collections.abc import Iterable, Mapping
from typing import Any

from google.protobuf.struct_pb2 import Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp
from pydantic_core import from_json, to_json

from thawline.domain import limits
from thawline.domain.clock import SECOND
from thawline.domain.errors import InvalidInput, quoted
from thawline.domain.time_slice import TimeSlice

_ZERO_SECONDS = (0, -62_135_596_800)  # protobuf's zero, and that of Go and .NET


def time_of(message: Any, field: str) -> int | None:
    if not message.HasField(field):
        return None
    time: Timestamp = getattr(message, field)
    if time.seconds in _ZERO_SECONDS and not time.nanos:
        raise InvalidInput(
            f"{field} is a zero timestamp: leave it out, or give its `seconds` "
            "(Node's proto-loader sends a Date as zero)"
        )
    return time.seconds * SECOND + time.nanos // 1000


def timestamp(micros: int | None) -> Timestamp | None:
    if micros is None:
        return None
    return Timestamp(seconds=micros // SECOND, nanos=micros % SECOND * 1000)


def finite(report: object) -> Any:
    """With null for NaN and the infinities, which a Struct cannot carry into JSON."""
    return from_json(to_json(report, inf_nan_mode="null"))


async def fill(structs: Iterable[tuple[Struct, Mapping[str, Any]]]) -> None:
    """Put items' fields in a response."""
    size, time_slice = 0, TimeSlice()
    for struct, fields in structs:
        struct.update(fields)
        if (size := size + struct.ByteSize()) > limits.FIELD_BYTES:
            raise InvalidInput(f"fields come to more than {limits.FIELD_BYTES} bytes in all")
        if time_slice.is_over:
            await time_slice.pause()


def mapping(struct: Struct) -> dict[str, Any]:
    # json_format would refuse NaN itself, without naming the key as validation does.
    return {key: _plain(key, value) for key, value in struct.fields.items()}


def _plain(key: str, value: Value) -> Any:
    match value.WhichOneof("kind"):
        case None:  # taken for null, it would erase the stored value
            raise InvalidInput(f"{quoted(key)} has an empty Value: set one such as its numberValue")
        case "null_value":
            return None
        case "list_value":
            return [_plain(key, entry) for entry in value.list_value.values]
        case kind:
            return getattr(value, kind)
