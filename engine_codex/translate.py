"""Turns a thread's notifications and rollout records into reports. It does no input or output."""

from collections.abc import Iterator

from engine_codex import errors, tools
from engine_codex.calls import TurnCalls
from engine_codex.drafts import DRAFT
from engine_codex.interleave import CALLS, OUTPUTS, USAGE
from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    Billed,
    Native,
    Notice,
    Plan,
    ReasoningDelta,
    ReplyDiscarded,
    ReplyDone,
    Report,
    SubagentBegan,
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

NOISE = frozenset(
    {
        "account/rateLimits/updated",
        "account/updated",
        "configWarning",
        "item/commandExecution/terminalInteraction",
        "item/reasoning/summaryPartAdded",
        "remoteControl/status/changed",
        "skills/changed",
        "thread/deleted",
        "thread/goal/cleared",
        "thread/readState/changed",
        "thread/settings/updated",
        "thread/started",
        "thread/status/changed",
        "turn/diff/updated",
    }
)
"""These notifications add nothing, so Codex is asked not to send them."""

OUR_HOOKS = "sessionFlags"
"""Codex gives this as the source of a hook that its command line names."""

_READ_ELSEWHERE = ("thread/tokenUsage/updated", "serverRequest/resolved")
_TOOL_ITEMS = ("commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall")
_ITEMS_IN_THE_ROLLOUT = ("userMessage", "imageView", "sleep", "functionCallOutput")
_ROUTINE_WARNINGS = (
    "Model metadata for",
    "Heads up: Long threads",
    "`--dangerously-bypass-hook-trust`",
)
_PLAN_STATES = {"completed": "completed", "inProgress": "in_progress"}

_Command = tuple[str, str | None]
"""A running command is known by its call's id, which may repeat, and by its process's id."""


class Translator:
    """Translates one thread. It takes text from notifications, and calls and usage from records.

    A result comes from the call's item, which has the whole output and the diffs, or from the
    rollout if there is no item. `model` names a subagent's model, which need not be the session's.
    """

    def __init__(self, model: str = "") -> None:
        self._model = model
        self._calls = TurnCalls()
        self._running: set[_Command] = set()
        self._in_background: set[_Command] = set()
        self._reply_is_open = False
        self._reply_is_billed = False

    @property
    def has_running_commands(self) -> bool:
        """Says whether a command of this turn, or of an earlier one, is still running."""
        return bool(self._running)

    @property
    def is_in_reply(self) -> bool:
        """Says whether the model's reply has begun and has not yet been reported as done."""
        return self._reply_is_open

    def call(self, native_id: str, request: Json) -> ToolCallDone | None:
        """Returns the call that one of Codex's requests is about, if that can be told."""
        call = self._calls.find(native_id, request)
        if call is None and "grantRoot" in request:
            # A request about a patch does not say which. Codex runs one patch at a time.
            started = (each for each in self._calls.unanswered(native_id) if each.item)
            call = next((each for each in started if "changes" in (each.item or ())), None)
        return call.report if call else None

    def __call__(self, message: Json) -> Iterator[Report]:
        method, params = message.get("method"), message.get("params", {})
        match method:
            case "item/agentMessage/delta":
                yield TextDelta(params["itemId"], params["delta"])
            case "item/reasoning/summaryTextDelta":
                yield ReasoningDelta((params["itemId"], params["summaryIndex"]), params["delta"])
            case "item/reasoning/textDelta":
                key = (params["itemId"], "content", params["contentIndex"])
                yield ReasoningDelta(key, params["delta"])
            case "item/commandExecution/outputDelta":
                yield from self._output(params["itemId"], params["delta"])
            case "rollout":
                yield from self._record(params)
            case "item/started":
                yield from self._item_started(params["item"])
            case "item/completed":
                yield from self._item_completed(params["item"])
            case "turn/started":
                self._forget_reply()
                yield TurnBegan()
            case "turn/completed":
                yield from self._turn_completed(params["turn"])
            case _:
                yield from self._remark(message, params)

    def _remark(self, message: Json, params: Json) -> Iterator[Report]:
        match method := message.get("method"):
            case "error":
                if params["willRetry"]:  # The last error comes again in the turn's end.
                    _, words = errors.explain(params["error"])
                    self._forget_reply()
                    yield ReplyDiscarded(words)
                    yield Notice("retry", f"{params['error']['message']}: {words}")
            case "turn/plan/updated":
                steps = [(it["step"], _PLAN_STATES.get(it["status"], "")) for it in params["plan"]]
                yield Plan(steps, params["explanation"] or "")
            case "mcpServer/startupStatus/updated":
                if params["error"]:
                    yield Notice("warning", params["error"])
            case "warning":
                if not params["message"].startswith(_ROUTINE_WARNINGS):
                    yield Notice("warning", params["message"])
            case "hook/started" | "hook/completed" if _is_our_routine_hook(params["run"]):
                pass
            case _ if method not in NOISE and method not in _READ_ELSEWHERE:
                yield Native(str(method or message.get("type")), params or message)

    def _record(self, record: Json) -> Iterator[Report]:
        kind = record["type"]
        if kind == DRAFT:
            yield from self._draft(record["call_id"], record.get("name", ""), record["text"])
        elif kind in CALLS:
            if not any(call.is_from_script for call in self._calls.unanswered(record["call_id"])):
                yield from self._open_reply()
                yield self._calls.add(tools.call_from_record(record)).report
        elif kind == USAGE:
            yield Billed(_usage(record["usage"]))
            self._reply_is_billed = True
            # A reply with no calls stays open: only the turn's end says if it was cut short.
            if self._calls.unanswered():
                yield from self._close_reply()
        elif kind in OUTPUTS:
            yield from self._close_reply()
            if call := self._calls.take_for_output(record["call_id"]):
                if process := tools.process_left_running(record):
                    self._in_background |= self._running & {(record["call_id"], process)}
                yield self._calls.answer(call, tools.result_from_record(record, call.report.name))

    def _draft(self, native_id: str, name: str, text: str) -> Iterator[Report]:
        if name:
            yield from self._open_reply()
            self._calls.begin_draft(native_id)
        if (call_id := self._calls.extend_draft(native_id, text)) is not None:
            yield ToolCallDelta(call_id, text, call_id, name)

    def _item_started(self, item: Json) -> Iterator[Report]:
        if item["type"] in ("agentMessage", "reasoning"):
            yield from self._open_reply()
        elif item["type"] == "contextCompaction":
            yield from self._close_reply()
        elif item["type"] in _TOOL_ITEMS:
            if not self._calls.with_id(item["id"]):
                yield self._calls.add(tools.call_from_item(item), is_from_script=True).report
                if not self._reply_is_open:
                    yield ReplyDone(self._model)
            if call := self._calls.find(item["id"], item):
                call.item = item
            if item["type"] == "commandExecution":
                self._running.add(_command(item))

    def _item_completed(self, item: Json) -> Iterator[Report]:
        match item["type"]:
            case "agentMessage":
                yield TextDone(item["id"], item["text"])
            case "reasoning":
                for index, text in enumerate(item["summary"]):
                    yield TextDone((item["id"], index), text, reasoning=True)
                for index, text in enumerate(item["content"]):
                    yield TextDone((item["id"], "content", index), text, reasoning=True)
            case kind if kind in _TOOL_ITEMS:
                yield from self._tool_completed(item)
            case "collabAgentToolCall" | "subAgentActivity":
                yield from self._subagent_item(item)
            case "contextCompaction":
                yield Notice("compaction", "Codex replaced the conversation with a summary.")
            case kind if kind not in _ITEMS_IN_THE_ROLLOUT:
                yield Native(f"item/{kind}", item)

    def _subagent_item(self, item: Json) -> Iterator[Report]:
        call = self._calls.find(item["id"], item)
        call_id = call.report.call_id if call else item["id"]
        if item["type"] == "subAgentActivity":
            # It may come after the call's output, and says nothing of what the call asked for.
            made = [each.report for each in ([call] if call else self._calls.with_id(item["id"]))]
            if giving := [each for each in made if each.name in ("spawn_agent", "followup_task")]:
                task = str(tools.parsed(giving[-1].arguments).get("message", ""))
                yield _subagent(item["agentThreadId"], giving[-1].call_id, item["agentPath"], task)
        elif item["status"] == "failed":
            if call:
                call.has_failed = True
        elif item["tool"] in ("spawnAgent", "sendInput"):
            for thread in item["receiverThreadIds"]:
                yield _subagent(thread, call_id, "", item["prompt"] or "")

    def _tool_completed(self, item: Json) -> Iterator[Report]:
        command = _command(item)
        self._running.discard(command)
        if command in self._in_background:
            self._in_background.remove(command)
            words = tools.unwrapped(item["command"])
            yield Notice("background", f"`{words}` ended with exit code {item['exitCode']}.")
        elif call := self._calls.find(item["id"], item):
            patch_failed = item["type"] == "fileChange" and item["status"] == "failed"
            # Only the rollout says why a patch failed.
            if call.is_from_script or not patch_failed:
                yield self._calls.answer(call, tools.result_from_item(item))

    def _output(self, native_id: str, text: str) -> Iterator[Report]:
        started = [call for call in self._calls.unanswered(native_id) if call.item]
        if len(started) == 1:
            yield ToolOutput(started[0].report.call_id, text)
        elif not started and len(self._in_background) == 1:
            # The model waits for a long command with further calls.
            for waiting in self._calls.unanswered():
                if waiting.report.name == "write_stdin":
                    yield ToolOutput(waiting.report.call_id, text)

    def _turn_completed(self, turn: Json) -> Iterator[Report]:
        end: Report
        if turn["status"] == "interrupted":
            end = TurnDone("cancelled", turn["id"])
        elif turn["status"] != "failed":
            end = TurnDone("completed", turn["id"])
        elif errors.hit_output_limit(turn["error"]):
            end = TurnDone("max_tokens", turn["id"])
        else:
            end = TurnFailed(*errors.explain(turn["error"]), turn["id"])
        outcome = end.outcome if isinstance(end, TurnDone) else "failed"
        if self._reply_is_open:
            whole = self._reply_is_billed or outcome in ("completed", "max_tokens")
            yield ReplyDone(self._model, max_tokens=outcome == "max_tokens", interrupted=not whole)
        if outcome == "completed":
            self._in_background |= self._running
            for call in self._calls.unanswered():
                if call.item and _command(call.item) in self._running:
                    words = "The command goes on in the background."
                    yield ToolResult(call.report.call_id, [words])
        self._forget_reply()
        self._calls = TurnCalls()
        yield end

    def _open_reply(self) -> Iterator[Report]:
        if self._reply_is_billed:
            yield from self._close_reply()
        self._reply_is_open, self._reply_is_billed = True, False

    def _close_reply(self) -> Iterator[Report]:
        if self._reply_is_open:
            self._forget_reply()
            yield ReplyDone(self._model)

    def _forget_reply(self) -> None:
        self._reply_is_open = False
        self._calls.drop_drafts()


def _command(item: Json) -> _Command:
    return item["id"], item.get("processId")


def _is_our_routine_hook(run: Json) -> bool:
    return bool(run["source"] == OUR_HOOKS and run["status"] != "failed")


def _subagent(thread: str, call_id: str, name: str, task: str) -> SubagentBegan:
    return SubagentBegan(thread, call_id, name or task.partition("\n")[0], task)


def _usage(usage: Json) -> v1.Usage:
    read, written = usage["cached_input_tokens"], usage["cache_write_input_tokens"]
    return v1.Usage(
        input_tokens=max(usage["input_tokens"] - read - written, 0),
        output_tokens=usage["output_tokens"],
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=usage["reasoning_output_tokens"],
    )
