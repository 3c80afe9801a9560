"""Reads, mends and writes the streamed replies of Anthropic's Messages API."""

import json
from collections.abc import Iterator
from contextlib import suppress

from omniloop import v1
from omniloop.content.ids import new_id
from omniloop.kit.native import Json
from omniloop.kit.relay.formats.neutral import (
    Bill,
    CallArguments,
    CallStart,
    Piece,
    Seal,
    Stop,
    Text,
    Thought,
    as_object,
)
from omniloop.kit.relay.formats.reader import ReplyReader, count
from omniloop.kit.relay.formats.writer import Block, ReplyWriter
from omniloop.vocabulary import Api

_COUNTS = {
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "cache_read_tokens": "cache_read_input_tokens",
    "cache_write_tokens": "cache_creation_input_tokens",
}
_MESSAGE_STOP = {"type": "message_stop"}


class AnthropicReader(ReplyReader):
    """Claude on Bedrock's InvokeModel and on Vertex sends the same events."""

    marks = (b"message_", b"content_block_start", b"error", b"exception")

    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._usage: Json = {}
        self._has_calls = False
        self._signatures: dict[int, str] = {}

    def is_opening(self, event: Json) -> bool:
        return event.get("type") in ("message_start", "ping")

    def mend(self, event: Json) -> list[Json] | None:
        match event:
            case {"type": "message_start", "message": dict(message)} if not message.get("usage"):
                return [{**event, "message": {**message, "usage": _usage(v1.Usage())}}]
            case {"type": "content_block_start", "content_block": {"type": "tool_use"} as block}:
                if (call_id := self._ids.take(block.get("id"))) != block.get("id"):
                    return [{**event, "content_block": {**block, "id": call_id}}]
            case {"type": "message_delta"}:
                if (whole := self._whole_delta(event)) != event:
                    return [whole]
            case {"type": "message_stop"} if self.stop is None:
                return [self._whole_delta({"type": "message_delta"}), event]
        return None

    def missing_end(self) -> list[Json]:
        return [_MESSAGE_STOP] if self.stop else []

    def read(self, event: Json) -> Iterator[Piece]:
        match event.get("type"):
            case "content_block_delta":
                yield from self._delta(event["index"], event["delta"])
            case "content_block_start":
                yield from self._block(event["index"], event["content_block"])
            case "content_block_stop" if event["index"] in self._signatures:
                yield Seal(Api.ANTHROPIC_MESSAGES, self._signatures.pop(event["index"]))
            case "message_start":
                self._note_usage(event["message"]["usage"])
            case "message_delta":
                self._note_usage(event["usage"])
                details = event["delta"].get("stop_details") or {}
                self._note_stop(event["delta"]["stop_reason"], details.get("explanation") or "")
            case "message_stop":
                self.is_complete = True
            case _ if "error" in event:
                self._note_error(event["error"])

    def read_whole(self, body: bytes) -> None:
        """Notes the usage and the end of a reply that was not streamed."""
        with suppress(AttributeError, LookupError, TypeError, ValueError):
            message = json.loads(body)
            self._note_usage(message["usage"])
            self._note_stop(message["stop_reason"])

    def _block(self, index: int, block: Json) -> Iterator[Piece]:
        match block["type"]:
            case "text":
                yield Text(block.get("text") or "")
            case "thinking":
                self._signatures[index] = block.get("signature") or ""
                yield Thought(block.get("thinking") or "")
            case "redacted_thinking":
                yield Seal(Api.ANTHROPIC_MESSAGES, {"redacted": block["data"]})
            case "tool_use":
                self._has_calls = True
                yield CallStart(index, block["id"], block["name"])
                if block.get("input"):
                    yield CallArguments(index, json.dumps(block["input"], ensure_ascii=False))

    def _delta(self, index: int, delta: Json) -> Iterator[Piece]:
        match delta["type"]:
            case "text_delta":
                yield Text(delta["text"])
            case "thinking_delta":
                yield Thought(delta["thinking"])
            case "input_json_delta":
                yield CallArguments(index, delta["partial_json"])
            case "signature_delta":
                self._signatures[index] = self._signatures.get(index, "") + delta["signature"]

    def _whole_delta(self, event: Json) -> Json:
        delta = event.get("delta") or {}
        reason = delta.get("stop_reason") or ("tool_use" if self._has_calls else "end_turn")
        usage = event.get("usage") or {}
        if not any(count(usage, name) or count(self._usage, name) for name in _COUNTS.values()):
            usage = _usage(self._estimate())
        return {**event, "delta": {**delta, "stop_reason": reason}, "usage": usage}

    def _note_usage(self, usage: Json) -> None:
        self._usage |= {name: value for name, value in usage.items() if value}
        self._note_bill(_bill(self._usage))


def _bill(usage: Json) -> Bill:
    return Bill(
        v1.Usage(**{ours: count(usage, theirs) for ours, theirs in _COUNTS.items()}),
        count(usage.get("cache_creation"), "ephemeral_1h_input_tokens"),
        count(usage.get("server_tool_use"), "web_search_requests"),
    )


class AnthropicWriter(ReplyWriter):
    """Writes for Claude Code, and for Pi and dsh when they do not speak the route's API."""

    def start(self) -> list[Json]:
        return [{"type": "message_start", "message": self._message()}]

    def ping(self) -> Json:
        return {"type": "ping"}

    def whole(self, stop: Stop, usage: v1.Usage) -> Json:
        content = [self._content(block) for block in self._blocks]
        ending = {"stop_reason": self._stop_reason(stop), "usage": _usage(usage)}
        return {**self._message(), "content": content, **ending}

    def _message(self) -> Json:
        return {
            "type": "message",
            "id": f"msg_{new_id()}",
            "role": "assistant",
            "model": self._request.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage(v1.Usage()),
        }

    def _content(self, block: Block) -> Json:
        if call := block.call:
            name = self._request.native_tools.get(call.name, {}).get("name", call.name)
            return {"type": "tool_use", "id": call.id, "name": name, "input": as_object(block.text)}
        if block.kind == "text":
            return {"type": "text", "text": block.text}
        signature = block.seal.packed() if block is not self._open else ""
        return {"type": "thinking", "thinking": block.text, "signature": signature}

    def _opening_events(self, block: Block) -> list[Json]:
        content = self._content(block)
        return [{"type": "content_block_start", "index": block.index, "content_block": content}]

    def _delta_events(self, block: Block, text: str) -> list[Json]:
        match block.kind:
            case "text":
                return [_delta(block, "text_delta", text=text)]
            case "reasoning":
                return [_delta(block, "thinking_delta", thinking=text)]
        return [_delta(block, "input_json_delta", partial_json=text)]

    def _closing_events(self, block: Block) -> Iterator[Json]:
        if block.kind == "reasoning":
            yield _delta(block, "signature_delta", signature=block.seal.packed())
        yield {"type": "content_block_stop", "index": block.index}

    def _end_events(self, stop: Stop, usage: v1.Usage) -> list[Json]:
        delta = {"stop_reason": self._stop_reason(stop), "stop_sequence": None}
        return [{"type": "message_delta", "delta": delta, "usage": _usage(usage)}, _MESSAGE_STOP]

    def _stop_reason(self, stop: Stop) -> str:
        if stop == "max_tokens":
            return stop
        return "tool_use" if any(block.call for block in self._blocks) else "end_turn"


def _delta(block: Block, kind: str, **fields: str) -> Json:
    return {"type": "content_block_delta", "index": block.index, "delta": {"type": kind, **fields}}


def _usage(tokens: v1.Usage) -> Json:
    usage: Json = {theirs: getattr(tokens, ours) for ours, theirs in _COUNTS.items()}
    if tokens.reasoning_tokens:
        usage["output_tokens_details"] = {"thinking_tokens": tokens.reasoning_tokens}
    return usage
