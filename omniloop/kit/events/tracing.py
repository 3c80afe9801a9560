"""Spans, metrics and log lines, made from events so that every engine gives the same ones.

The OpenTelemetry GenAI names are still in development, and are kept to this module.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field

import structlog
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.trace import Span, SpanKind, StatusCode

from omniloop import v1
from omniloop.kit.events.outbox import Outbox
from omniloop.service.telemetry import context_of, meter, tracer
from omniloop.vocabulary import NATIVE_ROUTE

_CONTENT_SWITCH = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

log = structlog.get_logger()
_first_token = meter.create_histogram(
    "omniloop.turn.time_to_first_token",
    unit="s",
    description="From a turn's start to its first chunk.",
    explicit_bucket_boundaries_advisory=[0.01 * 2**power for power in range(14)],
)


def watch_outbox(engine_id: str, outbox: Outbox) -> None:
    """Reports how far the router is behind."""

    def observe(_: CallbackOptions) -> Iterable[Observation]:
        return [Observation(len(outbox), {"omniloop.engine": engine_id})]

    meter.create_observable_gauge(
        "omniloop.outbox.depth",
        [observe],
        unit="{entry}",
        description="Entries that the router has not acknowledged.",
    )


@dataclass
class _TurnTrace:
    span: Span
    started: int
    waiting_since: int
    """When the model was last given something to answer."""
    has_chunk: bool = False
    tools: dict[str, Span] = field(default_factory=dict)

    @property
    def context(self) -> Context:
        return trace.set_span_in_context(self.span, Context())


class SessionTracer:
    """Follows a session and its subagents: a span for each turn, model call and tool call."""

    def __init__(self, engine_id: str) -> None:
        self._engine_id = engine_id
        self._with_content = os.environ.get(_CONTENT_SWITCH, "").strip().lower() == "true"
        self._turns: dict[str, _TurnTrace] = {}
        self._prompt_context = Context()
        self._subagent_contexts: dict[str, Context] = {}

    def continue_trace(self, traceparent: str) -> None:
        """Puts the next turns under a host's span."""
        self._prompt_context = context_of(traceparent)

    def observe(self, event: v1.Event) -> None:
        """Takes each event, in order."""
        kind = event.WhichOneof("kind")
        if kind == "turn_started":
            self._start_turn(event)
        elif (turn := self._turns.get(event.session_id)) is None:
            return
        elif kind == "chunk":
            self._chunk(turn, event)
        elif kind == "turn_ended":
            self._end_turn(self._turns.pop(event.session_id), event)
        elif not turn.span.is_recording():
            return
        elif kind == "message":
            self._message(turn, event)
        elif kind == "route_selected":
            turn.waiting_since = event.time.ToNanoseconds()
            turn.span.set_attribute("gen_ai.provider.name", event.route_selected.route)
            turn.span.set_attribute("gen_ai.request.model", event.route_selected.model)
        elif kind == "subagent_started":
            link = event.subagent_started
            parent = turn.tools.get(link.tool_call_id, turn.span)
            self._subagent_contexts[link.session_id] = trace.set_span_in_context(parent, Context())

    def _start_turn(self, event: v1.Event) -> None:
        now = event.time.ToNanoseconds()
        span = tracer.start_span(
            f"invoke_agent {self._engine_id}",
            self._subagent_contexts.pop(event.session_id, self._prompt_context),
            start_time=now,
            attributes={
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.provider.name": NATIVE_ROUTE,
                "gen_ai.agent.name": self._engine_id,
                "gen_ai.conversation.id": event.session_id,
                "omniloop.turn.id": event.turn_id,
            },
        )
        self._turns[event.session_id] = _TurnTrace(span, started=now, waiting_since=now)

    def _chunk(self, turn: _TurnTrace, event: v1.Event) -> None:
        if not turn.has_chunk:
            turn.has_chunk = True
            seconds = (event.time.ToNanoseconds() - turn.started) / 1e9
            _first_token.record(seconds, {"omniloop.engine": self._engine_id})
        if turn.span.is_recording() and event.chunk.block_end.HasField("tool_call"):
            call = event.chunk.block_end.tool_call
            span = turn.tools[call.id] = tracer.start_span(
                f"execute_tool {call.name}",
                turn.context,
                start_time=event.time.ToNanoseconds(),
                attributes={
                    "gen_ai.operation.name": "execute_tool",
                    "gen_ai.tool.name": call.name,
                    "gen_ai.tool.call.id": call.id,
                    "gen_ai.tool.type": "function",
                },
            )
            if self._with_content:
                span.set_attribute("gen_ai.tool.call.arguments", call.arguments)

    def _message(self, turn: _TurnTrace, event: v1.Event) -> None:
        message, now = event.message, event.time.ToNanoseconds()
        if message.source.kind == "model":
            self._model_call(turn, event)
        elif span := turn.tools.pop(message.tool_call_id, None):
            if self._with_content:
                span.set_attribute("gen_ai.tool.call.result", _text(message))
            if message.is_error:
                _fail(span, "tool_error")
            span.end(now)
        elif message.source.kind != "user" and message.source.kind != "parent":
            return
        elif self._with_content:
            turn.span.set_attribute("gen_ai.input.messages", _as_json(message, "user"))
        turn.waiting_since = now

    def _model_call(self, turn: _TurnTrace, event: v1.Event) -> None:
        message = event.message
        finish = v1.FinishReason.Name(message.finish_reason).removeprefix("FINISH_REASON_").lower()
        span = tracer.start_span(
            f"chat {message.source.model}".strip(),
            turn.context,
            SpanKind.CLIENT,
            start_time=turn.waiting_since,
            attributes={
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": message.source.provider,
                "gen_ai.request.model": message.source.model,
                "gen_ai.conversation.id": event.session_id,
                "gen_ai.response.finish_reasons": ["error" if message.interrupted else finish],
            },
        )
        turn.span.set_attribute("gen_ai.provider.name", message.source.provider)
        if message.HasField("usage"):
            _set_usage(span, message.usage)
        if self._with_content:
            span.set_attribute("gen_ai.output.messages", _as_json(message, "assistant"))
        span.end(event.time.ToNanoseconds())

    def _end_turn(self, turn: _TurnTrace, event: v1.Event) -> None:
        ended = event.turn_ended
        reason = v1.TurnEndReason.Name(ended.reason).removeprefix("TURN_END_REASON_").lower()
        turn.span.set_attribute("omniloop.turn.end_reason", reason)
        _set_usage(turn.span, ended.usage)
        if ended.failure.code:
            _fail(turn.span, ended.failure.code)
        turn.span.end(event.time.ToNanoseconds())
        trace_id = turn.span.get_span_context().trace_id
        log.info(
            "turn_ended",
            session_id=event.session_id,
            turn_id=event.turn_id,
            trace_id=trace.format_trace_id(trace_id) if trace_id else "",
            reason=reason,
            failure=ended.failure.code,
        )


def _set_usage(span: Span, usage: v1.Usage) -> None:
    # Unlike ours, the convention's input count includes cached tokens.
    cached = usage.cache_read_tokens + usage.cache_write_tokens
    span.set_attributes(
        {
            "gen_ai.usage.input_tokens": usage.input_tokens + cached,
            "gen_ai.usage.output_tokens": usage.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
            "gen_ai.usage.cache_creation.input_tokens": usage.cache_write_tokens,
            "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
        }
    )


def _fail(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def _text(message: v1.Message) -> str:
    return "".join(block.text for block in message.content)


def _as_json(message: v1.Message, role: str) -> str:
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": _text(message)}]}])
