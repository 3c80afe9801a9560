"""Puts a rollout's records among a thread's notifications. It does no input or output."""

from engine_codex.drafts import DRAFT
from omniloop.kit.native import Json

CALLS = ("function_call", "custom_tool_call", "tool_search_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
USAGE = "token_usage_record"

_MODEL_ITEMS = ("agentMessage", "reasoning")
_NOT_WAITING = (USAGE, DRAFT, *CALLS)
_BOUNDARIES = ("started", "counted", "ended")

_Mark = tuple[str, str | int] | None


class Interleaver:
    """Merges records and notifications into the order in which things happened.

    The file may be ahead of the pipe. Some moments appear in both, and serve as marks: a record is
    held until the notifications have reached its mark, or that of a later record.
    """

    def __init__(self) -> None:
        self._held: list[tuple[_Mark, Json]] = []
        self._reached: set[_Mark] = set()

    def merge(self, records: list[Json], notification: Json | None = None) -> list[Json]:
        """Returns what can be translated now. A record becomes a message of method "rollout"."""
        for record in records:
            mark = _mark_of_record(record)
            if mark or record.get("type") in (USAGE, DRAFT, *OUTPUTS):
                self._held.append((mark, record))
        merged = self._release_due()
        if notification is None:
            return merged
        mark = _mark_of_notification(notification)
        if mark and mark not in self._reached:
            if mark[0] in _BOUNDARIES:
                self._reached.clear()  # A provider may use an id again in its next reply.
            self._reached.add(mark)
            marks = [held for held, _ in self._held]
            if mark in marks:
                merged += self._release(marks.index(mark) + 1)
        return [*merged, notification, *self._release_due()]

    def _release_due(self) -> list[Json]:
        """Releases a reply's calls and its end once its text is out. Outputs wait for items."""
        due = 0
        for index, (mark, record) in enumerate(self._held):
            if mark and mark[0] in _BOUNDARIES:
                is_due = mark in self._reached
            else:
                is_due = index == due and (mark in self._reached or record["type"] in _NOT_WAITING)
            if is_due:
                due = index + 1
        return self._release(due)

    def _release(self, count: int) -> list[Json]:
        released: list[Json] = []
        for mark, record in self._held[:count]:
            if mark in self._reached and record["type"] == "task_started":
                released.clear()  # What is older is history, such as a subagent inherits.
            elif record["type"] in CALLS:
                self._reached.add(mark)
            released.append({"method": "rollout", "params": record})
        del self._held[:count]
        return released


def _mark_of_record(record: Json) -> _Mark:
    match record:
        case {"type": "task_started", "turn_id": str(turn)}:
            return "started", turn
        case {"type": "task_complete" | "turn_aborted", "turn_id": str(turn)}:
            return "ended", turn
        case {"type": "reasoning"} | {"type": "message", "role": "assistant"}:
            return "said", str(record.get("id"))
        case {"type": kind, "call_id": str(call)} if kind in CALLS:
            return "called", call
        case {"type": "token_count", "info": {"total_token_usage": {"total_tokens": int(total)}}}:
            return "counted", total
    return None


def _mark_of_notification(notification: Json) -> _Mark:
    match notification.get("method"), notification.get("params"):
        case "turn/started", {"turn": {"id": str(turn)}}:
            return "started", turn
        case "turn/completed", {"turn": {"id": str(turn)}}:
            return "ended", turn
        case "item/completed", {"item": {"id": str(item), "type": kind}} if kind in _MODEL_ITEMS:
            return "said", item
        case "item/started", {"item": {"id": str(item)}}:
            return "called", item
        case _, {"tokenUsage": {"total": {"totalTokens": int(total)}}}:
            return "counted", total
    return None
