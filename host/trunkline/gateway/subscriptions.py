"""Notifying clients of changed lists and resources."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from mcp import MCPError, types
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from trunkline.calls.resources import ResourceProxy
from trunkline.gateway.channels import HandlerContext, RequestChannel, SendQueue
from trunkline.gateway.sessions import GatewaySession, make_notification
from trunkline.runtime.changes import ChangeNotifier
from trunkline.sources.source import LIST_NAMES
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_array

_UPDATED = "notifications/resources/updated"
_MAX_WATCHES = 1000
_ACKNOWLEDGE_SECONDS = 10


class Subscriptions:
    """The clients' subscriptions. Each is notified only of what its principal may see."""

    def __init__(self, changes: ChangeNotifier, resources: ResourceProxy) -> None:
        self._changes, self._resources = changes, resources
        self._unsubscribers: dict[GatewaySession, Callable[[], None]] = {}

    def add_session(self, session: GatewaySession) -> None:
        send_queue = SendQueue()

        def on_list_change(kind: str) -> None:
            message = make_notification(f"notifications/{kind}/list_changed")
            send_queue.put(lambda: session.peer.send_notification(message))

        self._unsubscribers[session] = self._changes.subscribe(*session.who, on_list_change)

    def remove_session(self, session: GatewaySession) -> None:
        self._unsubscribers.pop(session)()
        session.cancel_watches()

    async def subscribe(self, session: GatewaySession, channel: RequestChannel, uri: str) -> None:
        send_queue = SendQueue()

        def on_update(changed: str) -> None:
            message = make_notification(_UPDATED, {"uri": changed})
            send_queue.put(lambda: session.peer.send_notification(message))

        if uri not in session.watches:
            _check_count(len(session.watches) + 1)
            watch = await self._start_watch(uri, channel, on_update)
            if session.watches.setdefault(uri, watch) is not watch:
                watch.cancel()

    async def listen(self, ctx: HandlerContext, channel: RequestChannel) -> Json:
        """`subscriptions/listen`: it ends when the client cancels it."""
        wanted: Json = (ctx.params or {})["notifications"]
        meta = {"_meta": {SUBSCRIPTION_ID_META_KEY: ctx.request_id}}
        accepted: Json = {
            f"{k}ListChanged": True for k in LIST_NAMES if wanted.get(f"{k}ListChanged")
        }
        uris = list(dict.fromkeys(as_array(wanted.get("resourceSubscriptions"))))
        _check_count(len(uris))
        watches: dict[str, asyncio.Task[None]] = {}
        acknowledged = False

        def notify(method: str, params: Json) -> None:
            if acknowledged:
                channel.notify(method, params | meta)

        def on_list_change(kind: str) -> None:
            if f"{kind}ListChanged" in accepted:
                notify(f"notifications/{kind}/list_changed", {})

        unsubscribe = self._changes.subscribe(channel.principal, channel.person, on_list_change)
        try:
            for uri in uris:
                with suppress(Failure, MCPError):  # left out of the acknowledgement
                    watches[uri] = await self._start_watch(
                        uri, channel, lambda u: notify(_UPDATED, {"uri": u})
                    )
            if watches:
                accepted["resourceSubscriptions"] = list(watches)
            acknowledged = True
            notify("notifications/subscriptions/acknowledged", {"notifications": accepted})
            await asyncio.Event().wait()
            return meta
        finally:
            unsubscribe()
            for watch in watches.values():
                watch.cancel()

    async def _start_watch(
        self, uri: str, channel: RequestChannel, on_update: Callable[[str], None]
    ) -> asyncio.Task[None]:
        """Returns once the watch has started. Raises if it was refused."""
        started = asyncio.Event()
        watch = asyncio.create_task(self._resources.watch(uri, channel, on_update, started))

        def on_done(_: object) -> None:
            started.set()
            if not watch.cancelled():
                watch.exception()  # retrieved, so that asyncio does not log it

        watch.add_done_callback(on_done)
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(started.wait(), _ACKNOWLEDGE_SECONDS)
        except asyncio.CancelledError:
            watch.cancel()
            raise
        if watch.done():
            watch.result()
        return watch


def _check_count(watches: int) -> None:
    if watches > _MAX_WATCHES:
        raise MCPError(types.INVALID_PARAMS, f"At most {_MAX_WATCHES} resources can be watched.")
