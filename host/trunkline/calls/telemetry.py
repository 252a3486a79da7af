"""A span and a duration for each call, by OpenTelemetry's conventions for MCP.

Neither holds arguments, results or error messages.
"""

import sys
import time
from asyncio import CancelledError
from collections.abc import Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from trunkline.calls.otlp import exporting_providers
from trunkline_common.errors import Code
from trunkline_common.json_values import Json
from trunkline_common.terminal import printable

_BUCKETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300)
_TARGETS = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
# Only the trace is passed on. A caller's baggage is not for every server to read.
_W3C = TraceContextTextMapPropagator()


@dataclass(slots=True)
class SpanOutcome:
    """How a call ended, for its span and its metric."""

    status: str | None = None
    server: str | None = None
    attempts: int = 0

    def ended(self, status: str, server: str | None, attempts: int) -> None:
        self.status, self.server, self.attempts = str(status), server, attempts


_NO_SPAN = nullcontext(SpanOutcome())


class Telemetry:
    """Spans and metrics. They are on if the program set a provider, or a collector is named."""

    def __init__(self) -> None:
        traces, meters = _program_providers()
        self._owned = not (traces or meters)
        if self._owned:
            traces, meters = exporting_providers()
        self._providers: list[Any] = [provider for provider in (traces, meters) if provider]
        self._tracer: trace.Tracer = (traces or trace.NoOpTracerProvider()).get_tracer("trunkline")
        self._durations: Any = meters and meters.get_meter("trunkline").create_histogram(
            "mcp.client.operation.duration",
            unit="s",
            description="How long a call took, with its guards and retries.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )

    def observe(
        self,
        method: str,
        name: str,
        person: str,
        call_id: str,
        tool_call_id: str | None,
        parent_meta: Json | None,
    ) -> AbstractContextManager[SpanOutcome]:
        if not self._providers:
            return _NO_SPAN
        who = {
            "enduser.id": person,
            "trunkline.call.id": call_id,
            "gen_ai.tool.call.id": tool_call_id,
        }
        attributes = {key: _label(value) for key, value in who.items() if value}
        return self._observed(method, _label(name), attributes, _parent(parent_meta))

    def carrier(self) -> Json:
        """What a request's `_meta` needs, for the server's spans to join the current trace."""
        entries: Json = {}
        if self._providers:
            _W3C.inject(entries)
        return entries

    def close(self) -> None:
        """Sends what is left. It blocks. The program's own providers stay usable."""
        providers, self._providers = self._providers, []
        for provider in providers:
            if self._owned:
                provider.shutdown()
            elif flush := getattr(provider, "force_flush", None):
                flush()

    @contextmanager
    def _observed(
        self, method: str, name: str, who: dict[str, str], parent: Context | None
    ) -> Generator[SpanOutcome]:
        common = {"mcp.method.name": method}
        if method == "tools/call":
            common["gen_ai.operation.name"] = "execute_tool"
        target = {_TARGETS.get(method, "mcp.resource.uri"): name}
        ending, began = SpanOutcome(), time.perf_counter()
        with self._tracer.start_as_current_span(
            f"{method} {name}" if method in _TARGETS else method,
            parent,
            trace.SpanKind.CLIENT,
            common | target | who,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                yield ending
            except BaseException as error:
                cause = "cancelled" if isinstance(error, CancelledError) else type(error).__name__
                ending.status = ending.status or cause
                raise
            finally:
                outcome = _outcome(ending)
                span.set_attributes({**outcome, "trunkline.attempts": ending.attempts})
                if "error.type" in outcome:
                    span.set_status(trace.StatusCode.ERROR)
                if self._durations:
                    # Each name that a model invents, and each URI, would be a new time series.
                    known = method in _TARGETS and (ending.server or ending.status == "ok")
                    labels = common | outcome | (target if known else {})
                    self._durations.record(time.perf_counter() - began, labels)


def _outcome(ending: SpanOutcome) -> dict[str, str]:
    outcome = {"trunkline.server": ending.server} if ending.server else {}
    if ending.status and ending.status != "ok":
        failed_itself = ending.status == Code.DOWNSTREAM_ERROR
        outcome["error.type"] = "tool_error" if failed_itself else ending.status
    return outcome


def _label(text: str) -> str:
    return printable(text[:200])


def _parent(meta: Json | None) -> Context | None:
    """The caller's span, unless the current span, such as a gateway's, is already in its trace."""
    if not meta:
        return None
    given = {key: meta[key] for key in _W3C.fields if isinstance(meta.get(key), str)}
    context = _W3C.extract(given)
    theirs = trace.get_current_span(context).get_span_context()
    ours = trace.get_current_span().get_span_context()
    return context if theirs.is_valid and theirs.trace_id != ours.trace_id else None


def _program_providers() -> tuple[Any, Any]:
    traces: Any = trace.get_tracer_provider()
    if isinstance(traces, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        traces = None
    # Nobody has set a meter provider without importing its module, which takes 8 ms.
    metrics = sys.modules.get("opentelemetry.metrics")
    meters = metrics and metrics.get_meter_provider()
    if type(meters).__module__.startswith("opentelemetry.metrics"):
        meters = None  # the API's own stand-in, whose class is private
    return traces, meters
