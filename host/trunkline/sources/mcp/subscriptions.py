"""Subscribing to a server's changes, in the way that its revision of MCP requires."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

import anyio

from trunkline.sources.errors import DeliveryError
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.inbound import LIST_CHANGES, UPDATED
from trunkline.sources.source import ListName
from trunkline_common.json_values import Json
from trunkline_common.protocol.errors import RpcError

log = logging.getLogger(__name__)


async def listen_for_changes(
    connection: ServerConnection, on_change: Callable[[ListName], None]
) -> None:
    """A server with no sessions announces changes only on a stream that we hold open."""
    kinds: list[ListName] = [
        k for k in LIST_CHANGES.values() if connection.offers(k, "listChanged")
    ]
    if not connection.is_stateless or not kinds:
        return

    def on_notification(method: str, _: Json) -> None:
        if method in LIST_CHANGES:
            on_change(LIST_CHANGES[method])

    pause = 1
    while True:
        try:
            await _listen(
                connection,
                {"notifications": {f"{k}ListChanged": True for k in kinds}},
                on_notification,
            )
        except RpcError:
            return
        except DeliveryError:
            log.debug("a server dropped its stream of changes")
        await asyncio.sleep(pause := min(pause * 2, 30))
        for kind in kinds:  # we may have missed one
            on_change(kind)


async def watch_resource(
    connection: ServerConnection,
    uri: str,
    meta: Json,
    on_update: Callable[[str], None],
    started: asyncio.Event,
) -> None:
    """Pass on updates until the stream ends. Raises `RpcError` or `DeliveryError`."""

    def on_notification(method: str, params: Json) -> None:
        started.set()
        if method == UPDATED and isinstance(params.get("uri"), str):
            on_update(params["uri"])

    with connection.watching():
        if connection.is_stateless:
            params = {"notifications": {"resourceSubscriptions": [uri]}, "_meta": meta}
            return await _listen(connection, params, on_notification)
        watchers = connection.router.watchers.setdefault(uri, [])
        watchers.append(on_update)
        try:
            await connection.request("resources/subscribe", {"uri": uri, "_meta": meta})
            started.set()
            await connection.ended.wait()
        finally:
            watchers.remove(on_update)
            if not watchers:
                del connection.router.watchers[uri]
                with anyio.move_on_after(2, shield=True), suppress(RpcError, DeliveryError):
                    await connection.request("resources/unsubscribe", {"uri": uri, "_meta": meta})
    return None


async def _listen(
    connection: ServerConnection, params: Json, on_notification: Callable[[str, Json], None]
) -> None:
    id_ = f"listen-{secrets.token_hex(6)}"
    connection.router.streams[id_] = on_notification
    try:
        await connection.send(
            "subscriptions/listen", params, connection.protocol, {"request_id": id_}
        )
    finally:
        del connection.router.streams[id_]
