"""Makes the OpenAPI document from the protos. `make proto` runs this on their descriptor set."""

import json
import sys
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from omniloop.gateway.routes import SERVICE, Route, routes

Json = dict[str, Any]

_SCALARS: dict[int, Json] = {
    FieldDescriptor.TYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.TYPE_STRING: {"type": "string"},
    FieldDescriptor.TYPE_BYTES: {"type": "string", "contentEncoding": "base64"},
    FieldDescriptor.TYPE_DOUBLE: {"type": "number"},
    FieldDescriptor.TYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.TYPE_UINT32: {"type": "integer", "minimum": 0, "maximum": 2**32 - 1},
    FieldDescriptor.TYPE_UINT64: {"type": "string", "format": "uint64", "pattern": "^[0-9]+$"},
}
_BYTES: Json = {"application/octet-stream": {}, "image/*": {}}
_REFUSAL = {
    "type": "object",
    "description": "A refused call. It has had no effect, unless its reason is UNREACHABLE.",
    "required": ["code", "reason", "message"],
    "properties": {
        "code": {"type": "string", "description": 'The gRPC code, such as "NOT_FOUND".'},
        "reason": {"type": "string", "description": 'The cause, such as "SESSION_NOT_FOUND".'},
        "message": {"type": "string", "description": "For a person."},
    },
}


class _Document:
    """A message that goes both ways has two schemas, since a response leaves no field out."""

    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        self._comments = {name: text for file in files for name, text in _comments_in(file)}
        self._outputs = _reached_from(rpc.output_type for rpc in SERVICE.methods)
        self._inputs = _reached_from(rpc.input_type for rpc in SERVICE.methods)

    def as_json(self) -> Json:
        paths: Json = {}
        for route in routes():
            paths.setdefault(route.path, {})[route.verb.lower()] = self._operation(route)
        schemas = {it.name: self._message(it, is_input=False) for it in self._outputs}
        schemas |= {self._input_name(it): self._message(it, is_input=True) for it in self._inputs}
        return {
            "openapi": "3.1.0",
            "info": {"title": "omniloop", "version": version("omniloop")},
            "security": [{"bearer": []}],
            "paths": paths,
            "components": {
                "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
                "schemas": dict(sorted({**schemas, "Refusal": _REFUSAL}.items())),
            },
        }

    def _operation(self, route: Route) -> Json:
        rpc = route.rpc
        fields = rpc.input_type.fields
        named = [it for it in fields if it.name in route.path_fields or not route.has_body]
        operation: Json = {
            "operationId": rpc.name if route.is_first else f"{rpc.name}ById",
            "description": self._comments[rpc.full_name],
            "parameters": [self._parameter(field, route) for field in named],
        }
        content = _content("application/json", rpc.output_type.name)
        if route.sends_events:
            name = "Event" if route.sends_one_log else rpc.output_type.name
            content = _content("text/event-stream", name)
        elif route.download:
            content |= _BYTES
            about = "Answer with the bytes alone."
            schema = {"type": "string", "enum": ["media"]}
            parameter = {"name": "alt", "in": "query", "description": about, "schema": schema}
            operation["parameters"].append(parameter)
        if route.has_body:
            body = _content("application/json", rpc.input_type.name)
            operation["requestBody"] = {"content": body | (_BYTES if route.upload else {})}
        operation["responses"] = {
            "200": {"description": self._comments[rpc.output_type.full_name], "content": content},
            "default": {
                "description": "Refused.",
                "content": _content("application/json", "Refusal"),
            },
        }
        return operation

    def _parameter(self, field: FieldDescriptor, route: Route) -> Json:
        place: Json = {"name": field.json_name, "in": "query"}
        if field.name in route.path_fields:
            place = {"name": field.name, "in": "path", "required": True}
        elif field.message_type:
            place["style"] = "deepObject"
        schema = self._field(field, is_input=True)
        return {**place, "description": schema.pop("description"), "schema": schema}

    def _message(self, message: Descriptor, *, is_input: bool) -> Json:
        schema = {
            "type": "object",
            "description": self._comments[message.full_name],
            "properties": {f.json_name: self._field(f, is_input=is_input) for f in message.fields},
        }
        if is_input:
            return {**schema, "additionalProperties": False}
        return {**schema, "required": [f.json_name for f in message.fields if not f.has_presence]}

    def _field(self, field: FieldDescriptor, *, is_input: bool) -> Json:
        inner = field.message_type
        if inner and inner.GetOptions().map_entry:
            values = self._value(inner.fields_by_name["value"], is_input=is_input)
            schema: Json = {"type": "object", "additionalProperties": values}
        elif field.is_repeated:
            schema = {"type": "array", "items": self._value(field, is_input=is_input)}
        else:
            schema = self._value(field, is_input=is_input)
        return {**schema, "description": self._comments[field.full_name]}

    def _value(self, field: FieldDescriptor, *, is_input: bool) -> Json:
        if inner := field.message_type:
            if inner.full_name == "google.protobuf.Timestamp":
                return {"type": "string", "format": "date-time"}
            return _reference(self._input_name(inner) if is_input else inner.name)
        if field.enum_type:
            return {"type": "string", "enum": [value.name for value in field.enum_type.values]}
        if is_input and field.type == FieldDescriptor.TYPE_UINT64:
            return {**_SCALARS[field.type], "type": ["string", "integer"], "minimum": 0}
        return _SCALARS[field.type]

    def _input_name(self, message: Descriptor) -> str:
        return f"{message.name}Input" if message in self._outputs else message.name


def _reached_from(roots: Iterable[Descriptor]) -> set[Descriptor]:
    found: set[Descriptor] = set()
    waiting = list(roots)
    while waiting:
        message = waiting.pop()
        is_own = message.file.package == SERVICE.file.package and not message.containing_type
        if is_own and message not in found:
            found.add(message)
            waiting += (field.message_type for field in message.fields if field.message_type)
    return found


def _comments_in(file: FileDescriptorProto) -> Iterator[tuple[str, str]]:
    """Yields the comment of each message, field and RPC, under its full name."""
    for location in file.source_code_info.location:
        part: Any = file
        names = [file.package]
        if location.leading_comments and len(location.path) % 2 == 0:
            for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                part = getattr(part, part.DESCRIPTOR.fields_by_number[number].name)[index]
                names.append(part.name)
            yield ".".join(names), " ".join(location.leading_comments.split())


def _reference(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _content(media_type: str, schema: str) -> Json:
    return {media_type: {"schema": _reference(schema)}}


if __name__ == "__main__":
    descriptors = FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes())
    print(json.dumps(_Document(descriptors.file).as_json(), indent=1))
