import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from ide import connect
from trunkline.calls.telemetry import Telemetry

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"
TRACE, PARENT = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"
META = {"traceparent": f"00-{TRACE}-{PARENT}-01", "baggage": "who=me"}


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.keys.append(self.headers["x-team"])
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(HTTPServer):
    """An OTLP receiver on loopback."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Receiver)
        self.bodies, self.keys = [], []

    def _read(self, path, kind):
        return [kind.FromString(body) for at, body in self.bodies if at == path]

    def traces(self):
        sent = self._read("/v1/traces", ExportTraceServiceRequest)
        return [group for request in sent for group in request.resource_spans]

    def spans(self):
        return [span for one in self.traces() for scope in one.scope_spans for span in scope.spans]

    def metric(self):
        [request] = self._read("/v1/metrics", ExportMetricsServiceRequest)
        [metric] = request.resource_metrics[0].scope_metrics[0].metrics
        return metric


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector(monkeypatch):
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv(ENDPOINT, f"http://127.0.0.1:{server.server_port}")
        yield server
        server.shutdown()


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def call(telemetry, name="u__say", status="ok", server="u", meta=None, method="tools/call"):
    with telemetry.observe(method, name, "clerk", "call_1", "id0", meta) as seen:
        seen.ended(status, server, 2)
        return telemetry.carrier()


def run(script):
    subprocess.run([sys.executable, "-c", f"if True:{script}"], check=True, timeout=120)


def test_a_call_is_a_span_in_its_callers_trace_and_a_duration(collector):
    telemetry = Telemetry()
    carrier = call(telemetry, meta=META)
    telemetry.close()
    [span] = collector.spans()
    assert (span.name, span.kind) == ("tools/call u__say", span.SPAN_KIND_CLIENT)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert carrier == {"traceparent": f"00-{TRACE}-{span.span_id.hex()}-01"}
    labels = {
        "mcp.method.name": "tools/call",
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "u__say",
        "trunkline.server": "u",
    }
    assert attributes(span) == labels | {
        "gen_ai.tool.call.id": "id0",
        "enduser.id": "clerk",
        "trunkline.call.id": "call_1",
        "trunkline.attempts": 2,
    }
    assert attributes(collector.traces()[0].resource)["service.name"] == "trunkline"
    metric = collector.metric()
    [point] = metric.histogram.data_points
    assert (metric.name, metric.unit) == ("mcp.client.operation.duration", "s")
    assert (point.count, point.explicit_bounds[0], attributes(point)) == (1, 0.01, labels)


def test_a_failure_gives_its_type_and_never_its_words(collector):
    telemetry = Telemetry()
    call(telemetry, status="PERMISSION_DENIED")
    call(telemetry, status="DOWNSTREAM_ERROR")
    with pytest.raises(OSError), telemetry.observe("tools/call", "t", "p", "c", None, None):
        raise OSError("private words")
    telemetry.close()
    spans = collector.spans()
    types = [attributes(span)["error.type"] for span in spans]
    assert types == ["PERMISSION_DENIED", "tool_error", "OSError"]
    assert all(span.status.code == span.status.STATUS_CODE_ERROR for span in spans)
    assert not any(b"private words" in body for _, body in collector.bodies)


def test_invented_names_and_uris_make_no_new_series(collector):
    telemetry = Telemetry()
    for n in range(5):
        call(telemetry, f"{n}\ud83d" * 1000, "UNKNOWN_TOOL", None)
        call(telemetry, f"file:///{n}", method="resources/read")
    telemetry.close()
    assert [point.count for point in collector.metric().histogram.data_points] == [5, 5]
    last = collector.spans()[-1]
    assert (last.name, attributes(last)["mcp.resource.uri"]) == ("resources/read", "file:///4")


def test_a_malformed_parent_starts_a_new_trace_and_a_nested_call_stays_nested(collector):
    telemetry = Telemetry()
    for parent in (5, None, [1], {}, "00-zz"):
        call(telemetry, meta={"traceparent": parent, "tracestate": 7})
    with telemetry.observe("tools/call", "outer", "p", "c", None, META):
        call(telemetry, meta=META)
    telemetry.close()
    *roots, inner, outer = collector.spans()
    assert [span.parent_span_id for span in roots] == [b""] * 5
    assert inner.parent_span_id == outer.span_id


def test_the_usual_variables_name_the_service_and_turn_signals_off(collector, monkeypatch):
    monkeypatch.setenv("OTEL_SERVICE_NAME", "desk")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    telemetry = Telemetry()
    call(telemetry)
    telemetry.close()
    assert [path for path, _ in collector.bodies] == ["/v1/traces"]
    assert attributes(collector.traces()[0].resource)["service.name"] == "desk"
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    assert call(Telemetry()) == {}


@pytest.mark.parametrize(
    ("variables", "paths", "warning"),
    [
        ({"ENDPOINT": "", "TRACES_ENDPOINT": "{}/t"}, ["/t"], ""),
        ({"ENDPOINT": "", "METRICS_ENDPOINT": "{}/m", "TIMEOUT": "10000"}, ["/m"], ""),
        ({"TRACES_ENDPOINT": "{}/t", "PROTOCOL": "http/json"}, ["/t", "/v1/metrics"], "protobuf"),
        ({"PROTOCOL": "grpc"}, ["/v1/traces", "/v1/metrics"], "grpc"),
        ({"METRICS_PROTOCOL": "grpc", "METRICS_ENDPOINT": "{}/:4317"}, ["/v1/traces"], "gRPC"),
        ({"OTEL_BSP_MAX_QUEUE_SIZE": "1"}, ["/v1/metrics"], "max_queue_size"),
        ({"METRICS_ENDPOINT": "localhost:4318"}, ["/v1/traces"], "http://"),
        ({"OTEL_TRACES_EXPORTER": "NONE"}, ["/v1/metrics"], ""),
        ({"OTEL_METRICS_EXPORTER": "prometheus"}, ["/v1/traces"], "otlp"),
    ],
)
def test_each_signal_has_its_own_variables(
    collector, monkeypatch, caplog, variables, paths, warning
):
    address = os.environ[ENDPOINT]
    for name, value in variables.items():
        name = name if name.startswith("OTEL_") else f"OTEL_EXPORTER_OTLP_{name}"
        monkeypatch.setenv(name, value.format(address))
    telemetry = Telemetry()
    call(telemetry)
    telemetry.close()
    assert [path for path, _ in collector.bodies] == paths
    assert warning in caplog.text and bool(caplog.text) == bool(warning)


def test_a_collector_on_loopback_is_not_reached_through_the_proxy(collector, monkeypatch):
    monkeypatch.setenv("http_proxy", os.environ[ENDPOINT])  # a proxy is sent the whole URL
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    telemetry = Telemetry()
    call(telemetry)
    telemetry.close()
    assert [path for path, _ in collector.bodies] == ["/v1/traces", "/v1/metrics"]


async def test_each_signals_headers_are_sent_and_masked(collector, space, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=for-all-1,x-dataset=billing")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "x-team=Bearer%20for-traces-2")
    async with space.open() as host:
        said = await host.call("u__say", {"text": "for-all-1 for-traces-2 billing"})
        assert "for-" not in said.text + json.dumps(await host.calls(), default=str)
    assert "billing" in said.text
    assert collector.keys == ["Bearer for-traces-2", "for-all-1"]


async def test_a_server_gets_a_callers_trace_and_never_its_baggage(space):
    space.configure(expose="all")
    async with connect(space.registry, "new") as ide:
        meta = json.loads(await ide.call("u__inspect", meta=META))["meta"]
    assert TRACE in meta["traceparent"] and "baggage" not in meta


def test_without_the_extra_one_warning_says_what_to_install(collector, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    telemetry = Telemetry()
    assert call(telemetry) == call(telemetry) == {}
    assert ['pip install ".[otel]"' in message for message in caplog.messages] == [True]


def test_it_is_off_and_loads_nothing_until_the_program_sets_providers():
    run("""
        import sys
        from trunkline.calls.telemetry import Telemetry

        def call():
            telemetry = Telemetry()
            with telemetry.observe("tools/call", "t", "p", "c", None, None) as seen:
                seen.ended("ok", "u", 1)
                carrier = telemetry.carrier()
            telemetry.close()
            return carrier

        assert call() == {}
        assert not {"opentelemetry.sdk", "opentelemetry.metrics"} & set(sys.modules)

        from opentelemetry import metrics, trace
        from opentelemetry.sdk.metrics import MeterProvider
        from opentelemetry.sdk.metrics.export import InMemoryMetricReader
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

        assert call() == {}
        spans, reader, provider = InMemorySpanExporter(), InMemoryMetricReader(), TracerProvider()
        provider.add_span_processor(BatchSpanProcessor(spans))
        trace.set_tracer_provider(provider)
        metrics.set_meter_provider(MeterProvider([reader]))
        assert call() and call()
        assert len(spans.get_finished_spans()) == 2
        [metric] = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
        assert metric.data.data_points[0].count == 2
    """)


async def test_a_hosts_calls_are_traced_into_the_server_without_their_contents(collector, space):
    async with space.open(rules=[{"tools": "u__pay", "require": "false"}]) as host:
        meta = json.loads((await host.call("u__inspect")).text)["meta"]
        await host.call("u__say", {"text": "private words", "acts": ["fail"]})
        await host.call("u__pay", {"amount": 1})
        await host.call("u__invented")
        rows = await host.calls()
    spans = collector.spans()
    assert meta["traceparent"].split("-")[1:3] == [spans[0].trace_id.hex(), spans[0].span_id.hex()]
    seen = list(map(attributes, spans))
    assert [(one.get("error.type"), one["trunkline.attempts"]) for one in seen] == [
        (None, 1),
        ("tool_error", 1),
        ("PERMISSION_DENIED", 0),
        ("UNKNOWN_TOOL", 0),
    ]
    assert {one["trunkline.call.id"] for one in seen} == {row["id"] for row in rows}
    assert not any(b"private" in body or b"jammed" in body for _, body in collector.bodies)
