"""Notifying clients of changed lists and resources."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from trunkline.gateway.channels import RequestChannel
from trunkline.gateway.client_request import ClientRequest
from trunkline.gateway.sessions import GatewaySession
from trunkline.protocol.messages import notification
from trunkline.runtime.changes import ChangeNotifier
from trunkline.sources.source import LIST_NAMES
from trunkline_common.errors import Failure
from trunkline_common.json_values import Json, as_array
from trunkline_common.protocol.errors import INVALID_PARAMS, RpcError
from trunkline_common.protocol.revisions import SUBSCRIPTION_ID_META_KEY

if TYPE_CHECKING:
    from trunkline.calls.resources import ResourceProxy

_UPDATED = "notifications/resources/updated"
_MAX_WATCHES = 1000
_ACKNOWLEDGE_SECONDS = 10


class Subscriptions:
    """The clients' subscriptions. Each is notified only of what its principal may see."""

    def __init__(self, changes: ChangeNotifier, resources: "Callable[[], ResourceProxy]") -> None:
        self._changes, self._resources = changes, resources
        self._unsubscribers: dict[GatewaySession, Callable[[], None]] = {}

    @property
    def sessions(self) -> list[GatewaySession]:
        return list(self._unsubscribers)

    def add_session(self, session: GatewaySession) -> None:
        if session in self._unsubscribers:
            return

        def on_list_change(kind: str) -> None:
            session.post(notification(f"notifications/{kind}/list_changed"))

        self._unsubscribers[session] = self._changes.subscribe(*session.who, on_list_change)

    def remove_session(self, session: GatewaySession) -> None:
        if unsubscribe := self._unsubscribers.pop(session, None):
            unsubscribe()
        session.cancel_watches()

    async def subscribe(self, session: GatewaySession, channel: RequestChannel, uri: str) -> None:
        def on_update(changed: str) -> None:
            session.post(notification(_UPDATED, {"uri": changed}))

        if uri not in session.watches:
            _check_count(len(session.watches) + 1)
            watch = await self._start_watch(uri, channel, on_update)
            if session.watches.setdefault(uri, watch) is not watch:
                watch.cancel()

    async def listen(self, request: ClientRequest, channel: RequestChannel) -> Json:
        """`subscriptions/listen`: it ends when the client cancels it."""
        wanted: Json = request.params["notifications"]
        meta = {"_meta": {SUBSCRIPTION_ID_META_KEY: request.id}}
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
                with suppress(Failure, RpcError):  # left out of the acknowledgement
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
        watch = asyncio.create_task(self._resources().watch(uri, channel, on_update, started))

        def on_done(_: object) -> None:
            started.set()
            if not watch.cancelled():
                watch.exception()  # retrieved, so that asyncio does not log it

        watch.add_done_callback(on_done)
        try:
            with suppress(TimeoutError):  # Python 3.11's `wait_for` can lose a cancellation
                async with asyncio.timeout(_ACKNOWLEDGE_SECONDS):
                    await started.wait()
        except asyncio.CancelledError:
            watch.cancel()
            raise
        if watch.done():
            watch.result()
        return watch


def _check_count(watches: int) -> None:
    if watches > _MAX_WATCHES:
        raise RpcError(INVALID_PARAMS, f"At most {_MAX_WATCHES} resources can be watched.")
