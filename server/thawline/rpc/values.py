"""Protobuf's well-known types, to and from plain values."""

from typing import Any

from google.protobuf.struct_pb2 import Struct, Value
from google.protobuf.timestamp_pb2 import Timestamp

from thawline.domain.clock import SECOND


def time_of(message: Any, field: str) -> int | None:
    if not message.HasField(field):
        return None
    time: Timestamp = getattr(message, field)
    return time.seconds * SECOND + time.nanos // 1000


def timestamp(micros: int | None) -> Timestamp | None:
    if micros is None:
        return None
    return Timestamp(seconds=micros // SECOND, nanos=micros % SECOND * 1000)


def mapping(struct: Struct) -> dict[str, Any]:
    # json_format would refuse NaN itself, without naming the key as validation does.
    return {key: _plain(value) for key, value in struct.fields.items()}


def _plain(value: Value) -> Any:
    match value.WhichOneof("kind"):
        case None | "null_value":
            return None
        case "list_value":
            return [_plain(entry) for entry in value.list_value.values]
        case kind:
            return getattr(value, kind)
