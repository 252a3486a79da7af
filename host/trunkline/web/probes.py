"""What a load balancer and Prometheus ask of a gateway."""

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
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from trunkline.calls.audit_log import CallEnded
from trunkline.runtime.health import is_store_reachable
from trunkline.runtime.runtime import Runtime
from trunkline.web.access import PRINCIPAL
from trunkline_common.server_kit.http import error_response

_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Readiness:
    """Answers /ready, before the door: a probe has no token, and is told nothing but yes or no."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime = app, runtime

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") != "/ready":
            return await self._app(scope, receive, send)
        answer = JSONResponse({"status": "ok"})
        if not await is_store_reachable(self._runtime.store):
            answer = JSONResponse({"status": "the store is away"}, 503)
        return await answer(scope, receive, send)


class Metrics(Collector):
    """Answers /metrics, behind the door, for a principal with `audit`."""

    def __init__(self, app: ASGIApp, runtime: Runtime) -> None:
        self._app, self._runtime, self._registry = app, runtime, CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._registry.register(self)
        runtime.audit_log.on_call_end(self._count)
        self._calls = Counter(
            "trunkline_calls", "Calls that ended.", ["server", "status"], registry=self._registry
        )
        self._seconds = Histogram(
            "trunkline_call_seconds",
            "Their times.",
            ["server"],
            buckets=_BUCKETS,
            registry=self._registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope.get("path") == "/metrics":
            answer = error_response(403, "Metrics need the scope `audit`.")
            if self._runtime.actor(scope[PRINCIPAL]).has("audit"):
                answer = Response(generate_latest(self._registry), media_type=CONTENT_TYPE_LATEST)
        await answer(scope, receive, send)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        under_way = len(self._runtime.audit_log.running)
        yield GaugeMetricFamily("trunkline_calls_under_way", "Calls now.", value=under_way)
        down = GaugeMetricFamily(
            "trunkline_server_down", "1 if it failed to start.", labels=["server"]
        )
        for name, server in self._runtime.catalog.sources.items():
            down.add_metric([name], bool(server.error))
        yield down

    def _count(self, call: CallEnded) -> None:
        self._calls.labels(call.server, call.status).inc()
        self._seconds.labels(call.server).observe(call.seconds)
