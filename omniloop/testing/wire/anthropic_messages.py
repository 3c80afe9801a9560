"""Reads and writes Anthropic's Messages API."""

import json
from base64 import b64decode
from collections.abc import Iterator

from aiohttp import web

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Fail, Tokens
from omniloop.testing.request import Conversation, Image, Json, Message, Role, Tool
from omniloop.testing.wire.base import SIGNATURE, Wire, content_parts, server_sent_event, text_of

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "max_tokens": "max_tokens"}
_DELTAS = {
    "text": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "tool_call": ("input_json_delta", "partial_json"),
}
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicMessages(Wire):
    api = "anthropic-messages"
    paths: tuple[str, ...] = (
        *("v1/messages", "v1/messages/count_tokens"),
        *("models/{model}:rawPredict", "models/{model}:streamRawPredict"),  # These are Vertex's.
    )

    def read(self, body: Json) -> Conversation:
        messages = list(_messages("system", content_parts(body.get("system"))))
        for message in body["messages"]:
            messages += _messages(message["role"], content_parts(message["content"]))
        tools = [Tool(tool["name"], tool.get("input_schema")) for tool in body.get("tools") or []]
        return Conversation(messages, tools, body.get("max_tokens"))

    def error(self, fail: Fail) -> web.Response:
        return web.json_response({"type": "error", "error": _error(fail)}, status=fail.status)

    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        return self.event("error", {"error": _error(fail)})

    def whole(self, answer: Answer) -> Json:
        return {
            **_empty_message(answer),
            "content": [_full_block(block) for block in answer.blocks],
            "stop_reason": _STOP_REASONS[answer.stop],
            "usage": _usage(answer.usage),
        }

    def start(self, answer: Answer) -> bytes:
        return self.event("message_start", {"message": _empty_message(answer)})

    def open_block(self, answer: Answer, block: Block) -> bytes:
        fields = {"index": block.index, "content_block": _empty_block(block)}
        return self.event("content_block_start", fields)

    def delta(self, answer: Answer, block: Block, text: str) -> bytes:
        kind, key = _DELTAS[block.kind]
        return self._block_delta(block, {"type": kind, key: text})

    def close_block(self, answer: Answer, block: Block) -> bytes:
        stop = self.event("content_block_stop", {"index": block.index})
        if block.kind != "reasoning":
            return stop
        return self._block_delta(block, {"type": "signature_delta", "signature": SIGNATURE}) + stop

    def end(self, answer: Answer) -> bytes:
        delta = {"stop_reason": _STOP_REASONS[answer.stop], "stop_sequence": None}
        fields = {"delta": delta, "usage": _usage(answer.usage)}
        return self.event("message_delta", fields) + self.event("message_stop", {})

    def event(self, name: str, fields: Json) -> bytes:
        return server_sent_event(name, fields)

    def _block_delta(self, block: Block, delta: Json) -> bytes:
        return self.event("content_block_delta", {"index": block.index, "delta": delta})


def _messages(role: Role, parts: list[Json]) -> Iterator[Message]:
    results = [part for part in parts if part["type"] == "tool_result"]
    for result in results:
        yield _message("tool", content_parts(result.get("content")))
    if len(parts) > len(results):
        yield _message(role, parts)


def _message(role: Role, parts: list[Json]) -> Message:
    sources = [part["source"] for part in parts if part["type"] == "image"]
    images = [Image(s["media_type"], b64decode(s["data"])) for s in sources if "data" in s]
    calls = [f"{p['name']}({json.dumps(p['input'])})" for p in parts if p["type"] == "tool_use"]
    return Message(role, text_of(parts), tuple(images), tuple(calls))


def _empty_message(answer: Answer) -> Json:
    return {
        "id": f"msg_{answer.id}",
        "type": "message",
        "role": "assistant",
        "model": answer.request.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        # As on the real API, the true count of output comes only at the end.
        "usage": {**_usage(answer.usage), "output_tokens": 1},
    }


def _empty_block(block: Block) -> Json:
    if block.kind == "text":
        return {"type": "text", "text": ""}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": "", "signature": ""}
    return {"type": "tool_use", "id": f"toolu_{block.id}", "name": block.tool, "input": {}}


def _full_block(block: Block) -> Json:
    if block.kind == "text":
        return {"type": "text", "text": block.text}
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": SIGNATURE}
    return {**_empty_block(block), "input": json.loads(block.text)}


def _error(fail: Fail) -> Json:
    kind = fail.code or _ERROR_TYPES.get(fail.status, "api_error")
    return {"type": kind, "message": fail.message}


def _usage(tokens: Tokens) -> Json:
    return {
        "input_tokens": tokens.input,
        "cache_read_input_tokens": tokens.cache_read,
        "cache_creation_input_tokens": tokens.cache_write,
        "output_tokens": tokens.output,
    }
