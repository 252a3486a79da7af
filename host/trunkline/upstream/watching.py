"""Hearing of a server's changes, in the way of its era."""

import asyncio
import logging
import secrets
from collections.abc import Callable
from contextlib import suppress

import anyio
from mcp import MCPError

from trunkline.upstream.faults import Fault
from trunkline.upstream.link import Link
from trunkline.upstream.switchboard import CHANGES, UPDATED
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)


async def listen_for_changes(link: Link, on_change: Callable[[str], None]) -> None:
    """A server of the stateless era tells of changes only on a stream that we hold open."""
    kinds = [k for k in CHANGES.values() if as_object(link.capabilities.get(k)).get("listChanged")]
    if not link.modern or not kinds:
        return

    def heard(method: str, _: Json) -> None:
        if method in CHANGES:
            on_change(CHANGES[method])

    pause = 1
    while True:
        try:
            await _listen(link, {"notifications": {f"{k}ListChanged": True for k in kinds}}, heard)
        except MCPError:
            return
        except Fault:
            log.debug("a server dropped its stream of changes")
        await asyncio.sleep(pause := min(pause * 2, 30))
        for kind in kinds:  # we may have missed one
            on_change(kind)


async def watch_resource(
    link: Link, uri: str, meta: Json, on_update: Callable[[str], None], begun: asyncio.Event
) -> None:
    """Pass on updates until the link or the stream ends. Raises `MCPError` or `Fault`."""

    def heard(method: str, params: Json) -> None:
        begun.set()
        if method == UPDATED and isinstance(params.get("uri"), str):
            on_update(params["uri"])

    with link.in_use():
        if link.modern:
            params = {"notifications": {"resourceSubscriptions": [uri]}, "_meta": meta}
            return await _listen(link, params, heard)
        watchers = link.board.watchers.setdefault(uri, [])
        watchers.append(on_update)
        try:
            await link.request("resources/subscribe", {"uri": uri, "_meta": meta})
            begun.set()
            await link.ended.wait()
        finally:
            watchers.remove(on_update)
            if not watchers:
                del link.board.watchers[uri]
                with anyio.move_on_after(2, shield=True), suppress(MCPError, Fault):
                    await link.request("resources/unsubscribe", {"uri": uri, "_meta": meta})
    return None


async def _listen(link: Link, params: Json, heard: Callable[[str, Json], None]) -> None:
    id_ = f"listen-{secrets.token_hex(6)}"
    link.board.streams[id_] = heard
    try:
        await link.send("subscriptions/listen", params, link.protocol, {"request_id": id_})
    finally:
        del link.board.streams[id_]
