"""Connecting to Temporal, with an error that names the setting to fix."""

import asyncio
import re

from trunkline.registry.schema import TemporalSettings
from trunkline_common.errors import TrunklineError, UsageError, describe_missing_extra

try:
    from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
    from temporalio.client import Client
    from temporalio.service import RPCError, RPCStatusCode
except ImportError:
    raise UsageError(describe_missing_extra("A worker", "temporal")) from None

CONNECT_SECONDS = 10
# Temporal's client reports a failed connection only as the text of nested Rust errors.
_INNER_MESSAGE = re.compile(r'.*(?:message|error): "(?P<message>[^"]+)"', re.DOTALL)
_NO_TLS = re.compile(r"InvalidContentType|tls handshake eof")
_REFUSED_CALLER = re.compile(r"Unauthenticated|PermissionDenied|authentication cred|not have perm")


async def connect(settings: TemporalSettings) -> Client:
    """A client whose namespace exists. The SDK would find out only at its first request."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            client = await Client.connect(
                settings.address,
                namespace=settings.namespace,
                api_key=settings.api_key,
                tls=_uses_tls(settings),
            )
            request = DescribeNamespaceRequest(namespace=settings.namespace)
            await client.workflow_service.describe_namespace(request, retry=True)
    except (RPCError, RuntimeError, TimeoutError, ValueError) as error:
        problem = _explain(error, settings)
        if settings.api_key:
            problem = problem.replace(settings.api_key, "***")
        raise TrunklineError(f"Temporal at {settings.address} {problem}") from None
    return client


def _uses_tls(settings: TemporalSettings) -> bool:
    return settings.tls or bool(settings.api_key)


def _explain(error: Exception, settings: TemporalSettings) -> str:
    text, namespace = " ".join(str(error).split()), repr(settings.namespace)
    inner = _INNER_MESSAGE.match(text)
    cause = (inner["message"] if inner else text)[:200].rstrip(".")
    status = error.status if isinstance(error, RPCError) else None
    if status in (RPCStatusCode.NOT_FOUND, RPCStatusCode.INVALID_ARGUMENT):
        return (
            f"has no namespace {namespace}. Set `temporal.namespace`, or create it with "
            "`temporal operator namespace create`."
        )
    is_refused = status in (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
    if is_refused or _REFUSED_CALLER.search(text):
        return (
            f"refused access to the namespace {namespace}: {cause}. "
            "Check `temporal.api_key` and `temporal.namespace`."
        )
    if isinstance(error, TimeoutError):
        return (
            f"did not answer in {CONNECT_SECONDS} s. Check `temporal.address` and `temporal.tls`."
        )
    if isinstance(error, ValueError) or "tcp connect error" in text or "dns error" in text:
        return f"cannot be reached: {cause}. Start it, or set `temporal.address` to its HOST:PORT."
    if not _uses_tls(settings):
        return f"cannot be reached: {cause}. If it uses TLS, set `temporal.tls: true`."
    if _NO_TLS.search(text):
        return "does not use TLS. Remove `temporal.tls` and `temporal.api_key`, which turn it on."
    if found := re.search(r"InvalidCertificate\((\w+)", text):
        return f"has a certificate that is not trusted ({found[1]})."
    return f"cannot be reached over TLS: {cause}. Check `temporal.address` and `temporal.tls`."
