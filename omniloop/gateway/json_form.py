"""Writes messages in protobuf's JSON form, and reads requests from a body or a query."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from omniloop.content.text import head
from omniloop.service.status import CallError, Reason

_MAP_ENTRY = re.compile(r"(\w+)\[(.*)\]", re.DOTALL)
_BOOLEANS = {"true": True, "1": True, "": True, "false": False, "0": False}
_MAX_QUOTED_BYTES = 500


def to_json(message: Message) -> bytes:
    """Writes empty strings, lists and zeros too, so that a reader need not test for them."""
    return msgspec.json.encode(
        json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    )


def read_body(body: bytes, request: Message) -> None:
    """Sets a request's fields from JSON text. An empty body sets none."""
    try:
        fields = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf").strip() or b"{}")
    except (ValueError, RecursionError) as error:
        raise _invalid(f"The body is not JSON: {error}") from None
    if not isinstance(fields, dict):
        raise _invalid("The body must be a JSON object.")
    read_fields(fields, request)


def read_query(parameters: Iterable[tuple[str, str]], request: Message) -> set[str]:
    """Sets a request's fields from a query, and returns their names.

    A list repeats its parameter, and a map has one like `labels[team]=web` for each entry.
    """
    kind, fields = request.DESCRIPTOR, dict[str, Any]()
    for parameter, text in parameters:
        name, key = (
            found.groups() if (found := _MAP_ENTRY.fullmatch(parameter)) else (parameter, None)
        )
        field = kind.fields_by_name.get(name) or kind.fields_by_camelcase_name.get(name)
        if field is None or bool(field.message_type) != (key is not None):
            known = (it.json_name + "[NAME]" * bool(it.message_type) for it in kind.fields)
            raise _invalid(f"There is no parameter {parameter!r}. It takes: {', '.join(known)}")
        if key is not None:
            fields.setdefault(field.name, {})[key] = text
        elif field.is_repeated:
            fields.setdefault(field.name, []).append(text)
        elif field.type == FieldDescriptor.TYPE_BOOL:
            fields[field.name] = _BOOLEANS.get(text.lower(), text)
        else:
            fields[field.name] = text
    read_fields(fields, request)
    return set(fields)


def read_fields(fields: dict[str, Any], request: Message) -> None:
    """Sets a request's fields from parsed JSON."""
    try:
        json_format.ParseDict(fields, request)
    except (json_format.ParseError, RecursionError, OverflowError) as error:
        raise _invalid(str(error)) from None


def _invalid(problem: str) -> CallError:
    words = head(" ".join(problem.split()), _MAX_QUOTED_BYTES).rstrip(".")
    return CallError(Reason.INVALID_FIELD, f"{words}.")
