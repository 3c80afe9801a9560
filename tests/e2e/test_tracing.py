"""One trace from the host to the tool, and the same tree on every engine, over real OTLP."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2, metrics_service_pb2_grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from omniloop.content.ids import new_id
from omniloop.testing import Fail, LocalSystem, Reply, Shell, Tokens
from tests.support import eventually
from tests.systems import fake_config

pytestmark = pytest.mark.xdist_group("tracing")

HOST_SPAN = "00f067aa0ba902b7"


class Collector:
    def __init__(self):
        self.spans, self.metrics = [], []
        self.server = grpc.server(ThreadPoolExecutor(2))
        trace_service_pb2_grpc.add_TraceServiceServicer_to_server(self, self.server)
        metrics_service_pb2_grpc.add_MetricsServiceServicer_to_server(self, self.server)
        port = self.server.add_insecure_port("127.0.0.1:0")
        self.env = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "OTEL_METRIC_EXPORT_INTERVAL": "500",
        }

    def Export(self, request, context):
        if isinstance(request, trace_service_pb2.ExportTraceServiceRequest):
            self.spans += [
                s for r in request.resource_spans for c in r.scope_spans for s in c.spans
            ]
            return trace_service_pb2.ExportTraceServiceResponse()
        scopes = [scope for each in request.resource_metrics for scope in each.scope_metrics]
        self.metrics += [metric for scope in scopes for metric in scope.metrics]
        return metrics_service_pb2.ExportMetricsServiceResponse()

    def trace(self, trace_id, count):
        """A trace's spans in order of start, once this many have come."""

        def found():
            spans = [span for span in self.spans if span.trace_id.hex() == trace_id]
            return len(spans) >= count and sorted(spans, key=lambda s: s.start_time_unix_nano)

        return eventually(found)

    def has_point(self, name, **wanted):
        for metric in list(self.metrics):
            if metric.name == name:
                points = getattr(metric, metric.WhichOneof("data")).data_points
                if any(set(wanted.values()) <= set(attributes(p).values()) for p in points):
                    return True
        return False


def attributes(item):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in item.attributes}


@pytest.fixture(scope="module")
def collector():
    collector = Collector()
    collector.server.start()
    yield collector
    collector.server.stop(None)


@pytest.fixture(scope="module")
def system(tmp_path_factory, model, collector, engines):
    with LocalSystem(
        tmp_path_factory.mktemp("traced"), model, engines, env=collector.env
    ) as system:
        yield system


def traced_turn(client, session_id, text):
    trace_id = (new_id() * 2)[:32]
    turn = client.prompt(session_id, text, traceparent=f"00-{trace_id}-{HOST_SPAN}-01")
    turn.result()
    return trace_id, turn


def test_a_hosts_trace_reaches_the_turn_its_model_calls_and_its_tools(
    system, client, model, collector, engine, new_session, phrase
):
    usage = Tokens(input=100, output=7, cache_read=20)
    model.on(phrase, Reply(Shell("echo private"), usage=usage), Reply("private", usage=usage))
    model.on(f"{phrase} fails", Fail(401, "No."))
    session_id = new_session()

    trace_id, turn = traced_turn(client, session_id, phrase)

    prompt, agent, *inner = spans = collector.trace(trace_id, 5)
    assert (prompt.name, prompt.parent_span_id.hex()) == (
        "omniloop.v1.RouterService/Prompt",
        HOST_SPAN,
    )
    assert (agent.name, agent.parent_span_id) == (f"invoke_agent {engine}", prompt.span_id)
    assert [span.name.split()[0] for span in inner] == ["chat", "execute_tool", "chat"]
    assert {span.parent_span_id for span in inner} == {agent.span_id}
    route, model_name = system.model_for(engine).split("/")
    assert inner[0].name == f"chat {model_name}"
    assert attributes(agent).items() >= {
        ("gen_ai.operation.name", "invoke_agent"),
        ("gen_ai.provider.name", route),
        ("gen_ai.conversation.id", session_id),
        ("gen_ai.usage.input_tokens", 240),
        ("gen_ai.usage.cache_read.input_tokens", 40),
        ("gen_ai.usage.output_tokens", 14),
    }
    assert not any(secret in str(spans) for secret in ("private", phrase, system.key(route)))
    for service in ("router", engine):
        (line,) = (json.loads(x) for x in system.log(service).splitlines() if turn.id in x)
        assert (line["session_id"], line["trace_id"]) == (session_id, trace_id)

    trace_id, _ = traced_turn(client, session_id, f"{phrase} fails")

    assert attributes(collector.trace(trace_id, 2)[1])["error.type"] == "AUTH"
    eventually(lambda: collector.has_point("omniloop.turns", engine=engine, reason="completed"))
    eventually(lambda: collector.has_point("omniloop.turn.failures", engine=engine, code="AUTH"))
    eventually(lambda: collector.has_point("omniloop.turn.time_to_first_token", engine=engine))
    eventually(lambda: collector.has_point("omniloop.outbox.depth", engine=engine))


def test_content_is_recorded_on_request(start_system, collector, workspace):
    env = {**collector.env, "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true"}
    with start_system(["fake"], fake_config(), env).client() as client:
        session_id = client.create_session(engine="fake", cwd=workspace).id

        trace_id, _ = traced_turn(client, session_id, "say hello")

    _, agent, chat = collector.trace(trace_id, 3)
    (asked,) = json.loads(attributes(agent)["gen_ai.input.messages"])
    (answered,) = json.loads(attributes(chat)["gen_ai.output.messages"])
    assert [m["parts"][0]["content"] for m in (asked, answered)] == ["say hello", "hello"]
