"""Telling clients of changes: each only of those that its principal could see."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp import MCPError, types
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from trunkline.calls.resources import ResourceProxy
from trunkline.gateway.channels import Context, Outbox, RequestChannel
from trunkline.gateway.sessions import Session, notification
from trunkline.runtime.changes import ChangeNotifier
from trunkline.sources.source import LIST_NAMES
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_array

_UPDATED = "notifications/resources/updated"
_MOST_WATCHES = 1000
_ACKNOWLEDGE_SECONDS = 10


class Subscriptions:
    def __init__(self, changes: ChangeNotifier, resources: ResourceProxy) -> None:
        self._changes, self._resources = changes, resources
        self._stops: dict[Session, Callable[[], None]] = {}

    def greet(self, session: Session) -> None:
        outbox = Outbox()

        def changed(kind: str) -> None:
            message = notification(f"notifications/{kind}/list_changed")
            outbox.put(lambda: session.peer.send_notification(message))

        self._stops[session] = self._changes.subscribe(session.principal, changed)

    def part(self, session: Session) -> None:
        self._stops.pop(session)()
        session.end()

    async def subscribe(self, session: Session, channel: RequestChannel, uri: str) -> None:
        outbox = Outbox()

        def updated(changed: str) -> None:
            message = notification(_UPDATED, {"uri": changed})
            outbox.put(lambda: session.peer.send_notification(message))

        if uri not in session.watches:
            _check_count(len(session.watches) + 1)
            watch = await self._watch(uri, channel, updated)
            if session.watches.setdefault(uri, watch) is not watch:
                watch.cancel()

    async def listen(self, ctx: Context, channel: RequestChannel) -> Json:
        """`subscriptions/listen`: it ends when the client cancels it."""
        wanted: Json = (ctx.params or {})["notifications"]
        meta = {"_meta": {SUBSCRIPTION_ID_META_KEY: ctx.request_id}}
        honoured: Json = {
            f"{k}ListChanged": True for k in LIST_NAMES if wanted.get(f"{k}ListChanged")
        }
        uris = list(dict.fromkeys(as_array(wanted.get("resourceSubscriptions"))))
        _check_count(len(uris))
        watches: dict[str, asyncio.Task[None]] = {}
        acknowledged = False

        def tell(method: str, params: Json) -> None:
            if acknowledged:
                channel.notify(method, params | meta)

        def changed(kind: str) -> None:
            if f"{kind}ListChanged" in honoured:
                tell(f"notifications/{kind}/list_changed", {})

        stop = self._changes.subscribe(channel.principal, changed)
        try:
            for uri in uris:
                with suppress(Failure, MCPError):  # left out of the acknowledgement
                    watches[uri] = await self._watch(
                        uri, channel, lambda u: tell(_UPDATED, {"uri": u})
                    )
            if watches:
                honoured["resourceSubscriptions"] = list(watches)
            acknowledged = True
            tell("notifications/subscriptions/acknowledged", {"notifications": honoured})
            await asyncio.Event().wait()
            return meta
        finally:
            stop()
            for watch in watches.values():
                watch.cancel()

    async def _watch(
        self, uri: str, channel: RequestChannel, updated: Callable[[str], None]
    ) -> asyncio.Task[None]:
        """A watch that has begun. Raises if it was refused."""
        begun = asyncio.Event()
        watch = asyncio.create_task(self._resources.watch(uri, channel, updated, begun))
        watch.add_done_callback(lambda done: (begun.set(), done.cancelled() or done.exception()))
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(begun.wait(), _ACKNOWLEDGE_SECONDS)
        except asyncio.CancelledError:
            watch.cancel()
            raise
        if watch.done():
            watch.result()
        return watch


def _check_count(watches: int) -> None:
    if watches > _MOST_WATCHES:
        raise MCPError(types.INVALID_PARAMS, f"At most {_MOST_WATCHES} resources can be watched.")
