"""Writes openapi.json from the protos. `make docs` runs it, and a test checks."""

import json
import re
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FieldDescriptorProto

FILE = Path(__file__).with_name("openapi.json")
PROTOS = sorted(FILE.parents[1].glob("protos/thawline/v1/*.proto"))

Schema = dict[str, Any]

_SCALARS = {
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_INT64: {"type": "string", "format": "int64"},  # as protobuf's JSON has it
    FieldDescriptor.TYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number", "format": "double"},
}
_WELL_KNOWN = {
    "google.protobuf.Timestamp": {"type": "string", "format": "date-time"},
    "google.protobuf.Struct": {"type": "object", "additionalProperties": True},
}
_ERROR = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": 'Such as "invalid_argument".'},
        "message": {"type": "string"},
    },
}
_DECLARATION = re.compile(
    r"^((?: *//.*\n)*)(?:(?:message|service) (\w+)|  rpc (\w+)|  [^/\n]* (\w+) = \d+)", re.MULTILINE
)


def document() -> Schema:
    files = [import_module(f"thawline.v1.{proto.stem}_pb2").DESCRIPTOR for proto in PROTOS]
    services = [service for file in files for service in file.services_by_name.values()]
    messages = [message for file in files for message in file.message_types_by_name.values()]
    comments = _comments()
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Thawline",
            "version": "v1",
            "description": "An answer leaves out the fields that are empty, 0 or false.",
        },
        "servers": [{"url": "http://localhost:8080"}],
        "security": [{"bearer": []}, {}],
        "tags": [{"name": service.name, **comments[service.name]} for service in services],
        "paths": {
            f"/{service.full_name}/{method.name}": {"post": _operation(method, comments)}
            for service in services
            for method in service.methods
        },
        "components": {
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
            "schemas": {each.name: _message(each, comments) for each in messages}
            | {"Error": _ERROR},
        },
    }


def _comments() -> dict[str, Schema]:
    """The description of each `Name` and `Name.member`, which the stubs do not keep."""
    found, parent = {}, ""
    for proto in PROTOS:
        for comment, outer, method, field in _DECLARATION.findall(proto.read_text()):
            parent = outer or parent
            text = " ".join(re.sub(r"(?m)^ *//", "", comment).split())
            found[outer or f"{parent}.{method or field}"] = {"description": text} if text else {}
    return found


def _operation(method: MethodDescriptor, comments: dict[str, Schema]) -> Schema:
    service = method.containing_service.name
    return {
        "operationId": method.name,
        "tags": [service],
        **comments[f"{service}.{method.name}"],
        "requestBody": {"required": True, **_content(method.input_type.name)},
        "responses": {
            "200": {"description": "The answer.", **_content(method.output_type.name)},
            "default": {"description": "An error.", **_content("Error")},
        },
    }


def _content(name: str) -> Schema:
    return {"content": {"application/json": {"schema": _reference(name)}}}


def _reference(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _message(message: Descriptor, comments: dict[str, Schema]) -> Schema:
    properties = {
        field.json_name: _field(field) | comments[f"{message.name}.{field.name}"]
        for field in message.fields
    }
    return {"type": "object", **comments[message.name], "properties": properties}


def _field(field: FieldDescriptor) -> Schema:
    if field.message_type and field.message_type.GetOptions().map_entry:
        value = field.message_type.fields_by_name["value"]
        return {"type": "object", "additionalProperties": _element(value)}
    # Protobuf's runtimes differ in how a descriptor says this, but its proto never changes.
    field.containing_type.CopyToProto(message := DescriptorProto())
    if message.field[field.index].label == FieldDescriptorProto.LABEL_REPEATED:
        return {"type": "array", "items": _element(field)}
    return _element(field)


def _element(field: FieldDescriptor) -> Schema:
    if message := field.message_type:
        return _WELL_KNOWN.get(message.full_name) or _reference(message.name)
    if enum := field.enum_type:
        return {"type": "string", "enum": list(enum.values_by_name)}
    return _SCALARS[field.type]


if __name__ == "__main__":
    FILE.write_text(json.dumps(document(), indent=2, ensure_ascii=False) + "\n")
