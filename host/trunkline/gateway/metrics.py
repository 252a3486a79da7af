"""The gateway's metrics, for Prometheus."""

from collections.abc import Iterator

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline.calls.audit_log import CallEnded
from trunkline.runtime.runtime import Runtime
from trunkline.web.authentication import GRANT
from trunkline_common.server_kit.http_access import error_response

_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class MetricsMiddleware(Collector):
    """ASGI middleware that answers /metrics for a principal with `audit`.

    It must be inside `AccessMiddleware`, which finds the principal.
    """

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime, self._registry = app, runtime, CollectorRegistry()
        self._audit_log, self._catalog = runtime.audit_log, runtime.catalog
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        self._audit_log.on_call_end(self._count)
        self._calls = Counter(
            "trunkline_calls", "Calls that ended.", ["server", "status"], registry=self._registry
        )
        self._seconds = Histogram(
            "trunkline_call_seconds",
            "The durations of calls.",
            ["server"],
            buckets=_BUCKETS,
            registry=self._registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope.get("path") == "/metrics":
            app = error_response(403, "Metrics need the scope `audit`.")
            if self._runtime.actor(*scope[GRANT].who).has("audit"):
                app = Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
        await app(scope, receive, send)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        running = len(self._audit_log.running)
        yield GaugeMetricFamily(
            "trunkline_calls_under_way", "Calls that are running.", value=running
        )
        down = GaugeMetricFamily(
            "trunkline_server_down",
            "1 if it cannot be started, or its calls or checks fail.",
            labels=["server"],
        )
        for name, source in self._catalog.sources.items():
            down.add_metric([name], 1 if source.outage else 0)
        yield down

    def _count(self, call: CallEnded) -> None:
        self._calls.labels(call.server, call.status).inc()
        self._seconds.labels(call.server).observe(call.seconds)
