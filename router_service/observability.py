"""Makes the router's span, metrics and log line for each turn."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import structlog
from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind

from omniloop import v1
from omniloop.service.telemetry import context_of, meter, trace_id_of, traceparent_of, tracer
from router_service.store import StoredTurn
from router_service.store.table import enum_word

logger = structlog.get_logger()
_turns = meter.create_counter("omniloop.turns", "{turn}", "Turns that have ended.")
_failures = meter.create_counter("omniloop.turn.failures", "{turn}", "Turns that have failed.")


@contextmanager
def prompt_span(metadata: Iterable[tuple[str, str]]) -> Iterator[tuple[Span, str]]:
    """Opens a `Prompt` call's span under the host's, and gives the `traceparent` for its turn."""
    parent = context_of(dict(metadata).get("traceparent", ""))
    span = tracer.start_span("omniloop.v1.RouterService/Prompt", parent, SpanKind.SERVER)
    try:
        yield span, traceparent_of(trace.set_span_in_context(span, parent))
    except Exception as error:
        span.set_status(trace.StatusCode.ERROR, str(error))
        raise
    finally:
        span.end()


def turn_ended(engine: str, turn: StoredTurn, ended: v1.TurnEnded) -> None:
    """Counts and logs a turn whose end is committed."""
    reason = enum_word(v1.TurnEndReason, ended.reason)
    _turns.add(1, {"omniloop.engine": engine, "omniloop.turn.reason": reason})
    details = {}
    if code := ended.failure.code:
        _failures.add(1, {"omniloop.engine": engine, "error.type": code})
        details["code"] = code
    if turn.traceparent:
        details["trace_id"] = trace_id_of(turn.traceparent)
    logger.info(
        "turn_ended",
        session_id=turn.session_id,
        turn_id=turn.id,
        engine=engine,
        reason=reason,
        **details,
    )
