"""Reads and writes Amazon Bedrock's Converse API."""

import json
from base64 import b64decode
from collections.abc import Iterator

from omniloop.testing.answer import Answer, Block
from omniloop.testing.request import Conversation, Image, Json, Message, Role, Tool
from omniloop.testing.wire.base import SIGNATURE, text_of
from omniloop.testing.wire.bedrock_base import BedrockWire, event_frame

_STOP_REASONS = {"stop": "end_turn", "tool_calls": "tool_use", "max_tokens": "max_tokens"}


class BedrockConverse(BedrockWire):
    paths = ("model/{model:.+}/converse", "model/{model:.+}/converse-stream")

    def read(self, body: Json) -> Conversation:
        messages = list(_messages("system", body.get("system", [])))
        for message in body["messages"]:
            messages += _messages(message["role"], message["content"])
        offered = body.get("toolConfig", {}).get("tools", [])
        specs = [tool["toolSpec"] for tool in offered if "toolSpec" in tool]
        tools = [Tool(spec["name"], spec["inputSchema"]["json"]) for spec in specs]
        return Conversation(messages, tools, body.get("inferenceConfig", {}).get("maxTokens"))

    def whole(self, answer: Answer) -> Json:
        message = {"role": "assistant", "content": [_full_block(b) for b in answer.blocks]}
        stop_reason = _STOP_REASONS[answer.stop]
        return {"output": {"message": message}, "stopReason": stop_reason, **_metadata(answer)}

    def start(self, answer: Answer) -> bytes:
        return event_frame("messageStart", {"role": "assistant"})

    def open_block(self, answer: Answer, block: Block) -> bytes:
        if block.kind != "tool_call":
            return b""
        return _block_event("contentBlockStart", block, start={"toolUse": _tool_use(block)})

    def delta(self, answer: Answer, block: Block, text: str) -> bytes:
        deltas = {
            "text": {"text": text},
            "reasoning": {"reasoningContent": {"text": text}},
            "tool_call": {"toolUse": {"input": text}},
        }
        return _block_event("contentBlockDelta", block, delta=deltas[block.kind])

    def close_block(self, answer: Answer, block: Block) -> bytes:
        stop = _block_event("contentBlockStop", block)
        if block.kind != "reasoning":
            return stop
        signature = {"reasoningContent": {"signature": SIGNATURE}}
        return _block_event("contentBlockDelta", block, delta=signature) + stop

    def end(self, answer: Answer) -> bytes:
        stop = event_frame("messageStop", {"stopReason": _STOP_REASONS[answer.stop]})
        return stop + event_frame("metadata", _metadata(answer))


def _messages(role: Role, parts: list[Json]) -> Iterator[Message]:
    for result in _fields(parts, "toolResult"):
        yield _message("tool", result["content"])
    if any(part.keys().isdisjoint({"toolResult", "cachePoint"}) for part in parts):
        yield _message(role, parts)


def _message(role: Role, parts: list[Json]) -> Message:
    images = tuple(
        Image(f"image/{image['format']}", b64decode(image["source"]["bytes"]))
        for image in _fields(parts, "image")
    )
    calls = tuple(f"{use['name']}({json.dumps(use['input'])})" for use in _fields(parts, "toolUse"))
    return Message(role, text_of(parts), images, calls)


def _fields(parts: list[Json], name: str) -> list[Json]:
    return [part[name] for part in parts if name in part]


def _block_event(name: str, block: Block, **fields: object) -> bytes:
    return event_frame(name, {"contentBlockIndex": block.index, **fields})


def _tool_use(block: Block) -> Json:
    return {"toolUseId": f"tooluse_{block.id}", "name": block.tool}


def _full_block(block: Block) -> Json:
    if block.kind == "text":
        return {"text": block.text}
    if block.kind == "reasoning":
        return {"reasoningContent": {"reasoningText": {"text": block.text, "signature": SIGNATURE}}}
    return {"toolUse": {**_tool_use(block), "input": json.loads(block.text)}}


def _metadata(answer: Answer) -> Json:
    tokens = answer.usage
    usage = {
        "inputTokens": tokens.input,
        "cacheReadInputTokens": tokens.cache_read,
        "cacheWriteInputTokens": tokens.cache_write,
        "outputTokens": tokens.output,
        "totalTokens": tokens.prompt + tokens.output,
    }
    return {"usage": usage, "metrics": {"latencyMs": 0}}
