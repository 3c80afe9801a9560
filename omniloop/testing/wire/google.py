"""Reads and writes Google's Gemini API."""

import json
from base64 import b64decode
from collections.abc import Iterator

from aiohttp import web

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Fail
from omniloop.testing.request import Conversation, Image, Json, Message, Request, Role, Tool
from omniloop.testing.wire.base import SIGNATURE, Wire, text_of

_STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


class Google(Wire):
    api = "google"
    base_path = "/v1beta"
    paths = ("models/{model}:generateContent", "models/{model}:streamGenerateContent")

    def read(self, body: Json) -> Conversation:
        messages = list(_messages("system", body.get("systemInstruction", {}).get("parts", [])))
        for content in body["contents"]:
            role: Role = "assistant" if content.get("role") == "model" else "user"
            messages += _messages(role, content["parts"])
        tools = [
            Tool(each["name"], each.get("parametersJsonSchema") or each.get("parameters") or {})
            for tool in body.get("tools", [])
            for each in tool.get("functionDeclarations", [])
        ]
        limit = body.get("generationConfig", {}).get("maxOutputTokens")
        return Conversation(messages, tools, limit)

    def streams(self, request: Request) -> bool:
        return request.path.endswith(":streamGenerateContent")

    def error(self, fail: Fail) -> web.Response:
        return web.json_response(_error(fail), status=fail.status)

    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        return _data(_error(fail))

    def whole(self, answer: Answer) -> Json:
        return _ending(answer, [_part(answer, block, block.text) for block in answer.blocks])

    def start(self, answer: Answer) -> bytes:
        return b""

    def open_block(self, answer: Answer, block: Block) -> bytes:
        return b""

    def delta(self, answer: Answer, block: Block, text: str) -> bytes:
        is_call = block.kind == "tool_call"  # A call comes whole, when its block closes.
        return b"" if is_call else _data(_response(answer, [_part(answer, block, text)]))

    def close_block(self, answer: Answer, block: Block) -> bytes:
        is_call = block.kind == "tool_call"
        return _data(_response(answer, [_part(answer, block, block.text)])) if is_call else b""

    def end(self, answer: Answer) -> bytes:
        return _data(_ending(answer, [{"text": ""}]))


def _messages(role: Role, parts: list[Json]) -> Iterator[Message]:
    results = [part["functionResponse"] for part in parts if "functionResponse" in part]
    for result in results:
        yield Message("tool", "\n".join(map(str, result["response"].values())))
    if len(results) < len(parts):
        inline = (part["inlineData"] for part in parts if "inlineData" in part)
        calls = (part["functionCall"] for part in parts if "functionCall" in part)
        yield Message(
            role,
            text_of([part for part in parts if not part.get("thought")]),
            tuple(Image(image["mimeType"], b64decode(image["data"])) for image in inline),
            tuple(f"{call['name']}({json.dumps(call['args'])})" for call in calls),
        )


def _part(answer: Answer, block: Block, text: str) -> Json:
    if block.kind != "tool_call":
        return {"text": text} | ({"thought": True} if block.kind == "reasoning" else {})
    is_first = not any(other.kind == "tool_call" for other in answer.blocks[: block.index])
    call = {"functionCall": {"id": block.id, "name": block.tool, "args": json.loads(text)}}
    return call | ({"thoughtSignature": SIGNATURE} if is_first else {})


def _response(answer: Answer, parts: list[Json], **more: str) -> Json:
    candidate = {"content": {"role": "model", "parts": parts}, "index": 0, **more}
    return {"candidates": [candidate], "modelVersion": answer.request.model}


def _ending(answer: Answer, parts: list[Json]) -> Json:
    tokens, reason = answer.usage, "MAX_TOKENS" if answer.stop == "max_tokens" else "STOP"
    usage = {
        "promptTokenCount": tokens.prompt,
        "cachedContentTokenCount": tokens.cache_read,
        "candidatesTokenCount": tokens.output - tokens.reasoning,
        "thoughtsTokenCount": tokens.reasoning,
        "totalTokenCount": tokens.prompt + tokens.output,
    }
    return {**_response(answer, parts, finishReason=reason), "usageMetadata": usage}


def _error(fail: Fail) -> Json:
    status = fail.code or _STATUSES.get(fail.status, "INTERNAL")
    return {"error": {"code": fail.status, "message": fail.message, "status": status}}


def _data(fields: Json) -> bytes:
    return f"data: {json.dumps(fields)}\r\n\r\n".encode()
