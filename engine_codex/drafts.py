"""Reads tool calls from a model's reply while they are being written. Codex shows none of that."""

import json
from collections.abc import Iterator
from contextlib import suppress

from omniloop.kit.native import Json
from omniloop.limits import MAX_MESSAGE_BYTES

DRAFT = "draft"
"""The type of a record with more of a call's arguments. The first of a call also has its name."""


class DraftReader:
    """Turns one reply's server-sent events into records like those of a rollout. It is pure.

    Nothing depends on it: a call that it misses is logged whole, once Codex has recorded it.
    """

    def __init__(self) -> None:
        self._partial_line = bytearray()
        self._calls: dict[str, Json] = {}

    def feed(self, data: bytes) -> list[Json]:
        """The records in the lines that `data` completes."""
        whole, newline, rest = data.rpartition(b"\n")
        if newline:
            whole = b"".join((self._partial_line, whole))
            self._partial_line.clear()
        if len(self._partial_line) < MAX_MESSAGE_BYTES:
            self._partial_line += rest
        records: list[Json] = []
        for line in whole.split(b"\n") if _is_of_interest(whole) else ():
            if _is_of_interest(line) and line.startswith(b"data:"):
                with suppress(ValueError, LookupError, TypeError, RecursionError):
                    records += self._records(json.loads(line.removeprefix(b"data:")))
        return records

    def _records(self, event: Json) -> Iterator[Json]:
        match event["type"], event:
            case "response.output_item.added", {"item": {"call_id": str(), "name": str()} as call}:
                self._calls[call["id"]] = call
                opening = '{"input": "' if call["type"] == "custom_tool_call" else ""
                yield {**_draft(call, opening), "name": call["name"]}
            case "response.function_call_arguments.delta", {"delta": str(text)}:
                yield _draft(self._calls[event["item_id"]], text)
            case "response.custom_tool_call_input.delta", {"delta": str(text)}:
                escaped = json.dumps(text, ensure_ascii=False)[1:-1]
                yield _draft(self._calls[event["item_id"]], escaped)
            case "response.output_item.done", {"item": {"type": "message" | "reasoning"} as said}:
                # The drafts that follow must wait until Codex has passed this on.
                yield {"type": said["type"], "role": "assistant", "id": said["id"]}


def _is_of_interest(events: bytes) -> bool:
    """Text deltas, which are most of a stream, are never parsed."""
    return b"response.output_item." in events or b"_call_" in events


def _draft(call: Json, text: str) -> Json:
    return {"type": DRAFT, "call_id": call["call_id"], "text": text}
