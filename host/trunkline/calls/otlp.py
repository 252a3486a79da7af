"""The providers that export to a collector, set up from OpenTelemetry's variables."""

import logging
import math
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit

from trunkline_common.errors import describe_missing_extra

if TYPE_CHECKING:
    import requests
    from opentelemetry.sdk.resources import Resource

log = logging.getLogger(__name__)

_Signal = Literal["TRACES", "METRICS"]

# With the SDK's default, a collector that is down holds up each command's exit for many seconds.
_EXPORT_SECONDS = 2
_MIN_MILLISECONDS = 500
_GRPC_PORT = ":4317"


def exporting_providers() -> tuple[Any, Any]:
    """The tracer provider and the meter provider. Each is None if its signal is off.

    They are not made global: the MCP SDK's spans would then carry servers' error messages.
    """
    if _variable("OTEL_SDK_DISABLED").lower() == "true":
        return None, None
    signals: tuple[_Signal, ...] = ("TRACES", "METRICS")
    providers: dict[_Signal, Any] = {}
    for signal in filter(_is_exported, signals):
        try:
            providers[signal] = _tracer_provider() if signal == "TRACES" else _meter_provider()
        except ImportError:
            log.warning("Nothing is sent. %s", describe_missing_extra("A collector", "otel"))
            break
        except ValueError as error:  # one of the SDK's own variables has a wrong value
            log.warning("No %s are sent: %s", signal.lower(), error)
    return providers.get("TRACES"), providers.get("METRICS")


def _tracer_provider() -> Any:
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    exporter = OTLPSpanExporter(timeout=_timeout("TRACES"), session=_session("TRACES"))
    provider = TracerProvider(resource=_resource())
    provider.add_span_processor(BatchSpanProcessor(exporter))
    return provider


def _meter_provider() -> Any:
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader

    exporter = OTLPMetricExporter(timeout=_timeout("METRICS"), session=_session("METRICS"))
    return MeterProvider([PeriodicExportingMetricReader(exporter)], _resource())


def _resource() -> "Resource":
    from opentelemetry.sdk.resources import OTELResourceDetector, Resource

    return Resource.create({"service.name": "trunkline"}).merge(OTELResourceDetector().detect())


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _option(signal: _Signal, name: str) -> str:
    """The signal's own variable, or else the one for all signals. An empty one is unset."""
    prefix = "OTEL_EXPORTER_OTLP"
    return _variable(f"{prefix}_{signal}_{name}") or _variable(f"{prefix}_{name}")


def _is_exported(signal: _Signal) -> bool:
    endpoint, protocol = _option(signal, "ENDPOINT"), _option(signal, "PROTOCOL").lower()
    exporters = (_variable(f"OTEL_{signal}_EXPORTER") or "otlp").lower().replace(",", " ").split()
    if not endpoint or "none" in exporters:
        return False
    if not any(name.startswith("otlp") for name in exporters):
        problem = f"OTEL_{signal}_EXPORTER does not list otlp, the only one that is supported"
    elif protocol == "grpc" and endpoint.rstrip("/").endswith(_GRPC_PORT):
        problem = (
            f"gRPC is not supported. Set OTEL_EXPORTER_OTLP_{signal}_PROTOCOL=http/protobuf, and "
            "name the collector's HTTP port (usually 4318)"
        )
    elif not endpoint.lower().startswith(("http://", "https://")):
        problem = "the collector's endpoint must start with http:// or https://"
    else:
        if protocol not in ("", "http/protobuf"):  # one address often takes several protocols
            log.warning("%s are sent as http/protobuf, not as %s.", signal.capitalize(), protocol)
        return True
    log.warning("No %s are sent: %s.", signal.lower(), problem)
    return False


def _timeout(signal: _Signal) -> float:
    """The specification counts milliseconds, and the Python SDK seconds."""
    try:
        number = float(_option(signal, "TIMEOUT"))
    except ValueError:
        return _EXPORT_SECONDS
    if not 0 < number < math.inf:
        return _EXPORT_SECONDS
    return number / 1000 if number >= _MIN_MILLISECONDS else number


def _session(signal: _Signal) -> "requests.Session | None":
    """One that ignores HTTP_PROXY, if the collector is on this machine."""
    import requests

    from trunkline_common.server_kit.http_access import is_loopback

    class DirectSession(requests.Session):
        def send(self, request: requests.PreparedRequest, **kwargs: Any) -> requests.Response:
            kwargs["proxies"] = {}
            return super().send(request, **kwargs)

    with suppress(ValueError):
        host = urlsplit(_option(signal, "ENDPOINT")).hostname or ""
        if is_loopback(host) or host == "0.0.0.0" or host.endswith(".localhost"):
            return DirectSession()
    return None
