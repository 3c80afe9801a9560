"""Turns the plugin's notifications into reports. It uses no process, file or clock."""

import base64
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from engine_inprocess.tools import finished_call
from omniloop.content.usage import dsh_usage
from omniloop.failures import Code, classify
from omniloop.kit.native import Json
from omniloop.kit.reports import (
    Billed,
    Diff,
    EngineText,
    Image,
    InSubagent,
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
    ToolOutput,
    ToolResult,
    TurnBegan,
    TurnDone,
    TurnFailed,
)

PROMPT_SENT: Json = {"method": "sent", "params": {}}
"""The driver puts this among the notifications when it sends a prompt.

A turn that ends between this and the plugin's "received" is not the answer to that prompt.
"""

# These events say nothing new to a host.
_BOOKKEEPING = re.compile(
    r"(step|session|request|approval|sandbox|subagent|job)/.*|turn/start|tool/call"
    r"|developer/message|llm/retry-started|command/run|compaction/(start|prune)"
)
# Some failures have a code of dsh's but no HTTP status. None means that no answer came at all.
_STATUS_BY_CODE = {
    "AUTH": 401,
    "INVALID_CREDENTIAL": 401,
    "MISSING_CREDENTIAL": 401,
    "QUOTA": 402,
    "RATE_LIMIT": 429,
    "INVALID_REQUEST": 400,
    "UNSUPPORTED_CONTENT": 400,
    "UNSUPPORTED_REASONING_EFFORT": 400,
    "SERVER": 500,
    "EMPTY_RESPONSE": 500,
    "PI_AI_ERROR": 500,
    "TIMEOUT": None,
    "TRANSPORT": None,
    "STREAM_CLOSED": None,
}
_BACKGROUND_SOURCES = ("subagent-settled", "tool-jobs")


class Translator:
    """Translates one conversation: its own agent and its subagents."""

    def __init__(self) -> None:
        self._own = _AgentTranslator()
        self._subagents: dict[str, _AgentTranslator] = {}
        self._live_subagents: set[str] = set()
        self._prompt_on_its_way = False

    @property
    def has_background_work(self) -> bool:
        """Says whether a subagent or a command is still at work."""
        return bool(self._live_subagents or self._own.jobs)

    def translate(self, message: Json) -> Iterator[Report]:
        """Yields the reports for one notification."""
        method, params = message["method"], message["params"]
        if "subagent" in params:
            yield from self._in_subagent(params["subagent"], method, params)
        elif method in (PROMPT_SENT["method"], "received"):
            self._prompt_on_its_way = method != "received"
        elif method == "began":
            yield TurnBegan()
        elif method == "ended":
            outcome = self._own.take_outcome()
            if not self._prompt_on_its_way:
                yield replace(outcome, checkpoint=str(params["checkpoint"]))
        else:
            yield from self._own.translate(method, params)

    def _in_subagent(self, key: str, method: str, params: Json) -> Iterator[Report]:
        if method == "subagent":
            self._live_subagents.add(key)
            if key not in self._subagents:
                task = params.get("arguments", {})
                yield SubagentBegan(
                    key,
                    params.get("callId", ""),
                    task.get("description", ""),
                    task.get("prompt") or task.get("message", ""),
                    params["parent"] if params["parent"] in self._subagents else None,
                )
                self._subagents[key] = _AgentTranslator()
        elif method == "disposed":
            self._live_subagents.discard(key)
        elif (agent := self._subagents.get(key)) is not None:
            reports = list(agent.translate(method, params))
            if params.get("type") == "turn/start":
                reports.append(TurnBegan())
            elif params.get("type") == "turn/end":
                reports.append(agent.take_outcome())
            yield from (InSubagent(key, report) for report in reports)


class _AgentTranslator:
    """Translates what one agent does within its turns."""

    def __init__(self) -> None:
        self.jobs: set[str] = set()
        self._outcome: TurnDone | TurnFailed = TurnDone()
        self._block_of_call: dict[str, int] = {}
        self._finish: Json = {}
        self._details: defaultdict[str, list[Image | Diff]] = defaultdict(list)
        self._failed_commands: set[str] = set()

    def take_outcome(self) -> TurnDone | TurnFailed:
        outcome, self._outcome = self._outcome, TurnDone()
        self._details.clear()
        self._failed_commands.clear()
        return outcome

    def translate(self, method: str, params: Json) -> Iterator[Report]:
        match method:
            case "chunk":
                yield from self._chunk(params["chunk"])
            case "event":
                yield from self._event(params["type"], params["data"])
            case "output":
                yield ToolOutput(params["callId"], params["text"])
            case "change":
                self._details[params["callId"]].append(Diff(params["path"], params["diff"]))
            case "failed":
                self._failed_commands.add(params["callId"])
            case "image":
                image = Image(params["mediaType"], base64.b64decode(params["data"]))
                self._details[params["callId"]].append(image)
            case _:
                yield Native(method, params)

    def _chunk(self, chunk: Json) -> Iterator[Report]:
        match chunk["type"]:
            case "text-delta":
                yield TextDelta(chunk["index"], chunk["text"])
            case "reasoning-delta":
                yield ReasoningDelta(chunk["index"], chunk["text"])
            case "tool-call-delta":
                name = chunk.get("name", "")
                yield ToolCallDelta(chunk["index"], chunk["argumentsDelta"], chunk["id"], name)
            case "block-end":
                block = chunk["block"]
                if block["type"] == "tool-call":
                    # It is not finished yet: dsh drops the calls of a reply that is cut short.
                    self._block_of_call[block["id"]] = chunk["index"]
                else:
                    yield TextDone(chunk["index"], block["text"], block["type"] == "reasoning")
            case "finish":
                self._finish = chunk["reason"]
            case "block-start" | "usage":
                pass
            case unknown:
                yield Native(f"chunk/{unknown}", chunk)

    def _event(self, kind: str, data: Json) -> Iterator[Report]:
        match kind:
            case "assistant/message":
                yield from self._reply(data)
            case "assistant/attempt":
                finish, _ = self._take_reply()
                yield ReplyDiscarded(finish.get("failure", {}).get("message", "It was cut short."))
            case "tool/result":
                yield self._result(data["message"])
            case "turn/end":
                self._outcome = _outcome(data["reason"])
            case "command/done" if data["kind"] == "error":
                self._outcome = TurnFailed(Code.ENGINE_ERROR, data["text"])
            case "job/registered":
                self.jobs.add(data["jobId"])
            case "job/settled":
                self.jobs.discard(data["jobId"])
            case _ if not _BOOKKEEPING.fullmatch(kind):
                yield from _remarks(kind, data)

    def _take_reply(self) -> tuple[Json, dict[str, int]]:
        taken = self._finish, self._block_of_call
        self._finish, self._block_of_call = {}, {}
        return taken

    def _reply(self, data: Json) -> Iterator[Report]:
        finish, block_of_call = self._take_reply()
        for block in data["message"]["content"]:
            if block["type"] == "tool-call":
                yield finished_call(block_of_call.get(block["id"], block["id"]), block)
        yield from _billed(data)
        yield ReplyDone(
            max_tokens=finish.get("kind") == "max-tokens",
            interrupted=data.get("interrupted", False),
        )

    def _result(self, message: Json) -> ToolResult:
        call_id = message["toolCallId"]
        texts = [block["text"] for block in message["content"] if block["type"] == "text"]
        details = self._details.pop(call_id, [])
        failed = message.get("isError") or call_id in self._failed_commands
        self._failed_commands.discard(call_id)
        return ToolResult(call_id, [*texts, *details], failed)


def _remarks(kind: str, data: Json) -> Iterator[Report]:
    match kind:
        case "llm/retry":
            attempt = f"{data['retry']} of {data['maxRetries']}"
            yield Notice("retry", f"Retry {attempt}: {data['failure']['message']}")
        case "command/done":
            if data.get("text"):
                yield EngineText(data["text"])
        case "compaction/summary":
            yield from _billed(data)
            yield Notice("compaction", f"Summarised about {data['shadowedTokenCount']} tokens.")
        case "compaction/end":
            if "error" in data:
                yield Notice("warning", f"Compaction failed: {data['error']}")
        case "todo/write":
            yield Plan([(todo["content"], todo["status"]) for todo in data["todos"]])
        case "user/message":
            if data["source"]["kind"] in _BACKGROUND_SOURCES:
                yield Notice("background", data["source"]["summary"])
        case _:
            yield Native(kind, data)


def _billed(data: Json) -> Iterator[Billed]:
    if usage := data.get("usage"):
        yield Billed(dsh_usage(usage))


def _outcome(reason: Json) -> TurnDone | TurnFailed:
    match reason["kind"]:
        case "completed":
            return TurnDone()
        case "max-tokens":
            return TurnDone("max_tokens")
        case "aborted" | "blocked":
            return TurnDone("cancelled")
        case "error":
            code, words = _failure_code(reason["error"]), reason["error"]["message"]
            if code is Code.TRANSPORT:  # dsh may say no more than "terminated".
                words = f"The connection to the model failed: {words}"
            return TurnFailed(code, words)
        case other:
            return TurnFailed(Code.ENGINE_ERROR, f"dsh ended the turn as {other}.")


def _failure_code(failure: Json) -> Code:
    code = failure["code"]
    if code == "CONTEXT_WINDOW_EXCEEDED":
        return Code.CONTEXT_WINDOW_EXCEEDED
    if code not in _STATUS_BY_CODE and "status" not in failure:
        return Code.ENGINE_ERROR
    return classify(failure.get("status", _STATUS_BY_CODE.get(code)), failure["message"])
