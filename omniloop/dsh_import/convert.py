"""A dsh log as omniloop's events. The kit's transcript keeps them to the grammar and the limits."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from omniloop import grammar, v1
from omniloop.content.attachments import describe_image
from omniloop.content.text import head
from omniloop.content.usage import dsh_usage
from omniloop.errors import OmniloopError
from omniloop.failures import Code, failed
from omniloop.kit import reports
from omniloop.kit.events import content
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.transcript import Transcript
from omniloop.kit.native import Json
from omniloop.kit.redaction import Redactor
from omniloop.limits import MAX_NAME_BYTES, MAX_RPC_BYTES, MIB

_MAX_BYTES = MAX_RPC_BYTES - MIB
_UNFINISHED = failed(Code.ENGINE_CRASHED, "dsh's log ends in the middle of this turn.")
_REASONS = {
    "completed": v1.TURN_END_REASON_COMPLETED,
    "max-tokens": v1.TURN_END_REASON_MAX_TOKENS,
    "aborted": v1.TURN_END_REASON_CANCELLED,
    "blocked": v1.TURN_END_REASON_CANCELLED,
    "forked": v1.TURN_END_REASON_CANCELLED,
}
# The tools of all four engines can be in a dsh log.
_KINDS = {
    **dict.fromkeys(("bash", "command_execution"), v1.TOOL_KIND_SHELL),
    **dict.fromkeys(("read", "read_image"), v1.TOOL_KIND_READ),
    **dict.fromkeys(("write", "edit", "apply_patch"), v1.TOOL_KIND_EDIT),
    **dict.fromkeys(("glob", "grep", "find", "ls"), v1.TOOL_KIND_SEARCH),
}
_TITLE_ARGUMENTS = ("command", "pattern", "file_path", "path", "url", "description")


@dataclass
class Converted:
    """What a log gives."""

    events: list[v1.Event] = field(default_factory=list)
    images: dict[str, bytes] = field(default_factory=dict)
    title: str = ""
    model: str = ""
    """The last that answered, as "route/model"."""
    left_out: Counter[str] = field(default_factory=Counter)
    """How many of each thing, such as "attached file"."""


def convert(
    events: Iterable[Json], read_image: Callable[[str], bytes | None], redactor: Redactor
) -> Converted:
    """Raises `OmniloopError` for an event that it cannot read, and for a log that is too large."""
    converter = _Converter(read_image, redactor)
    for event in events:
        try:
            converter.take(event)
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError):
            kind, seq = str(event.get("type"))[:100], str(event.get("seq"))[:20]
            raise OmniloopError(f"Its event {seq} ({kind}) is damaged.") from None
    return converter.finish()


class _Converter:
    def __init__(self, read_image: Callable[[str], bytes | None], redactor: Redactor) -> None:
        self._result = Converted()
        self._read_image = read_image
        self._clean = redactor.clean
        self._outbox = Outbox()
        self._transcript = Transcript("", "", self._outbox, redactor, self._keep)
        self._turns = 0
        self._size = 0
        self._time_ms = 0
        self._open_calls: set[str] = set()

    def take(self, event: Json) -> None:
        data, kind = event.get("data"), event["type"]
        self._time_ms = int(event.get("time", self._time_ms))
        if event.get("surfaceOp", "append") != "append":
            # Compaction rewrites what the model sees. The originals are still in the log.
            return
        match kind, data:
            case "session/title", {"title": str(title)}:
                self._result.title = head(self._clean(title), MAX_NAME_BYTES)
            case "user/message", _:
                self._user(event["data"])
            case "assistant/message", _:
                self._assistant(event["data"])
            case "tool/call", {"callId": call_id, "name": name, "arguments": arguments}:
                self._ensure_call(call_id, name, arguments)
            case "tool/result", _:
                self._tool_result(event["data"]["message"])
            case "turn/end", _:
                self._end(_ending(event["data"]["reason"]))
        self._outbox.acknowledge(self._outbox.end)

    def finish(self) -> Converted:
        if turn := self._transcript.turn:
            self._end(_UNFINISHED)
            # Under its own id, a later import would not see that dsh has since finished it.
            for event in self._result.events:
                if event.turn_id == turn.id:
                    event.turn_id += "-unfinished"
        return self._result

    def _keep(self, event: v1.Event) -> None:
        if event.WhichOneof("kind") not in ("chunk", "attempt_discarded"):
            event.time.FromMilliseconds(self._time_ms)
            self._result.events.append(event)
            self._size += event.ByteSize()
            if self._size > _MAX_BYTES:
                raise OmniloopError(f"Its messages have more than {_MAX_BYTES // MIB} MiB.")

    def _begin(self, origin: v1.TurnOrigin.ValueType) -> None:
        if self._transcript.turn is None:
            self._turns += 1
            self._transcript.begin(f"dsh-{self._turns}", origin)

    def _end(self, ended: v1.TurnEnded) -> None:
        self._transcript.end(ended)
        self._open_calls.clear()

    def _user(self, message: Json) -> None:
        source = message["source"]
        if source["kind"] == "user":
            kind = "steer" if self._transcript.turn else "user"
            self._begin(v1.TURN_ORIGIN_PROMPT)
            parts = reports.ToolResult("", list(self._parts(message["content"])))
            fitted, _ = content.result_message(parts, "", self._clean)
            self._transcript.emit(v1.Event(message=grammar.user_message(fitted.content, kind)))
        elif source.get("form") == "notice":
            self._transcript.apply(reports.Notice("background", source["summary"]))
        # The rest is what dsh told its model of itself, which the next engine does for itself.

    def _assistant(self, data: Json) -> None:
        self._begin(v1.TURN_ORIGIN_ENGINE)
        message, apply = data["message"], self._transcript.apply
        provider, model = (message["source"].get(key, "") for key in ("provider", "model"))
        self._result.model = head(f"{provider}/{model}", MAX_NAME_BYTES)
        assert self._transcript.turn
        self._transcript.turn.source.provider = head(provider, MAX_NAME_BYTES)
        for index, block in enumerate(message["content"]):
            if block["type"] == "tool-call":
                apply(self._call(index, block["id"], block["name"], block["arguments"]))
            elif block["type"] in ("text", "reasoning"):
                text = self._clean(block["text"])
                apply(reports.TextDone(index, text, block["type"] == "reasoning"))
            else:
                self._result.left_out[f"{block['type']} block"] += 1
        if usage := data.get("usage"):
            apply(reports.Billed(dsh_usage(usage)))
        apply(reports.ReplyDone(model, interrupted=bool(data.get("interrupted"))))

    def _ensure_call(self, call_id: str, name: str, arguments: str) -> None:
        """dsh-omniloop logs Codex's calls with no message that makes them."""
        if call_id not in self._open_calls:
            self._begin(v1.TURN_ORIGIN_ENGINE)
            self._transcript.apply(self._call(0, call_id, name, arguments))
            self._transcript.apply(reports.ReplyDone())

    def _call(self, key: int, call_id: str, name: str, arguments: str) -> reports.ToolCallDone:
        self._open_calls.add(call_id)
        kind, title = _KINDS.get(name.lower(), v1.TOOL_KIND_OTHER), ""
        with suppress(AttributeError, ValueError, RecursionError):  # A model wrote them.
            given = map(json.loads(arguments).get, _TITLE_ARGUMENTS)
            title = next((value for value in given if isinstance(value, str)), "")
        return reports.ToolCallDone(key, call_id, name, self._clean(arguments), kind, title)

    def _tool_result(self, message: Json) -> None:
        # Before format 4, a result is a block in a user's message.
        for result in [message] if message["role"] == "tool" else message["content"]:
            call_id = result["toolCallId"]
            self._ensure_call(call_id, "unknown", "{}")
            self._open_calls.remove(call_id)
            parts = list(self._parts(result["content"]))
            self._transcript.apply(reports.ToolResult(call_id, parts, bool(result.get("isError"))))

    def _parts(self, blocks: Iterable[Json]) -> Iterator[str | reports.Image]:
        for block in blocks:
            if block["type"] == "text":
                yield block["text"]
                continue
            attachment = block.get("attachment", {})
            data = block["type"] == "image" and self._read_image(attachment["attachmentId"])
            if data and (image := describe_image(data)):
                self._result.images[image.id] = data
                yield reports.Image(image.media_type, data)
            else:
                self._result.left_out[f"{block['type']} block"] += 1
                yield f"[{block['type']} {attachment.get('name', '')}: not imported]"


def _ending(reason: Json) -> v1.TurnEnded:
    if reason["kind"] in _REASONS:
        return v1.TurnEnded(reason=_REASONS[reason["kind"]])
    if reason["kind"] != "error":
        return failed(Code.ENGINE_CRASHED, f"dsh ended the turn as {reason['kind']}.")
    error = reason["error"]
    return failed(Code.__members__.get(error.get("code"), Code.ENGINE_ERROR), error["message"])
