"""Follows a thread's rollout: the file in which Codex records what the model said and was told.

Notifications leave out a call's name and arguments, every call that Codex refused, and the end of
each reply. Only a thread that was never resumed can be asked to send those. The rollout has them.
"""

import json
from collections.abc import Hashable
from contextlib import suppress
from pathlib import Path

from omniloop.kit.native import Json

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")
USAGE = "token_usage_record"

_MODEL_ITEMS = ("agentMessage", "reasoning")


class Rollout:
    """Reads the records that were added since the last read."""

    def __init__(self, path: Path, *, skip_existing: bool) -> None:
        self._path = path
        self._offset = path.stat().st_size if skip_existing and path.exists() else 0

    def read(self) -> list[Json]:
        """Each record's payload, with a "type". There is no file until the first turn."""
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                *lines, partial = file.read().split(b"\n")
                self._offset = file.tell() - len(partial)
        except OSError:
            return []
        records = []
        for line in lines:
            with suppress(ValueError, LookupError, TypeError, RecursionError):
                record = json.loads(line)
                records.append({"type": record["type"], **record["payload"]})
        return records


class Interleaver:
    """Puts records among the notifications, in the order in which things happened. It is pure.

    The file may be ahead of the pipe. Some moments appear in both, and serve as marks: a record is
    held until the notifications have reached its mark, or that of a later record.
    """

    def __init__(self) -> None:
        self._held: list[tuple[Hashable, Json]] = []
        self._reached: set[Hashable] = set()

    def merge(self, records: list[Json], notification: Json | None = None) -> list[Json]:
        """What can be translated now. A record comes as `{"method": "rollout", "params": ...}`."""
        for record in records:
            mark = _mark_of_record(record)
            if mark or record.get("type") in (USAGE, *OUTPUTS):
                self._held.append((mark, record))
        if notification is None:
            return self._release_reached() + self._release_free()
        if mark := _mark_of_notification(notification):
            self._reached.add(mark)
        before = self._release_reached()
        if notification.get("method") == "turn/completed":
            self._reached.clear()
        return [*before, notification, *self._release_free()]

    def _release_reached(self) -> list[Json]:
        start = end = 0
        for index, (mark, record) in enumerate(self._held):
            if mark in self._reached:
                end = index + 1
                if record.get("type") == "task_started":
                    start = index  # What is older is history, as a subagent inherits.
        return self._release(start, end)

    def _release_free(self) -> list[Json]:
        """A reply's calls and its end follow its text at once. Outputs wait for their items."""
        end = 0
        while end < len(self._held) and self._held[end][1].get("type") in (USAGE, *CALLS):
            end += 1
        return self._release(0, end)

    def _release(self, start: int, end: int) -> list[Json]:
        released = [{"method": "rollout", "params": record} for _, record in self._held[start:end]]
        del self._held[:end]
        return released


def _mark_of_record(record: Json) -> Hashable:
    match record:
        case {"type": "task_started", "turn_id": str(turn)}:
            return "started", turn
        case {"type": "task_complete" | "turn_aborted", "turn_id": str(turn)}:
            return "ended", turn
        case {"type": "reasoning"} | {"type": "message", "role": "assistant"}:
            return "said", str(record.get("id"))
        case {"type": "function_call" | "custom_tool_call", "call_id": str(call)}:
            return "called", call
        case {"type": "token_count", "info": {"total_token_usage": {"total_tokens": int(total)}}}:
            return "counted", total
    return None


def _mark_of_notification(notification: Json) -> Hashable:
    match notification.get("method"), notification.get("params"):
        case "turn/started", {"turn": {"id": str(turn)}}:
            return "started", turn
        case "turn/completed", {"turn": {"id": str(turn)}}:
            return "ended", turn
        case "item/completed", {"item": {"id": str(item), "type": kind}} if kind in _MODEL_ITEMS:
            return "said", item
        case _, {"item": {"id": str(item)}} | {"itemId": str(item)}:
            return "called", item
        case _, {"tokenUsage": {"total": {"totalTokens": int(total)}}}:
            return "counted", total
    return None
