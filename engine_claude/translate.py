"""Translates Claude Code's stream-json messages into reports. It does no input or output."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from engine_claude import replies, tools
from engine_claude.replies import Replies
from engine_claude.usage import Ledger
from omniloop.failures import Code, classify
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    EngineText,
    InSubagent,
    Native,
    Notice,
    Report,
    SubagentBegan,
    TurnBegan,
    TurnDone,
    TurnFailed,
)

_NOISE = frozenset(
    {
        *("keep_alive", "tool_progress", "thinking_tokens", "status"),
        *("task_progress", "task_updated", "session_state_changed", "commands_changed"),
        *("hook_started", "hook_progress", "hook_response", "permission_denied", "ui_invalidate"),
    }
)
_CODES_WITHOUT_STATUS = {
    "authentication_failed": Code.AUTH,
    "cloud_credential_error": Code.AUTH,
    "billing_error": Code.QUOTA,
    "rate_limit": Code.RATE_LIMIT,
    "api_error": Code.SERVER,  # an error event in the stream
}
# Only recent ones come again: a subagent that wakes, or a text that a compaction keeps.
_REMEMBERED = 1000


@dataclass
class Subagent:
    """Holds what the translator knows of a running subagent."""

    task_id: str
    replies: Replies
    calls: set[str] = field(default_factory=set)
    error: Json | None = None


class Translator:
    """Follows one Claude Code process.

    One of our turns may span several native ones: a late steer gets a turn of its own, and so
    does the news that background work has finished. Ours ends when no prompt is left unanswered.

    Its inputs are Claude Code's messages, and `expect`, `bill_subagent` and `stop_waiting`. The
    same inputs always give the same reports.
    """

    def __init__(self) -> None:
        self._in_turn = False
        self._checkpoint = ""
        self._background_tasks: frozenset[str] = frozenset()
        self._billed_counts: dict[str, int] = {}  # how many replies, by the subagent's task id
        self._ledger = Ledger()
        self._replies = Replies(self._ledger)
        self._subagents: dict[str, Subagent] = {}  # by the call that started each
        self._unanswered: set[str] = set()
        self._native_turn_open = False
        self._failure: TurnFailed | None = None
        self._blocked: TurnFailed | None = None
        self._reached_limit: Json | None = None  # A subscription's, for five hours or a week.
        self._engine_texts: deque[str] = deque(maxlen=_REMEMBERED)
        self._owes_own_turn = False

    @property
    def in_turn(self) -> bool:
        """Says whether one of our turns is open."""
        return self._in_turn

    @property
    def checkpoint(self) -> str:
        """Returns the id of the conversation's latest message, or "" if none has come."""
        return self._checkpoint

    @property
    def background_tasks(self) -> frozenset[str]:
        """Returns the ids of the commands and subagents that run in the background."""
        return self._background_tasks

    @property
    def awaits_own_turn(self) -> bool:
        """Says whether a turn has been reported that Claude Code has yet to begin by itself."""
        return self._in_turn and not self._native_turn_open and not self._unanswered

    def stop_waiting(self) -> list[Report]:
        """Ends the turn of `awaits_own_turn`, because Claude Code has not begun it in time."""
        self._owes_own_turn = False
        return [self._end(TurnDone())]

    def expect(self, uuid: str) -> None:
        """Notes that the driver is about to send a prompt or a steer under this id."""
        self._in_turn = True
        self._unanswered.add(uuid)

    def subagent_key(self, task_id: str | None) -> str | None:
        """Returns our reports' key for the running subagent that Claude Code calls `task_id`."""
        return next((key for key, it in self._subagents.items() if it.task_id == task_id), None)

    def caller_of(self, call_id: str) -> str | None:
        """Returns the key of the running subagent that made a call."""
        return next((key for key, it in self._subagents.items() if call_id in it.calls), None)

    def unbilled(self, task_id: str, recorded: Sequence[Json]) -> Sequence[Json]:
        """Picks a subagent's new replies from all that it has made. It may end, wake and go on."""
        return recorded[self._billed_counts.get(task_id, 0) :]

    def bill_subagent(self, task_id: str, recorded: Sequence[Json]) -> list[Report]:
        """Bills an ending subagent from its transcript, since the stream has no true counts."""
        if (key := self.subagent_key(task_id)) is None:
            return []
        new = self.unbilled(task_id, recorded)
        reports = [*self._subagents[key].replies.close()]
        reports += [self._ledger.bill(reply["usage"]) for reply in new]
        self._billed_counts[task_id] = self._billed_counts.pop(task_id, 0) + len(new)
        if len(self._billed_counts) > _REMEMBERED:
            del self._billed_counts[next(iter(self._billed_counts))]
        return [InSubagent(key, report) for report in reports]

    def __call__(self, message: Json) -> Iterable[Report]:
        kind = message["type"]
        if key := message.get("parent_tool_use_id"):
            return () if kind in _NOISE else self._in_subagent(key, message)
        if kind == "stream_event":
            event = message["event"]
            if event["type"] == "content_block_delta":
                return replies.delta(event)
            return self._replies.event(event)
        match kind:
            case "assistant":
                return self._assistant(message)
            case "user":
                self._checkpoint = message.get("uuid", self._checkpoint)
                return _tool_results(message)
            case "system":
                return self._system(message)
            case "command_lifecycle":
                return self._lifecycle(message["command_uuid"], message["state"])
            case "result":
                return self._result(message)
            case "rate_limit_event":
                limit = message["rate_limit_info"]
                self._reached_limit = limit if limit["status"] == "rejected" else None
                return ()
        return () if kind in _NOISE else [Native(kind, message)]

    def _assistant(self, message: Json) -> Iterator[Report]:
        uuid, body = message["uuid"], message["message"]
        if uuid in self._engine_texts:  # compaction repeats what it keeps
            return
        self._checkpoint = uuid
        if body["model"] != "<synthetic>":
            yield from self._replies.blocks(body, bool(message.get("aborted")))
            return
        self._engine_texts.append(uuid)
        if message.get("error"):
            failure = self._failure = _failure(message)  # The result tells if it was the end.
            if self._reached_limit and failure.code in (Code.RATE_LIMIT, Code.QUOTA):
                failure.code, failure.reset_at = Code.QUOTA, self._reached_limit.get("resetsAt")
        else:
            yield EngineText(_text(body))

    def _system(self, message: Json) -> Iterator[Report]:
        match message["subtype"]:
            case "init":
                self._native_turn_open = True
            case "status" if message.get("status") == "requesting":
                self._owes_own_turn = False
                if self._blocked:  # It was a steer, and the turn goes on without it.
                    yield Notice("warning", self._blocked.message)
                    self._blocked = None
                # Not at "init": after a resume there are turns in which nothing happens.
                yield from self._begin_own_turn(self._native_turn_open)
            case "informational" if "prompt_submit_outcome" in message:
                reason = message["prompt_submit_outcome"].get("reason") or "It gave no reason."
                words = f"A hook of the workspace kept the message from the model. {reason}"
                self._blocked = TurnFailed(Code.INVALID_REQUEST, words)
            case "api_retry":
                yield from self._replies.abandon()
                yield from _retry(message)
            case "compact_boundary":
                tokens = message["compact_metadata"]["pre_tokens"]
                yield Notice("compaction", f"Compacted a conversation of {tokens} tokens.")
            case "status" if message.get("compact_result") == "failed":
                yield Notice("warning", f"Compaction failed: {message.get('compact_error')}")
            case "background_tasks_changed":
                self._background_tasks = frozenset(task["task_id"] for task in message["tasks"])
            case "task_started":
                yield from self._task_started(message)
            case "task_notification":
                yield from self._task_ended(message)
            case unknown if unknown not in _NOISE:
                yield Native(f"system/{unknown}", message)

    def _lifecycle(self, uuid: str, state: str) -> Iterator[Report]:
        if uuid not in self._unanswered or state == "queued":
            return
        if state == "started":
            self._native_turn_open = True
            return
        # A prompt that is cancelled while it waits gets no result.
        self._unanswered.remove(uuid)
        if not self._unanswered and not self._native_turn_open:
            yield self._end(TurnDone("completed" if state == "completed" else "cancelled"))

    def _result(self, result: Json) -> Iterator[Report]:
        end = _outcome(result, self._failure)
        if self._blocked and end == TurnDone():  # Claude Code calls that a success.
            end = self._blocked
        self._unanswered.difference_update(result.get("user_message_uuids") or ())
        self._native_turn_open = False
        self._failure = self._blocked = None
        yield from self._replies.close()
        yield self._ledger.settle(result, subagents_running=bool(self._subagents))
        if self._in_turn and not self._unanswered:
            goes_on, self._owes_own_turn = self._owes_own_turn and end == TurnDone(), False
            yield self._end(end)
            yield from self._begin_own_turn(goes_on)
        elif isinstance(end, TurnFailed):
            yield Notice("warning", end.message)

    def _begin_own_turn(self, is_due: bool) -> Iterator[Report]:
        """Reports the turn early, or a prompt that is sent meanwhile would seem to be its cause."""
        if is_due and not self._in_turn:
            self._in_turn = True
            yield TurnBegan()

    def _end(self, end: TurnDone | TurnFailed) -> Report:
        self._in_turn = False
        end.checkpoint = self._checkpoint
        return end

    def _task_started(self, task: Json) -> Iterator[Report]:
        if task["task_type"] != "local_agent":
            return
        call_id = task.get("tool_use_id", "")
        key = call_id or task["task_id"]
        parent = self.caller_of(call_id)
        yield SubagentBegan(key, call_id, task["description"], task.get("prompt", ""), parent)
        self._subagents[key] = Subagent(task["task_id"], Replies(self._ledger))

    def _task_ended(self, task: Json) -> Iterator[Report]:
        status, summary = task["status"], task["summary"]
        if key := self.subagent_key(task["task_id"]):
            subagent = self._subagents.pop(key)
            end: Report = TurnDone("completed" if status == "completed" else "cancelled")
            if status == "failed":
                end = _subagent_failure(subagent.error, summary)
            yield from (InSubagent(key, report) for report in (*subagent.replies.close(), end))
        if (
            task["task_id"] in self._background_tasks
            or task.get("reason") == "unfinished_at_resume"
        ):
            yield Notice("background", f"Background task {status}: {summary}")
            if status != "stopped" and not task.get("owned_by_subagent"):
                self._owes_own_turn = True
                yield from self._begin_own_turn(is_due=True)

    def _in_subagent(self, key: str, message: Json) -> list[Report]:
        subagent = self._subagents.get(key)
        if subagent is None or message["type"] not in ("assistant", "user"):
            is_mark = message["type"] == "user" and not _tool_results(message)
            return [] if is_mark else [Native(message["type"], message)]
        body = message["message"]
        reports: list[Report] = []
        if message["type"] == "user":
            reports += [*subagent.replies.close(), *_tool_results(message)]
        elif message.get("error"):
            subagent.error = message
        else:
            subagent.calls.update(block["id"] for block in body["content"] if "id" in block)
            reports += subagent.replies.blocks(body, bool(message.get("aborted")))
        return [InSubagent(key, report) for report in reports]


def _tool_results(message: Json) -> list[Report]:
    """The other `user` messages are Claude Code's own: summaries, nudges, marks of a cancel."""
    content = message["message"]["content"]
    return [
        tools.result(block, message.get("tool_use_result"))
        for block in ([] if isinstance(content, str) else content)
        if block["type"] == "tool_result"
    ]


def _text(body: Json) -> str:
    return "\n".join(block["text"] for block in body["content"])


def _retry(message: Json) -> Iterator[Report]:
    status = message.get("error_status")
    # After a 401 it only waits to see whether its key changes.
    if status != 401:
        cause = f"HTTP {status}" if status else "a connection error"
        attempt = f"{message['attempt']} of {message['max_retries']}"
        yield Notice("retry", f"The model call failed with {cause}. Retry {attempt}.")


def _failure(message: Json) -> TurnFailed:
    """Translates the message that Claude Code writes in place of a reply that it could not get."""
    words, status = _text(message["message"]), message.get("api_error_status")
    kind = message.get("api_error_type") if message["error"] == "unknown" else message["error"]
    code = None if status else _CODES_WITHOUT_STATUS.get(kind or "")
    if message["message"].get("stop_reason") == "refusal":
        code = Code.REFUSAL
    return TurnFailed(code or classify(status, words), words)


def _subagent_failure(error: Json | None, summary: str) -> TurnFailed:
    """A subagent's error has lost its status, which only the summary of its task tells."""
    if error is None:
        return TurnFailed(Code.ENGINE_ERROR, summary)
    statuses = re.findall(r", HTTP (\d{3})\b", summary)
    return _failure({**error, "api_error_status": int(statuses[-1])} if statuses else error)


def _outcome(result: Json, failure: TurnFailed | None) -> TurnDone | TurnFailed:
    """`subtype` is no guide: a failed model call is a "success", and a cancel is an error."""
    if (result.get("terminal_reason") or "").startswith("aborted"):
        return TurnDone("cancelled")
    if result.get("api_error") == "max_output_tokens":
        return TurnDone("max_tokens")
    if not result["is_error"]:
        return TurnDone()
    words = result.get("result") or "; ".join(result.get("errors") or [result["subtype"]])
    return failure or TurnFailed(Code.ENGINE_ERROR, words)
