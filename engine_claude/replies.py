"""Translates one agent's model replies.

Each block of the main agent's comes twice: as raw Messages API events, and then whole. A
subagent's blocks only come whole.
"""

from collections.abc import Iterator

from engine_claude import tools
from engine_claude.usage import Ledger
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    Native,
    ReasoningDelta,
    ReplyDiscarded,
    ReplyDone,
    Report,
    TextDelta,
    TextDone,
    ToolCallDelta,
)

_CUT = "The model's stream was cut."
_SALVAGED = "msg_cut_"  # before the id of a cut reply whose text Claude Code keeps


def delta(event: Json) -> list[Report]:
    """Translates a `content_block_delta` event."""
    change = event["delta"]
    kind = change["type"]
    if kind == "text_delta":
        return [TextDelta(event["index"], change["text"])]
    if kind == "thinking_delta":
        return [ReasoningDelta(event["index"], change["thinking"])]
    if kind == "input_json_delta":
        return [ToolCallDelta(event["index"], change["partial_json"])]
    return [] if kind == "signature_delta" else [Native(kind, event)]


class Replies:
    """Follows one reply at a time."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._begin({}, streamed=False)
        self._open = False

    def event(self, event: Json) -> Iterator[Report]:
        """Translates a stream event that is not a delta."""
        match event["type"]:
            case "message_start":
                yield from self.abandon()
                self._begin(event["message"], streamed=True)
            case "content_block_start":
                self._index, block = event["index"], event["content_block"]
                if block["type"] == "tool_use":
                    yield ToolCallDelta(self._index, "", block["id"], block["name"])
            case "message_delta" if self._open:
                # Only here are the output tokens right. A cancel's has no reason.
                final = event.get("usage") or {}
                self._usage |= {name: count for name, count in final.items() if count}
                yield self._ledger.bill(self._usage)
                yield from self.finish(event["delta"].get("stop_reason"))
            case "message_stop" if self._has_whole_block:
                yield from self.finish(None)
            case "message_delta" | "message_stop" | "content_block_stop" | "ping":
                pass
            case unknown:
                yield Native(unknown, event)

    def blocks(self, message: Json, aborted: bool) -> Iterator[Report]:
        """Translates whole blocks. After a cancel or the last cut, they hold what had come."""
        message_id = message["id"].removeprefix(_SALVAGED)
        if message_id != self._id or not (self._open or self._streamed):
            yield from self.abandon()
            self._begin(message, streamed=False)
        if not self._open:
            return
        for block in message["content"]:
            self._index += not self._streamed
            match block["type"]:
                case "text":
                    yield TextDone(self._index, block["text"])
                case "thinking":
                    yield TextDone(self._index, block["thinking"], reasoning=True)
                case "tool_use" if not aborted:
                    yield tools.call(self._index, block)
                case "tool_use" | "redacted_thinking":
                    pass
                case unknown:
                    yield Native(unknown, block)
            self._has_whole_block = True

    def abandon(self) -> Iterator[Report]:
        """Ends a reply that the agent has left. A cut one is discarded unless a block was whole."""
        if self._open and self._streamed and not self._has_whole_block:
            self._open = False
            yield ReplyDiscarded(_CUT)
        yield from self.close()

    def close(self) -> Iterator[Report]:
        """Keeps what there is of the open reply. A streamed one has been cut short."""
        yield from self.finish(None if self._streamed else "end_turn")

    def finish(self, stop_reason: str | None) -> Iterator[Report]:
        """Ends the open reply, if there is one."""
        if self._open:
            self._open = False
            yield ReplyDone(self._model, stop_reason == "max_tokens", stop_reason is None)

    def _begin(self, message: Json, streamed: bool) -> None:
        self._id: str | None = message.get("id")
        self._model: str = message.get("model", "")
        self._usage: Json = dict(message.get("usage") or {})
        self._streamed = streamed
        self._open = True
        self._index = 0
        self._has_whole_block = False
