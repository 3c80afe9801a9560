"""Anthropic's models on Amazon Bedrock: the Messages events, inside AWS event-stream frames."""

import json
import struct
from base64 import b64encode
from zlib import crc32

from aiohttp import web

from omniloop.testing.reply import Fail
from omniloop.testing.request import Json, Request
from omniloop.testing.wire.anthropic_messages import AnthropicMessages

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


class Bedrock(AnthropicMessages):
    api = "bedrock"
    paths = ("model/{model:.+}/invoke", "model/{model:.+}/invoke-with-response-stream")
    stream_type = "application/vnd.amazon.eventstream"

    def streams(self, request: Request) -> bool:
        return request.path.endswith("-stream")

    def error(self, fail: Fail) -> web.Response:
        return aws_error(fail)

    def event(self, name: str, fields: Json) -> bytes:
        event = json.dumps({"type": name, **fields}).encode()
        return aws_frame("chunk", {"bytes": b64encode(event).decode()})


def aws_error(fail: Fail) -> web.Response:
    kind = fail.code or _ERROR_TYPES.get(fail.status, "InternalServerException")
    headers = {"x-amzn-ErrorType": kind}
    return web.json_response({"message": fail.message}, status=fail.status, headers=headers)


def aws_frame(event_type: str, fields: Json) -> bytes:
    headers = (
        _header(b":event-type", event_type.encode())
        + _header(b":content-type", b"application/json")
        + _header(b":message-type", b"event")
    )
    payload = json.dumps(fields).encode()
    prelude = struct.pack(">II", _FRAME_OVERHEAD + len(headers) + len(payload), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + payload)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _STRING_HEADER, len(value)) + value


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", crc32(data))
