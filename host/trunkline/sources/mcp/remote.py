"""A server at a URL: the HTTP client, and the choice of transport."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, asynccontextmanager
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.mcp.http_access import HttpAccess
from trunkline.sources.mcp.lines import MAX_MESSAGE_BYTES
from trunkline.sources.mcp.response_hook import ResponseHook
from trunkline.sources.mcp.sdk_connection import SdkConnection
from trunkline.sources.mcp.sse import FallbackTransport, SseTransport
from trunkline_common.proxies import DIRECT_TO_LOOPBACK
from trunkline_common.tls import tls_context


class SharedHttpPool(httpx2.AsyncBaseTransport):
    """The sockets that all persons' clients of one server share. Cookies stay with each client."""

    def __init__(self) -> None:
        self._clients: dict[bool, httpx2.AsyncClient] = {}

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        # A session's GET stays open. A pool looks at all its sockets for each request, so those
        # are kept apart.
        is_stream = request.method == "GET"
        if is_stream not in self._clients:
            self._clients[is_stream] = _new_client()
        return await self._clients[is_stream].send(request, stream=True)

    async def close(self) -> None:
        """Each person's client calls `aclose`, which must leave the pool open."""
        for client in self._clients.values():
            await client.aclose()


@asynccontextmanager
async def open_remote(
    settings: ServerSettings, access: HttpAccess
) -> AsyncGenerator[SdkConnection]:
    url, hooks = settings.url or "", {"response": [ResponseHook()]}
    client = _new_client(
        auth=access.auth, headers=settings.headers, transport=access.pool, event_hooks=hooks
    )
    async with client, aclosing(SseTransport(client, url)) as sse:
        if settings.transport == "sse":
            with anyio.fail_after(settings.start_timeout):
                await sse.connect()
            yield SdkConnection(sse.reader, sse)
            return
        async with streamable_http_client(
            url,
            http_client=client,
            max_sse_event_size=MAX_MESSAGE_BYTES,
            keep_open_on_network_error=True,
        ) as streams:
            either = FallbackTransport(streams, sse)
            yield SdkConnection(*streams) if settings.transport else SdkConnection(either, either)


def _new_client(**options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(
        verify=tls_context(),
        mounts=DIRECT_TO_LOOPBACK,
        timeout=httpx2.Timeout(None, connect=10),  # a call keeps its own clock
        # Servers drop idle connections after 5 s or so. A write sent on one just as it
        # closes would have an unknown outcome, so we let go first.
        limits=httpx2.Limits(max_connections=None, keepalive_expiry=2),
        **options,
    )
