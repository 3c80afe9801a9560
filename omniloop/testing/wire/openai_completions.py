"""Reads and writes OpenAI's Chat Completions API, with other servers' `reasoning_content`."""

import json

from omniloop.testing.answer import Answer, Block
from omniloop.testing.reply import Fail, Tokens
from omniloop.testing.request import Conversation, Json, Message, Tool
from omniloop.testing.wire.base import content_parts, text_of
from omniloop.testing.wire.openai_base import (
    CREATED,
    ROLES,
    OpenAIWire,
    error_object,
    inline_images,
)

_FINISH_REASONS = {"stop": "stop", "tool_calls": "tool_calls", "max_tokens": "length"}
_FIELDS = {"text": "content", "reasoning": "reasoning_content"}


class OpenAICompletions(OpenAIWire):
    api = "openai-completions"
    paths = ("chat/completions",)

    def read(self, body: Json) -> Conversation:
        functions = [tool[tool["type"]] for tool in body.get("tools") or []]
        return Conversation(
            [_message(message) for message in body["messages"]],
            [Tool(function["name"], function.get("parameters")) for function in functions],
            body.get("max_completion_tokens") or body.get("max_tokens"),
        )

    def error_event(self, answer: Answer, fail: Fail) -> bytes:
        return _data({"error": error_object(fail)})

    def whole(self, answer: Answer) -> Json:
        message: Json = {"role": "assistant", "content": None}
        for block in answer.blocks:
            if block.kind == "tool_call":
                message.setdefault("tool_calls", []).append(_call(block, block.text))
            else:
                field = _FIELDS[block.kind]
                message[field] = (message.get(field) or "") + block.text
        choice = {"index": 0, "message": message, "finish_reason": _FINISH_REASONS[answer.stop]}
        return _envelope(answer, "chat.completion", choices=[choice], usage=_usage(answer.usage))

    def start(self, answer: Answer) -> bytes:
        return _choice_chunk(answer, {"role": "assistant", "content": ""})

    def open_block(self, answer: Answer, block: Block) -> bytes:
        return _call_chunk(answer, block, _call(block, "")) if block.kind == "tool_call" else b""

    def delta(self, answer: Answer, block: Block, text: str) -> bytes:
        if block.kind == "tool_call":
            return _call_chunk(answer, block, {"function": {"arguments": text}})
        return _choice_chunk(answer, {_FIELDS[block.kind]: text})

    def close_block(self, answer: Answer, block: Block) -> bytes:
        return b""

    def end(self, answer: Answer) -> bytes:
        finish = _choice_chunk(answer, {}, _FINISH_REASONS[answer.stop])
        return finish + _chunk(answer, choices=[], usage=_usage(answer.usage)) + b"data: [DONE]\n\n"


def _message(message: Json) -> Message:
    parts = content_parts(message.get("content"))
    images = inline_images(part["image_url"]["url"] for part in parts if "image_url" in part)
    functions = [call["function"] for call in message.get("tool_calls") or []]
    calls = tuple(f"{function['name']}({function['arguments']})" for function in functions)
    return Message(ROLES[message["role"]], text_of(parts), images, calls)


def _call(block: Block, arguments: str) -> Json:
    function = {"name": block.tool, "arguments": arguments}
    return {"id": f"call_{block.id}", "type": "function", "function": function}


def _call_chunk(answer: Answer, block: Block, call: Json) -> bytes:
    earlier_calls = sum(other.kind == "tool_call" for other in answer.blocks[: block.index])
    return _choice_chunk(answer, {"tool_calls": [{"index": earlier_calls, **call}]})


def _choice_chunk(answer: Answer, delta: Json, finish_reason: str | None = None) -> bytes:
    return _chunk(answer, choices=[{"index": 0, "delta": delta, "finish_reason": finish_reason}])


def _chunk(answer: Answer, **fields: object) -> bytes:
    return _data(_envelope(answer, "chat.completion.chunk", **fields))


def _data(fields: Json) -> bytes:
    return f"data: {json.dumps(fields)}\n\n".encode()


def _envelope(answer: Answer, kind: str, **fields: object) -> Json:
    identity = {"id": f"chatcmpl-{answer.id}", "object": kind, "created": CREATED}
    return {**identity, "model": answer.request.model, **fields}


def _usage(tokens: Tokens) -> Json:
    return {
        "prompt_tokens": tokens.prompt,
        "prompt_tokens_details": {
            "cached_tokens": tokens.cache_read,
            "cache_write_tokens": tokens.cache_write,
        },
        "completion_tokens": tokens.output,
        "completion_tokens_details": {"reasoning_tokens": tokens.reasoning},
        "total_tokens": tokens.prompt + tokens.output,
    }
