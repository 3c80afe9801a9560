"""Translates a session's events into ACP's session updates."""

import json
import os.path
import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from omniloop import v1
from omniloop.client import text_of
from omniloop.content.text import fenced

Json = dict[str, Any]

_KINDS = {
    v1.TOOL_KIND_SHELL: "execute",
    v1.TOOL_KIND_READ: "read",
    v1.TOOL_KIND_EDIT: "edit",
    v1.TOOL_KIND_SEARCH: "search",
}
_PLAN_STATES = {
    v1.PLAN_ITEM_STATE_IN_PROGRESS: "in_progress",
    v1.PLAN_ITEM_STATE_COMPLETED: "completed",
}
_HUNK_HEADER = re.compile(r"^@@.*\n?", re.MULTILINE)
_LIVE_OUTPUT_CHARACTERS = 4000  # Each update replaces the last, so it holds only the end.


class Updates:
    """Translates one session's log, in order. `context_window` is 0 if it is not known."""

    def __init__(self, cwd: str) -> None:
        self.context_window = 0
        self._cwd = cwd
        self._streamed: set[str] = set()
        self._output: dict[str, str] = {}

    def of_all(self, events: Sequence[v1.Event]) -> Iterator[Json]:
        """Yields the updates for a batch, in which neighbouring deltas of one block are joined."""
        for block, group in groupby(events, _block_of_delta):
            if block:
                kind, message_id, _ = block
                self._streamed.add(message_id)
                text = "".join(it.chunk.text_delta or it.chunk.reasoning_delta for it in group)
                yield _chunk(kind, text, message_id)
            else:
                yield from (update for event in group for update in self._of(event))

    def _of(self, event: v1.Event) -> Iterator[Json]:
        match event.WhichOneof("kind"):
            case "message":
                yield from self._message(event.message)
            case "attempt_discarded" if event.attempt_discarded.message_id in self._streamed:
                # ACP cannot take text back.
                yield said(f"The reply above was dropped. {event.attempt_discarded.reason}")
            case "tool_output":
                call_id = event.tool_output.tool_call_id
                text = self._output.get(call_id, "") + event.tool_output.text
                self._output[call_id] = text = text[-_LIVE_OUTPUT_CHARACTERS:]
                yield _progress(call_id, "in_progress", [_code(text)])
            case "plan":
                yield {"sessionUpdate": "plan", "entries": list(map(_entry, event.plan.items))}
            case "notice" if event.notice.kind != "plan":
                yield _chunk("agent_thought_chunk", f"{event.notice.text}\n\n")
            case "subagent_started":
                words = f"A subagent has begun: {event.subagent_started.title}\n\n"
                yield _chunk("agent_thought_chunk", words)
            case "turn_ended":
                self._streamed.clear()

    def _message(self, message: v1.Message) -> Iterator[Json]:
        if message.role == v1.ROLE_USER:
            images = ["[an image]" for block in message.content if block.HasField("image")]
            yield _chunk("user_message_chunk", " ".join([text_of(message), *images]), message.id)
        elif message.role == v1.ROLE_TOOL:
            yield self._result(message)
        else:
            for block in message.content:
                if block.HasField("tool_call"):
                    yield _call(block.tool_call)
                elif message.id not in self._streamed and (block.text or block.reasoning):
                    kind = "agent_message_chunk" if block.text else "agent_thought_chunk"
                    yield _chunk(kind, block.text or block.reasoning, message.id)
            usage = message.usage
            used = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens
            if used and self.context_window:
                used += usage.output_tokens
                yield {"sessionUpdate": "usage_update", "used": used, "size": self.context_window}

    def _result(self, message: v1.Message) -> Json:
        self._output.pop(message.tool_call_id, None)
        content = [
            change
            for diff in (block.diff for block in message.content if block.HasField("diff"))
            for change in changes_in(os.path.join(self._cwd, diff.path), diff.unified_diff)  # noqa: PTH118
        ]
        if not content and (text := text_of(message)):
            content = [_code(text)]
        status = "failed" if message.is_error else "completed"
        return _progress(message.tool_call_id, status, content)


def said(words: str) -> Json:
    """Returns a remark of omniloop's own, as a paragraph of the agent's reply."""
    return _chunk("agent_message_chunk", f"\n\n{fenced(words)}\n\n")


def changes_in(path: str, diff: str) -> Iterator[Json]:
    """Yields each hunk of a diff as the old and the new text that ACP takes."""
    header, *hunks = _HUNK_HEADER.split(diff)
    is_new = header.startswith("--- /dev/null")
    for hunk in hunks or ([""] if header.startswith("--- ") else [header]):
        lines = re.findall(r"^([-+ ])(.*)(\n\\.*|\n?)", hunk, re.MULTILINE)
        old, new = (
            "".join(text + "\n" * (end == "\n") for mark, text, end in lines if mark != other)
            for other in "+-"
        )
        yield {"type": "diff", "path": path, "oldText": None if is_new else old, "newText": new}


def call_fields(
    name: str, title: str, kind: v1.ToolKind.ValueType, arguments: str, paths: Sequence[str]
) -> Json:
    """Returns what describes a tool call, in its start and in a request for permission."""
    try:
        raw_input = json.loads(arguments, parse_constant=str)
    except (ValueError, RecursionError):
        raw_input = arguments
    return {
        "title": title if title and kind == v1.TOOL_KIND_SHELL else f"{name} {title}".strip(),
        "kind": _KINDS.get(kind, "other"),
        "rawInput": raw_input,
        "locations": [{"path": path} for path in paths],
    }


def _block_of_delta(event: v1.Event) -> tuple[str, str, int] | None:
    chunk = event.chunk
    if not (chunk.text_delta or chunk.reasoning_delta):
        return None
    kind = "agent_message_chunk" if chunk.text_delta else "agent_thought_chunk"
    return kind, chunk.message_id, chunk.index


def _chunk(kind: str, text: str, message_id: str = "") -> Json:
    update = {"sessionUpdate": kind, "content": {"type": "text", "text": text}}
    return {**update, "messageId": message_id} if message_id else update


def _call(call: v1.ToolCall) -> Json:
    fields = call_fields(call.name, call.title, call.kind, call.arguments, call.paths)
    return {"sessionUpdate": "tool_call", "toolCallId": call.id, "status": "in_progress", **fields}


def _progress(call_id: str, status: str, content: list[Json]) -> Json:
    fields = {"toolCallId": call_id, "status": status, "content": content}
    return {"sessionUpdate": "tool_call_update", **fields}


def _code(text: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": fenced(text)}}


def _entry(item: v1.PlanItem) -> Json:
    status = _PLAN_STATES.get(item.state, "pending")
    return {"content": item.text, "priority": "medium", "status": status}
