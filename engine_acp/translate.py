"""Translates ACP's session updates into reports. It is pure.

ACP does not say where one model call ends. A reply is taken to end once its tool calls are whole,
or with the turn.
"""

from collections.abc import Iterator

from engine_acp.calls import Call, content_in
from omniloop import v1
from omniloop.kit import reports
from omniloop.kit.native import Json
from omniloop.kit.reports import Report

_IGNORED = (
    *("user_message_chunk", "available_commands_update", "current_mode_update", "usage_update"),
    *("config_option_update", "session_info_update"),
)


class Translator:
    """Follows one session."""

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}
        """The calls that have no result yet."""
        self.is_model_speaking = False
        """The relay is passing a reply on, so more calls may join the open one."""
        self._bills: list[v1.Usage] = []
        self._block = (0, "")
        self._is_open = False
        self._has_calls = False

    def __call__(self, update: Json) -> Iterator[Report]:
        match update["sessionUpdate"]:
            case "agent_message_chunk" | "agent_thought_chunk" as kind:
                yield from self._prose(kind, update["content"])
            case "tool_call" | "tool_call_update":
                yield from self._tool(update)
            case "plan":
                yield _plan(update["entries"])
            case kind if kind not in _IGNORED:
                yield reports.Native(kind, update)

    def asked_about(self, given: Json) -> Call:
        """Returns the call that a request for permission is about. Its own updates come first."""
        call = self._call(given)
        if "rawInput" in call.fields and call.fields.get("status") == "in_progress":
            given = {name: value for name, value in given.items() if name != "rawInput"}
        call.update(given)
        return call

    def log(self, call: Call) -> Iterator[Report]:
        """Logs a call as far as it is known, unless that has been done."""
        if not call.is_logged:
            call.is_logged = self._is_open = self._has_calls = True
            yield call.as_report()

    def bill(self, usage: v1.Usage) -> None:
        """Keeps a model call's usage for its reply, which may not have begun to arrive."""
        self._bills.append(usage)

    def end_if_whole(self) -> Iterator[Report]:
        """Ends a reply with calls, if no more of it can come."""
        is_whole = all(call.is_logged for call in self.calls.values())
        if self._has_calls and is_whole and not self.is_model_speaking:
            yield from self.end_reply()

    def end_reply(self, *, max_tokens: bool = False, interrupted: bool = False) -> Iterator[Report]:
        """Ends the open reply, if there is one."""
        yield from self.take_bills()
        if self._is_open:
            yield reports.ReplyDone(max_tokens=max_tokens, interrupted=interrupted)
        self._close()

    def discard_reply(self) -> Iterator[Report]:
        """Drops a reply that broke off, as the agent calls its model again."""
        yield from self.take_bills()
        if self._is_open:
            yield reports.ReplyDiscarded("The reply broke off.")
        self.calls = {call.id: call for call in self.calls.values() if call.is_logged}
        self._close()

    def take_bills(self) -> Iterator[Report]:
        """Logs the usage that has been kept."""
        bills, self._bills = self._bills, []
        yield from map(reports.Billed, bills)

    def _close(self) -> None:
        self._is_open = self._has_calls = False
        self._block = (self._block[0], "")

    def _prose(self, kind: str, content: Json) -> Iterator[Report]:
        if content["type"] != "text":
            yield reports.Native(kind, content)
        elif text := str(content["text"]):
            if self._block[1] != kind:
                yield from self._end_block()
                self._block = (self._block[0] + 1, kind)
            self._is_open = True
            delta = reports.TextDelta if kind == "agent_message_chunk" else reports.ReasoningDelta
            yield delta(self._block[0], text)

    def _end_block(self) -> Iterator[Report]:
        key, kind = self._block
        if kind:
            yield reports.TextDone(key, reasoning=kind == "agent_thought_chunk")
        self._block = (key, "")

    def _tool(self, update: Json) -> Iterator[Report]:
        (call := self._call(update)).update(update)
        status = update.get("status")
        yield from self._end_block()
        if status in ("completed", "failed"):
            yield from self.log(call)
            yield from self.end_reply() if self._has_calls else ()
            yield (result := self.calls.pop(call.id).result(update))
            if isinstance(todos := call.arguments.get("todos"), list) and not result.is_error:
                yield _plan(todos)
        elif status == "in_progress" or call.is_logged:
            yield from self.log(call)
            yield from self.end_if_whole()
            yield from self._live_output(call, update)

    def _live_output(self, call: Call, update: Json) -> Iterator[Report]:
        """Each update has all of the output so far."""
        text = "".join(part for part in content_in(update) if isinstance(part, str))
        if call.command and len(text) > len(call.output) and text.startswith(call.output):
            yield from self.end_reply() if self._has_calls else ()
            yield reports.ToolOutput(call.id, text[len(call.output) :])
            call.output = text

    def _call(self, update: Json) -> Call:
        call_id = str(update["toolCallId"])
        return self.calls.setdefault(call_id, Call(call_id))


def usage_in(answer: Json) -> v1.Usage | None:
    """Reads the usage in the answer to a prompt, which some agents give."""
    names = {
        "inputTokens": "input_tokens",
        "outputTokens": "output_tokens",
        "cachedReadTokens": "cache_read_tokens",
        "cachedWriteTokens": "cache_write_tokens",
        "thoughtTokens": "reasoning_tokens",
    }
    given = usage if isinstance(usage := answer.get("usage"), dict) else {}
    counts = {
        names[k]: v for k, v in given.items() if k in names and type(v) is int and 0 < v < 2**48
    }
    return v1.Usage(**counts) if counts else None


def _plan(entries: list[Json]) -> reports.Plan:
    return reports.Plan([(str(entry["content"]), str(entry.get("status"))) for entry in entries])
