"""One thread's notifications and rollout records in, reports out."""

from collections.abc import Iterator

from engine_codex import errors, tools
from engine_codex.drafts import DRAFT
from engine_codex.rollout import CALLS, OUTPUTS, USAGE
from omniloop import v1
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    Billed,
    Native,
    Notice,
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
"""Notifications that add nothing. Codex is asked not to send them."""

_READ_ELSEWHERE = ("thread/tokenUsage/updated", "serverRequest/resolved")
_TOOL_ITEMS = ("commandExecution", "fileChange", "mcpToolCall", "dynamicToolCall")
_ITEMS_IN_THE_ROLLOUT = ("userMessage", "imageView", "sleep", "functionCallOutput")
_ROUTINE_WARNINGS = (
    "Model metadata for",
    "Heads up: Long threads",
    "`--dangerously-bypass-hook-trust`",
)
_PLAN_MARKS = {"completed": "[x]", "inProgress": "[>]"}


class Translator:
    """Text comes from notifications. Calls and usage come from the rollout.

    A result comes from the call's item, which has the whole output and the diffs, or from the
    rollout if there is no item.
    """

    def __init__(self) -> None:
        self.model = ""
        """Set for a subagent, which need not use the session's model."""
        self.running_commands: set[str] = set()
        self._calls: dict[str, ToolCallDone] = {}
        self._drafts: dict[str, list[str]] = {}
        self._unanswered: set[str] = set()
        self._failed: set[str] = set()
        self._from_scripts: set[str] = set()
        self._in_background: set[str] = set()
        self._reply_is_open = False
        self._reply_is_billed = False

    def call(self, call_id: str) -> ToolCallDone | None:
        """A call of the open turn."""
        return self._calls.get(call_id)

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
                steps = (
                    f"{_PLAN_MARKS.get(s['status'], '[ ]')} {s['step']}" for s in params["plan"]
                )
                yield Notice("plan", "\n".join(filter(None, [params["explanation"], *steps])))
            case "mcpServer/startupStatus/updated":
                if params["error"]:
                    yield Notice("warning", params["error"])
            case "warning":
                if not params["message"].startswith(_ROUTINE_WARNINGS):
                    yield Notice("warning", params["message"])
            case _ if method not in NOISE and method not in _READ_ELSEWHERE:
                yield Native(str(method or message.get("type")), params or message)

    def _record(self, record: Json) -> Iterator[Report]:
        kind = record["type"]
        if kind == DRAFT:
            yield from self._draft(record["call_id"], record.get("name", ""), record["text"])
        elif kind in CALLS:
            if record["call_id"] not in self._unanswered:
                yield from self._open_reply()
                yield self._remember(tools.call_from_record(record))
        elif kind == USAGE:
            yield Billed(_usage(record["usage"]))
            self._reply_is_billed = True
            # A reply with no calls stays open: only the turn's end says if it was cut short.
            if self._unanswered:
                yield from self._close_reply()
        elif kind in OUTPUTS:
            yield from self._close_reply()
            if (call_id := record["call_id"]) in self._unanswered:
                result = tools.result_from_record(record, self._calls[call_id].name)
                result.is_error |= call_id in self._failed
                self._unanswered.remove(call_id)
                if tools.leaves_process_running(record):
                    self._in_background.add(call_id)
                yield result

    def _draft(self, call_id: str, name: str, text: str) -> Iterator[Report]:
        if name and call_id not in self._drafts:
            yield from self._open_reply()
            self._drafts[call_id] = []
        if call_id in self._drafts:
            self._drafts[call_id].append(text)
            yield ToolCallDelta(call_id, text, call_id, name)

    def _item_started(self, item: Json) -> Iterator[Report]:
        if item["type"] in ("agentMessage", "reasoning"):
            yield from self._open_reply()
        elif item["type"] == "contextCompaction":
            yield from self._close_reply()
        elif item["type"] in _TOOL_ITEMS:
            if item["id"] not in self._calls:
                self._from_scripts.add(item["id"])
                yield self._remember(tools.call_from_item(item))
                if not self._reply_is_open:
                    yield ReplyDone(self.model)
            if item["type"] == "commandExecution":
                self.running_commands.add(item["id"])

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
            case "collabAgentToolCall":
                if item["status"] == "failed":
                    self._failed.add(item["id"])
                elif item["tool"] in ("spawnAgent", "sendInput"):
                    for thread in item["receiverThreadIds"]:
                        yield _subagent(thread, item["id"], "", item["prompt"] or "")
            case "subAgentActivity":
                call = self._calls.get(item["id"])
                if call and call.name in ("spawn_agent", "followup_task"):
                    task = str(tools.parsed(call.arguments).get("message", ""))
                    yield _subagent(item["agentThreadId"], item["id"], item["agentPath"], task)
            case "contextCompaction":
                yield Notice("compaction", "Codex replaced the conversation with a summary.")
            case kind if kind not in _ITEMS_IN_THE_ROLLOUT:
                yield Native(f"item/{kind}", item)

    def _tool_completed(self, item: Json) -> Iterator[Report]:
        call_id = item["id"]
        self.running_commands.discard(call_id)
        if call_id in self._in_background:
            self._in_background.remove(call_id)
            command = tools.unwrapped(item["command"])
            yield Notice("background", f"`{command}` ended with exit code {item['exitCode']}.")
        elif call_id in self._unanswered:
            patch_failed = item["type"] == "fileChange" and item["status"] == "failed"
            if patch_failed and call_id not in self._from_scripts:
                return  # Only the rollout says why.
            result = tools.result_from_item(item)
            self._unanswered.remove(call_id)
            yield result

    def _output(self, call_id: str, text: str) -> Iterator[Report]:
        if call_id in self._unanswered:
            yield ToolOutput(call_id, text)
        elif len(self._in_background) == 1:
            # The model waits for a long command with further calls.
            for waiting in self._unanswered:
                if self._calls[waiting].name == "write_stdin":
                    yield ToolOutput(waiting, text)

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
            yield ReplyDone(self.model, max_tokens=outcome == "max_tokens", interrupted=not whole)
        if outcome == "completed":
            self._in_background |= self.running_commands
            for call_id in sorted(self.running_commands & self._unanswered):
                yield ToolResult(call_id, ["The command goes on in the background."])
        self._forget_reply()
        self._calls.clear()
        self._unanswered.clear()
        self._failed.clear()
        self._from_scripts.clear()
        yield end

    def _remember(self, call: ToolCallDone) -> ToolCallDone:
        self._calls[call.call_id] = call
        self._unanswered.add(call.call_id)
        if not call.arguments.startswith("".join(self._drafts.pop(call.call_id, ()))):
            call.key = (call.call_id, "as run")  # The draft is left unfinished, and so dropped.
        return call

    def _open_reply(self) -> Iterator[Report]:
        if self._reply_is_billed:
            yield from self._close_reply()
        self._reply_is_open, self._reply_is_billed = True, False

    def _close_reply(self) -> Iterator[Report]:
        if self._reply_is_open:
            self._forget_reply()
            yield ReplyDone(self.model)

    def _forget_reply(self) -> None:
        self._reply_is_open = False
        self._drafts.clear()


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
