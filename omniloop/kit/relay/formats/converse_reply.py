"""Reads and mends the streamed replies of Amazon Bedrock's Converse API."""

from collections.abc import Iterator

from omniloop import v1
from omniloop.content.usage import total_tokens
from omniloop.kit.native import Json
from omniloop.kit.relay.formats.neutral import (
    Bill,
    CallArguments,
    CallStart,
    Piece,
    Seal,
    Text,
    Thought,
)
from omniloop.kit.relay.formats.reader import ReplyReader, count
from omniloop.vocabulary import Api

_COUNTS = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadInputTokens",
    "cache_write_tokens": "cacheWriteInputTokens",
}


class ConverseReader(ReplyReader):
    """The usage comes after the stop reason, in the last event."""

    marks = (b"messageSt", b"contentBlockStart", b"metadata", b"exception")

    def __init__(self, request: bytes) -> None:
        super().__init__(request)
        self._signatures: dict[int, str] = {}
        self._has_calls = False

    def is_opening(self, event: Json) -> bool:
        return bool(event["type"] == "messageStart")

    def mend(self, event: Json) -> list[Json] | None:
        match event:
            case {"type": "contentBlockStart", "start": {"toolUse": dict(use)}}:
                if (call_id := self._ids.take(use.get("toolUseId"))) != use.get("toolUseId"):
                    return [{**event, "start": {"toolUse": {**use, "toolUseId": call_id}}}]
            case {"type": "messageStop"} if not event.get("stopReason"):
                return [{**event, "stopReason": "tool_use" if self._has_calls else "end_turn"}]
            case {"type": "metadata"} if not event.get("usage"):
                return [{**event, **self._estimated_metadata()}]
        return None

    def missing_end(self) -> list[Json]:
        return [self._estimated_metadata()] if self.stop else []

    def read(self, event: Json) -> Iterator[Piece]:
        index = event.get("contentBlockIndex", 0)
        match event:
            case {"delta": {"text": str(text)}}:
                yield Text(text)
            case {"delta": {"toolUse": {"input": str(text)}}}:
                yield CallArguments(index, text)
            case {"delta": {"reasoningContent": {"redactedContent": data}}}:
                yield Seal(Api.BEDROCK, {"redacted": data})
            case {"delta": {"reasoningContent": dict(reasoning)}}:
                signature = self._signatures.get(index, "") + (reasoning.get("signature") or "")
                self._signatures[index] = signature
                yield Thought(reasoning.get("text") or "")
            case {"start": {"toolUse": dict(use)}}:
                self._has_calls = True
                yield CallStart(index, use["toolUseId"], use["name"])
            case {"type": "contentBlockStop"} if index in self._signatures:
                yield Seal(Api.BEDROCK, self._signatures.pop(index))
            case {"type": "messageStop"}:
                self._note_stop(event["stopReason"])
            case {"type": "metadata", "usage": usage}:
                counts = {ours: count(usage, theirs) for ours, theirs in _COUNTS.items()}
                self._note_bill(Bill(v1.Usage(**counts)))
                self.is_complete = True
            case {"type": "error"}:
                self._note_error(event["error"])

    def _estimated_metadata(self) -> Json:
        tokens = self._estimate()
        usage = {theirs: getattr(tokens, ours) for ours, theirs in _COUNTS.items()}
        return {"type": "metadata", "usage": {**usage, "totalTokens": total_tokens(tokens)}}
