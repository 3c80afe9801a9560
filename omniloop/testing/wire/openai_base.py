"""OpenAI's two APIs share this code."""

from base64 import b64decode
from collections.abc import Iterable

from aiohttp import web

from omniloop.testing.reply import Fail
from omniloop.testing.request import Image, Json, Role
from omniloop.testing.wire.base import Wire

CREATED = 1_700_000_000
ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "assistant": "assistant",
    "tool": "tool",
}
_ERROR_CODES = {401: "invalid_api_key", 404: "model_not_found", 429: "rate_limit_exceeded"}


class OpenAIWire(Wire):
    base_path = "/v1"

    def error(self, fail: Fail) -> web.Response:
        return web.json_response({"error": error_object(fail)}, status=fail.status)


def error_object(fail: Fail) -> Json:
    kind = "server_error" if fail.status >= 500 else "invalid_request_error"
    code = fail.code or _ERROR_CODES.get(fail.status, kind)
    return {"message": fail.message, "type": kind, "param": None, "code": code}


def inline_images(urls: Iterable[str]) -> tuple[Image, ...]:
    inline = (url.removeprefix("data:").split(";base64,") for url in urls if url[:5] == "data:")
    return tuple(Image(media_type, b64decode(data)) for media_type, data in inline)
