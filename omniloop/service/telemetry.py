"""OpenTelemetry export, by the standard variables. With no endpoint set, the SDK is not loaded."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from opentelemetry import metrics, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from omniloop.errors import OmniloopError

_EXPORTER_PACKAGES = {
    "http/protobuf": "opentelemetry.exporter.otlp.proto.http",
    "grpc": "opentelemetry.exporter.otlp.proto.grpc",
}
_PROPAGATOR = TraceContextTextMapPropagator()

tracer = trace.get_tracer("omniloop")
meter = metrics.get_meter("omniloop")


def context_of(traceparent: str) -> Context:
    """The context that a W3C header names. A malformed one gives an empty context."""
    return _PROPAGATOR.extract({"traceparent": traceparent}, Context())


def traceparent_of(context: Context) -> str:
    """The W3C header for a context, or "" if it has no trace."""
    carrier: dict[str, str] = {}
    _PROPAGATOR.inject(carrier, context)
    return carrier.get("traceparent", "")


def trace_id_of(traceparent: str) -> str:
    """The trace's id, for log lines."""
    return traceparent[3:35]


@contextmanager
def exporting(service: str) -> Iterator[None]:
    """Exports traces and metrics while the block runs, and flushes them after it."""
    with ExitStack() as stack:
        if package := _exporter_package("TRACES"):
            from opentelemetry.sdk.trace import TracerProvider
            from opentelemetry.sdk.trace.export import BatchSpanProcessor

            tracers = TracerProvider(resource=_resource(service), shutdown_on_exit=False)
            spans = import_module(f"{package}.trace_exporter").OTLPSpanExporter()
            tracers.add_span_processor(BatchSpanProcessor(spans))
            trace.set_tracer_provider(tracers)
            stack.callback(tracers.shutdown)
        if package := _exporter_package("METRICS"):
            from opentelemetry.sdk.metrics import MeterProvider
            from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

            points = import_module(f"{package}.metric_exporter").OTLPMetricExporter()
            reader = PeriodicExportingMetricReader(points)
            meters = MeterProvider([reader], _resource(service), shutdown_on_exit=False)
            metrics.set_meter_provider(meters)
            stack.callback(meters.shutdown)
        yield


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _exporter_package(signal: str) -> str | None:
    def otlp(name: str) -> str:
        return _setting(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or _setting(
            f"OTEL_EXPORTER_OTLP_{name}"
        )

    chosen = _setting(f"OTEL_{signal}_EXPORTER") or ("otlp" if otlp("ENDPOINT") else "none")
    if _setting("OTEL_SDK_DISABLED") == "true" or chosen == "none":
        return None
    if chosen != "otlp":
        raise OmniloopError(f"$OTEL_{signal}_EXPORTER must be otlp or none.")
    protocol = otlp("PROTOCOL") or "http/protobuf"
    if protocol not in _EXPORTER_PACKAGES:
        raise OmniloopError("$OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc.")
    return _EXPORTER_PACKAGES[protocol]


def _resource(service: str) -> Any:
    from opentelemetry.sdk.resources import Resource

    name = os.environ.get("OTEL_SERVICE_NAME") or f"omniloop-{service}"
    return Resource.create({"service.name": name})
