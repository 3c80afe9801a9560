"""Amazon Bedrock's two APIs share these errors and AWS event-stream frames."""

import json
import struct
from zlib import crc32

from aiohttp import web

from omniloop.testing.answer import Answer
from omniloop.testing.reply import Fail
from omniloop.testing.request import Json, Request
from omniloop.testing.wire.base import Wire

_STRING_HEADER = 7
_FRAME_OVERHEAD = 16  # two lengths and two checksums
_ERROR_TYPES = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    403: "AccessDeniedException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
    503: "ServiceUnavailableException",
}


class BedrockWire(Wire):
    api = "bedrock"
    stream_type = "application/vnd.amazon.eventstream"

    def streams(self, request: Request) -> bool:
        return request.path.endswith("-stream")

    def error(self, fail: Fail) -> web.Response:
        headers = {"x-amzn-ErrorType": _error_type(fail)}
        return web.json_response({"message": fail.message}, status=fail.status, headers=headers)

    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        name = _error_type(fail)
        return _frame("exception", name[0].lower() + name[1:], {"message": fail.message})


def event_frame(name: str, fields: Json) -> bytes:
    return _frame("event", name, fields)


def _error_type(fail: Fail) -> str:
    return fail.code or _ERROR_TYPES.get(fail.status, "InternalServerException")


def _frame(kind: str, name: str, fields: Json) -> bytes:
    headers = (
        _header(":message-type", kind)
        + _header(f":{kind}-type", name)
        + _header(":content-type", "application/json")
    )
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", _FRAME_OVERHEAD + len(headers) + len(payload), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + payload)


def _header(name: str, value: str) -> bytes:
    key, text = name.encode(), value.encode()
    return bytes([len(key)]) + key + struct.pack(">BH", _STRING_HEADER, len(text)) + text


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))
