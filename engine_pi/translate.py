"""Turns Pi's messages into reports. It is pure: its state comes from those messages alone."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from engine_pi import tools
from engine_pi.errors import code_of
from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    Billed,
    EngineText,
    Native,
    Notice,
    ReasoningDelta,
    ReplyDiscarded,
    ReplyDone,
    Report,
    TextDelta,
    TextDone,
    ToolCallDelta,
    ToolCallDone,
    ToolOutput,
    ToolResult,
    TurnBegan,
    TurnDone,
    TurnFailed,
)

NO_RUN = "omniloop_no_run"
"""The type of the driver's own message, which ends a turn in which Pi's agent never ran.

Pi sends nothing at the end of such a turn. Like `agent_settled`, the message has `aborted`.
"""

_NOISE = {
    *("turn_start", "turn_end", "agent_end", "tool_execution_start", "queue_update"),
    *("entry_appended", "thinking_level_changed", "session_info_changed", "compaction_start"),
    *("auto_retry_end", "summarization_retry_attempt_start", "summarization_retry_finished"),
}
_NOTHING_TO_COMPACT = ("Nothing to compact", "Already compacted")


def own_message(event: Json) -> Json | None:
    """Returns the message from our extension that this event carries, if it carries one."""
    if event.get("statusKey") != "omniloop":
        return None
    message: Json = json.loads(event["statusText"])
    return message


@dataclass
class _OpenCall:
    title: str = ""
    output: tools.LiveOutput = field(default_factory=tools.LiveOutput)


class Translator:
    """Translates for one process. A turn lasts from the start of Pi's agent until it settles."""

    def __init__(self) -> None:
        self._running = False
        self._checkpoint = ""
        self._error = ""
        self._hit_output_limit = False
        # A reply that ended badly stays open until Pi shows whether it will try again.
        self._undecided_reply: ReplyDone | None = None
        self._calls: dict[str, _OpenCall] = {}
        self._handlers: dict[str, Callable[[Json], Iterable[Report]]] = {
            "message_update": self._delta,
            "message_start": self._message_began,
            "message_end": self._message_ended,
            "tool_execution_update": self._tool_output,
            "tool_execution_end": self._tool_ended,
            "response": self._response,
            "agent_start": self._run_began,
            "agent_settled": self._turn_ended,
            NO_RUN: self._turn_ended,
            "auto_retry_start": self._retry,
            "summarization_retry_scheduled": self._retry,
            "compaction_end": self._compaction_ended,
            "extension_ui_request": self._extension_output,
            "extension_error": self._extension_error,
        }

    @property
    def running(self) -> bool:
        """Says whether Pi's agent is at work, or has accepted a prompt and is about to be."""
        return self._running

    def __call__(self, event: Json) -> Iterable[Report]:
        """Translates one event, or one response to a command."""
        kind = event["type"]
        if handler := self._handlers.get(kind):
            return handler(event)
        return () if kind in _NOISE else [Native(str(kind), event)]

    def _delta(self, event: Json) -> Iterable[Report]:
        delta = event["assistantMessageEvent"]
        match delta["type"]:
            case "text_delta":
                return (TextDelta(delta["contentIndex"], delta["delta"]),)
            case "thinking_delta":
                return (ReasoningDelta(delta["contentIndex"], delta["delta"]),)
            case "toolcall_start":
                return (ToolCallDelta(delta["contentIndex"], "", delta["id"], delta["toolName"]),)
            case "toolcall_delta":
                return (ToolCallDelta(delta["contentIndex"], delta["delta"]),)
        return ()

    def _message_began(self, event: Json) -> Iterator[Report]:
        if event["message"]["role"] == "user":
            yield from self._keep_undecided_reply()
        elif event["message"]["role"] == "assistant":
            yield from self._discard_undecided_reply("Pi tries again.")

    def _message_ended(self, event: Json) -> Iterator[Report]:
        message = event["message"]
        if message["role"] == "assistant":
            yield from self._reply_ended(message)
        elif message["role"] == "custom" and message.get("display"):
            content = message["content"]
            text = content if isinstance(content, str) else tools.text_of(content)
            yield EngineText(text) if self._running else Notice("background", text)

    def _reply_ended(self, message: Json) -> Iterator[Report]:
        reason = message["stopReason"]
        words = str(message.get("errorMessage") or "Unknown error")
        self._error = words if reason == "error" else ""
        self._hit_output_limit = reason == "length"
        if reason in ("error", "aborted"):
            self._undecided_reply = ReplyDone(interrupted=True)
            return
        # Blocks end here and not as they stream: until now, Pi may yet drop a finished call.
        for index, block in enumerate(message["content"]):
            if block["type"] == "toolCall":
                yield self._call(index, block)
            elif text := block.get(block["type"]):
                yield TextDone(index, text, reasoning=block["type"] == "thinking")
        yield Billed(_usage(message["usage"]))
        done = ReplyDone(message.get("responseModel", ""), max_tokens=self._hit_output_limit)
        if self._hit_output_limit and not self._calls:
            self._undecided_reply = done
        else:
            yield done

    def _call(self, index: int, block: Json) -> ToolCallDone:
        kind, title = tools.describe(block["name"], block["arguments"])
        self._calls[block["id"]] = _OpenCall(title)
        arguments = json.dumps(block["arguments"], ensure_ascii=False)
        paths = tools.paths_of(kind, title, block["arguments"])
        return ToolCallDone(index, block["id"], block["name"], arguments, kind, title, paths=paths)

    def _tool_output(self, event: Json) -> Iterator[Report]:
        call_id = event["toolCallId"]
        if (call := self._calls.get(call_id)) and (
            text := call.output.advance(event["partialResult"])
        ):
            yield ToolOutput(call_id, text)

    def _tool_ended(self, event: Json) -> Iterator[Report]:
        # A call that another tool made is a detail of that tool's result.
        if event.get("parentToolCallId"):
            return
        call_id, result = event["toolCallId"], event["result"]
        content = tools.content_of(result, self._calls.pop(call_id, _OpenCall()).title)
        yield ToolResult(call_id, content, bool(event["isError"]))
        if usage := result.get("usage"):
            yield Billed(_usage(usage))

    def _response(self, response: Json) -> Iterator[Report]:
        """Pi's responses show that a run is coming before `agent_start` does."""
        if "id" not in response:
            yield Native("response", response)
        elif response["success"] and response["command"] == "prompt":
            self._running |= response["data"]["disposition"] != "handled"
        elif response["success"] and response["command"] == "get_state":
            self._running |= bool(response["data"]["isStreaming"])

    def _run_began(self, _event: Json) -> Iterator[Report]:
        self._running = True
        yield TurnBegan()

    def _turn_ended(self, event: Json) -> Iterator[Report]:
        """Pi's event carries no outcome, so that comes from the last reply or compaction."""
        self._running = False
        self._calls.clear()
        yield from self._keep_undecided_reply()
        error, hit_output_limit = self._error, self._hit_output_limit
        self._error, self._hit_output_limit = "", False
        if event.get("aborted"):
            yield TurnDone("cancelled", self._checkpoint)
        elif error:
            yield TurnFailed(code_of(error), error, self._checkpoint)
        else:
            yield TurnDone("max_tokens" if hit_output_limit else "completed", self._checkpoint)

    def _retry(self, event: Json) -> Iterator[Report]:
        words = str(event["errorMessage"])
        if event["type"] == "auto_retry_start":
            yield from self._discard_undecided_reply(words)
        yield Notice("retry", f"Retry {event['attempt']} of {event['maxAttempts']}: {words}")

    def _compaction_ended(self, event: Json) -> Iterator[Report]:
        if event["willRetry"]:
            yield from self._discard_undecided_reply("The context was full.")
        else:
            yield from self._keep_undecided_reply()
        words = str(event.get("errorMessage") or "")
        if result := event.get("result"):
            if usage := result.get("usage"):
                yield Billed(_usage(usage))
            yield Notice("compaction", f"Compacted {result['tokensBefore']} tokens of context.")
        elif event["reason"] == "manual" and not any(s in words for s in _NOTHING_TO_COMPACT):
            self._error = words
        elif words:
            yield Notice("warning", words)

    def _extension_output(self, event: Json) -> Iterator[Report]:
        if (message := own_message(event)) and message["type"] == "checkpoint":
            self._checkpoint = message["entry"]
        elif event["method"] == "notify":
            is_warning = event.get("notifyType") in ("warning", "error")
            yield Notice("warning" if is_warning else "background", event["message"])

    def _extension_error(self, event: Json) -> Iterator[Report]:
        yield Notice("warning", f"Pi's extension {event['extensionPath']} failed: {event['error']}")

    def _keep_undecided_reply(self) -> Iterator[Report]:
        if done := self._undecided_reply:
            self._undecided_reply = None
            yield done

    def _discard_undecided_reply(self, reason: str) -> Iterator[Report]:
        if self._undecided_reply:
            self._undecided_reply = None
            yield ReplyDiscarded(reason)


def _usage(usage: Json) -> v1.Usage:
    return v1.Usage(
        input_tokens=usage["input"],
        output_tokens=usage["output"],
        cache_read_tokens=usage["cacheRead"],
        cache_write_tokens=usage["cacheWrite"],
        reasoning_tokens=usage.get("reasoning", 0),
        # A model with no known price costs nothing, in Pi's books.
        cost_usd=usage["cost"]["total"] or None,
    )
