"""Writes one session's events from its translator's reports, keeping the grammar."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import asdict, dataclass, field
from typing import Any

from omniloop import grammar, v1
from omniloop.content.ids import new_id
from omniloop.content.plans import plan_text
from omniloop.content.text import Budget, capped, head
from omniloop.content.times import timestamp
from omniloop.content.usage import add_usage
from omniloop.failures import failed
from omniloop.kit import reports
from omniloop.kit.events import content
from omniloop.kit.events.outbox import Outbox
from omniloop.kit.events.reply import Reply
from omniloop.kit.redaction import Redactor
from omniloop.limits import MAX_LIVE_OUTPUT_BYTES, MAX_NAME_BYTES, MAX_REMARK_BYTES

_MAX_ID_BYTES = 200
# Counted against a call's live output, so that many tiny pieces cannot fill the log.
_OUTPUT_EVENT_BYTES = 64
_OUTCOMES = {
    "completed": v1.TURN_END_REASON_COMPLETED,
    "cancelled": v1.TURN_END_REASON_CANCELLED,
    "max_tokens": v1.TURN_END_REASON_MAX_TOKENS,
}


@dataclass
class _Call:
    id: str
    """The id in the log, which differs from the native one if a provider repeats ids."""
    live_output: Budget = field(default_factory=lambda: Budget(MAX_LIVE_OUTPUT_BYTES))


class Transcript:
    """One session's side of the outbox. `listener` sees each event after it is added."""

    def __init__(
        self,
        session_id: str,
        producer: str,
        outbox: Outbox,
        redactor: Redactor,
        listener: Callable[[v1.Event], None],
    ) -> None:
        self.session_id = session_id
        self.turn: grammar.Turn | None = None
        self.started_at = 0
        """The outbox position of the open turn's first event."""
        self.verdict: v1.TurnEnded | None = None
        """How the open turn is to end, whatever the engine says."""
        self.default_source = v1.Source(kind="model")
        """The provenance of replies in a turn with no `route_selected`."""
        self.usage = v1.Usage()
        """What the open turn has been billed so far."""
        self.complete_end: Callable[[v1.TurnEnded], asyncio.Future[Any] | None] = lambda _: None
        """It may return work that adds to a turn's end. The router gets the end after that."""
        self._producer = producer
        self._outbox = outbox
        self._clean = redactor.clean
        self._listener = listener
        self._reply: Reply | None = None
        self._calls: dict[str, deque[_Call]] = {}
        """The calls that wait for a result, by native id. Calls with one id are in order."""
        self._held_results: list[v1.Message] = []

    def begin(self, turn_id: str, origin: v1.TurnOrigin.ValueType) -> None:
        """Starts a turn."""
        self.turn = grammar.Turn(turn_id)
        self.turn.source.CopyFrom(self.default_source)
        self.started_at = self._outbox.end + 1
        self._publish(v1.Event(turn_id=turn_id, turn_started=v1.TurnStarted(origin=origin)))

    def end(self, ended: v1.TurnEnded, checkpoint: str = "") -> None:
        """Closes all that is open, and then the turn, if there is one."""
        if self.turn is None:
            return
        self._finish_reply(reports.ReplyDone(interrupted=self.verdict is not None or _cut(ended)))
        final = v1.TurnEnded()
        final.CopyFrom(self.verdict or ended)
        final.usage.CopyFrom(self.usage)
        final.checkpoint = head(checkpoint, MAX_REMARK_BYTES)
        if final.HasField("failure"):
            final.failure.message = self._remark(final.failure.message)
        *closing, last = self.turn.closing_events(final)
        for event in closing:
            self.emit(event)
        self.turn.accept(last)
        self.turn, self.verdict, self.usage = None, None, v1.Usage()
        self._calls.clear()
        self._publish(last, is_end=True)

    def emit(self, event: v1.Event) -> None:
        """Logs an event, after any deltas that wait."""
        if self._reply:
            self._reply.flush()
        self._emit_now(event)

    def call_id(self, native_id: str) -> str:
        """Returns the id that the log has for a tool call."""
        call = self._waiting_call(native_id)
        return call.id if call else head(native_id, _MAX_ID_BYTES)

    def apply(self, report: reports.Report) -> None:
        """Logs one report. Those about subagents are `SessionLog`'s."""
        match report:
            case reports.TextDelta(key, text) if self.turn:
                self._prose(key, v1.BLOCK_TYPE_TEXT, text)
            case reports.Notice(kind, text, retry_at, rules):
                notice = v1.Notice(
                    kind=kind, text=self._remark(text), retry_time=timestamp(retry_at), rules=rules
                )
                self.emit(v1.Event(notice=notice))
            case reports.Plan():
                plan = content.plan_event(report, self._clean)
                if self.turn:
                    self.emit(v1.Event(plan=plan))
                self.apply(reports.Notice("plan", plan_text(plan)))
            case reports.Native():
                self.emit(v1.Event(native=content.native_event(report, self._clean)))
            case reports.Billed(usage):
                # Between turns, it counts towards the next.
                add_usage(self.usage, usage)
                if self._reply:
                    self._reply.bill(usage)
            case reports.ToolResult():
                self._result(report)
            case _ if self.turn:
                self._apply_in_turn(report, self.turn)
            case reports.TurnBegan():
                self.begin(new_id(), v1.TURN_ORIGIN_ENGINE)
            case reports.EngineText(text) | reports.TurnFailed(message=text):
                self.apply(reports.Notice("background", text))
            case (
                reports.TextDelta()
                | reports.ReasoningDelta()
                | reports.TextDone()
                | reports.ToolCallDone()
            ):
                self.apply(reports.Native("between-turns", asdict(report)))

    def _apply_in_turn(self, report: reports.Report, turn: grammar.Turn) -> None:
        match report:
            case reports.ReasoningDelta(key, text):
                self._prose(key, v1.BLOCK_TYPE_REASONING, text)
            case reports.ToolCallDelta(key, text, call_id, name):
                reply = self._reply_with_call(turn, key, call_id, name)
                self._append(reply, key, v1.BLOCK_TYPE_TOOL_CALL, text)
            case reports.TextDone(key, text, reasoning):
                self._prose_done(
                    key, v1.BLOCK_TYPE_REASONING if reasoning else v1.BLOCK_TYPE_TEXT, text
                )
            case reports.ToolCallDone():
                self._call_done(report, turn)
            case reports.ReplyDone():
                self._finish_reply(report)
            case reports.ReplyDiscarded(reason):
                self._discard_reply(reason)
            case reports.ToolOutput(call_id, text):
                self._live_output(call_id, text)
            case reports.EngineText(text):
                self._finish_reply(reports.ReplyDone(interrupted=True))
                self.emit(v1.Event(message=content.engine_message(text, self._clean)))
            case reports.TurnDone(outcome, checkpoint):
                self.end(v1.TurnEnded(reason=_OUTCOMES[outcome]), checkpoint)
            case reports.TurnFailed(code, message, checkpoint, reset_at):
                self.end(failed(code, message, reset_at), checkpoint)

    def _open_reply(self) -> Reply:
        assert self.turn
        if self._reply is None:
            self._reply = Reply(self.turn, self._emit_now)
        return self._reply

    def _prose(self, key: Hashable, block_type: v1.BlockType.ValueType, text: str) -> None:
        if text:
            reply = self._reply or self._open_reply()
            if not reply.is_open(key, block_type):
                reply.start(key, v1.BlockStart(type=block_type))
            self._append(reply, key, block_type, text)

    def _append(
        self, reply: Reply, key: Hashable, block_type: v1.BlockType.ValueType, text: str
    ) -> None:
        if text:
            reply.append(key, block_type, text)
            self._outbox.defer(reply.flush)

    def _prose_done(self, key: Hashable, block_type: v1.BlockType.ValueType, text: str) -> None:
        if text and not self._open_reply().is_open(key, block_type):
            self._open_reply().start(key, v1.BlockStart(type=block_type))
        if self._reply:
            self._reply.end(key, block_type, text)

    def _reply_with_call(self, turn: grammar.Turn, key: Hashable, call_id: str, name: str) -> Reply:
        reply = self._open_reply()
        if not reply.is_open(key, v1.BLOCK_TYPE_TOOL_CALL):
            logged_id = head(call_id, _MAX_ID_BYTES)
            stream = turn.streams.get(reply.id, grammar.Stream())
            streaming = {block.start.tool_call_id for block in stream.blocks}
            if not logged_id or logged_id in turn.seen_calls or logged_id in streaming:
                logged_id = f"{logged_id}~{new_id()}"
            start = v1.BlockStart(
                type=v1.BLOCK_TYPE_TOOL_CALL,
                tool_call_id=logged_id,
                tool_name=head(name, _MAX_ID_BYTES),
            )
            reply.start(key, start)
        return reply

    def _call_done(self, call: reports.ToolCallDone, turn: grammar.Turn) -> None:
        reply = self._reply_with_call(turn, call.key, call.call_id, call.name)
        label = v1.ToolCall(
            kind=call.kind,
            title=self._clean(call.title),
            command=self._clean(call.command or ""),
            paths=map(self._clean, call.paths or ()),
        )
        if final := reply.end(call.key, v1.BLOCK_TYPE_TOOL_CALL, call.arguments, label):
            self._calls.setdefault(call.call_id, deque()).append(_Call(final.tool_call.id))

    def _waiting_call(self, native_id: str) -> _Call | None:
        calls = self._calls.get(native_id)
        return calls[0] if calls else None

    def _finish_reply(self, done: reports.ReplyDone) -> None:
        reply, self._reply = self._reply, None
        if reply and self.turn:
            source = v1.Source()
            source.CopyFrom(self.turn.source)
            source.model = head(done.model, MAX_NAME_BYTES) or source.model
            reply.finish(source, max_tokens=done.max_tokens, interrupted=done.interrupted)
        held, self._held_results = self._held_results, []
        for message in held:
            self.emit(v1.Event(message=message))

    def _discard_reply(self, reason: str) -> None:
        if self._reply and self._reply.has_calls:
            # The call may have run, so the log must keep it.
            self._finish_reply(reports.ReplyDone(interrupted=True))
        elif self._reply:
            self._reply.discard(self._remark(reason))
            self._reply = None

    def _live_output(self, native_id: str, text: str) -> None:
        call = self._waiting_call(native_id)
        if call and text and not call.live_output.spent:
            text = call.live_output.take(self._clean(text), _OUTPUT_EVENT_BYTES)
            output = v1.ToolOutput(
                tool_call_id=call.id, text=text, truncated=call.live_output.spent
            )
            self.emit(v1.Event(tool_output=output))

    def _result(self, result: reports.ToolResult) -> None:
        call = self._waiting_call(result.call_id)
        if call is None:
            texts = [part for part in result.content if isinstance(part, str)]
            late = "\n".join([f"The tool call {result.call_id} ended late.", *texts])
            self.apply(reports.Notice("background", late))
            return
        message, images = content.result_message(result, call.id, self._clean)
        self._calls[result.call_id].popleft()
        for image in images:
            self._outbox.add(v1.OutboxEntry(attachment=image), self._producer)
        if self._reply and self._reply.has_calls:
            # Some engines run tools while the reply streams. A result must not precede its call.
            self._held_results.append(message)
        else:
            self.emit(v1.Event(message=message))

    def _remark(self, text: str) -> str:
        return capped(self._clean(text), MAX_REMARK_BYTES)

    def _emit_now(self, event: v1.Event) -> None:
        if self.turn:
            event.turn_id = self.turn.id
            self.turn.accept(event)
        self._publish(event)

    def _publish(self, event: v1.Event, *, is_end: bool = False) -> None:
        event.session_id = self.session_id
        event.time.seconds, event.time.nanos = divmod(time.time_ns(), 10**9)
        entry = v1.OutboxEntry(event=event)
        completing = self.complete_end(entry.event.turn_ended) if is_end else None
        self._outbox.add(entry, self._producer, completing)
        self._listener(event)


def _cut(ended: v1.TurnEnded) -> bool:
    return ended.reason not in (v1.TURN_END_REASON_COMPLETED, v1.TURN_END_REASON_MAX_TOKENS)
