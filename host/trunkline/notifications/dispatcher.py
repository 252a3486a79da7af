"""Sending the notifications in the store. Every running host takes part."""

import asyncio
import logging
import math
import time
from contextlib import suppress
from datetime import timedelta
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from trunkline.notifications.outbox import Outbox
from trunkline.registry.notify_settings import NotifySettings
from trunkline.store.rows import Notification, now
from trunkline.store.store import Store
from trunkline_common.errors import Failure

if TYPE_CHECKING:
    from trunkline.store.transaction import Transaction

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_CLAIM = timedelta(seconds=30)
"""Longer than one attempt. After it, another process takes over from one that died."""
_RETRY_SECONDS = (1, 5, 15, 30, 60, 120, 300, 600)
"""The waits after each failed attempt. The last is repeated."""
_GIVE_UP_AFTER = timedelta(days=3)
_KEPT = timedelta(days=7)
_PURGE_SECONDS = 3600
_EXIT_WAIT_SECONDS = 2
"""How long a host that stops goes on sending, since it may be the only one."""
_EXIT_CLAIM_SECONDS = 1
"""It then starts no more attempts, since one that is cut off may arrive twice."""


class Dispatcher:
    """Sends to each destination in a task of its own, so that a slow one delays no other."""

    def __init__(self, store: Store, outbox: Outbox) -> None:
        self._store, self._outbox = store, outbox
        self._sending: dict[str, asyncio.Task[None]] = {}
        self._polling: asyncio.Task[None] | None = None
        self._stopping = asyncio.Event()
        self._next_purge = 0.0
        self._retrying: set[str] = set()
        """The destinations whose latest attempt is for a notification that has failed before."""
        self._paused_until: dict[str, float] = {}
        """The destinations whose latest attempt failed."""
        self._claims_end = math.inf

    def start(self) -> None:
        """It does nothing until the registry has `notify`."""
        if self._polling is None and self._outbox.destinations():
            self._polling = asyncio.create_task(self._poll())

    async def close(self) -> None:
        if self._polling is None:
            return
        self._stopping.set()
        with suppress(TimeoutError, Failure):
            async with asyncio.timeout(_EXIT_WAIT_SECONDS):
                # A cancelled read would go on in its thread, and outlast the store.
                await asyncio.wait([self._polling])
                await self._finish_sending()
        tasks = [self._polling, *self._sending.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _finish_sending(self) -> None:
        if self._outbox.has_caused_event:
            await self._store.write(lambda _: None)  # jobs run in order, so the event is stored
            await self._start_senders()
            self._claims_end = time.monotonic() + _EXIT_CLAIM_SECONDS
            awaited = list(self._sending.values())
        else:
            # Otherwise a receiver that hangs would delay the end of every command.
            self._claims_end = 0
            awaited = [task for key, task in self._sending.items() if key not in self._retrying]
        if awaited:
            await asyncio.wait(awaited)

    async def _poll(self) -> None:
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(_POLL_SECONDS):
                    await self._stopping.wait()
                    return
            try:
                await self._start_senders()
                if time.monotonic() > self._next_purge:
                    self._next_purge = time.monotonic() + _PURGE_SECONDS
                    await self._store.write(lambda t: t.notifications.purge(now() - _KEPT))
            except Failure as failure:
                log.debug("notifications wait for the store: %s", failure)

    async def _start_senders(self) -> None:
        if self._outbox.destinations("outcome.unknown"):
            await self._add_unknown_writes()
        paused = {key for key, end in self._paused_until.items() if end > time.monotonic()}
        idle = self._outbox.destinations().keys() - self._sending.keys() - paused
        for key in await self._store.read(lambda t: t.notifications.with_work(idle)):
            self._sending[key] = asyncio.create_task(self._send_all(key))

    async def _add_unknown_writes(self) -> None:
        """They are looked for, since the host that sent such a write may have been killed."""

        def find(t: "Transaction") -> list[str]:
            return t.notifications.unannounced_unknown_writes(now() - _GIVE_UP_AFTER, 500)

        def add(t: "Transaction") -> None:
            t.journal.expire_leases()
            for id_ in find(t):
                self._outbox.add_unknown_write(t, id_)

        if await self._store.read(lambda t: t.journal.has_expired_lease() or find(t)):
            await self._store.write(add)

    async def _send_all(self, key: str) -> None:
        """It ends at a failure, so that a backlog does not flood a receiver that is down."""
        try:
            while time.monotonic() < self._claims_end:
                if not (entries := self._outbox.destinations().get(key)):
                    return
                due = await self._store.write(lambda t: t.notifications.claim(key, now() + _CLAIM))
                if due is None or not await self._send(due, key, entries):
                    return
        except Failure as failure:
            log.debug("notifications wait for the store: %s", failure)
        finally:
            del self._sending[key]

    async def _send(
        self, notification: Notification, key: str, entries: list[NotifySettings]
    ) -> bool:
        """Whether it was delivered."""
        from trunkline.notifications.transports import NotDelivered, deliver

        if notification.attempts > 1:
            self._retrying.add(key)
        else:
            self._retrying.discard(key)
        due = now()  # if this is cancelled, the next host sends it at once
        try:
            await deliver(notification, entries)
        except NotDelivered as error:
            wait = _RETRY_SECONDS[min(notification.attempts, len(_RETRY_SECONDS)) - 1]
            due = now() + timedelta(seconds=max(wait, error.retry_after))
            type_, name = notification.event["type"], _name_of(entries[0])
            if due > notification.created + _GIVE_UP_AFTER:
                due = None
                log.error("%s was not delivered to %s: %s. It is given up.", type_, name, error)
            elif key not in self._paused_until:
                message = "%s was not delivered to %s: %s. It will be tried again."
                log.warning(message, type_, name, error)
            self._paused_until[key] = time.monotonic() + error.retry_after
            return False
        else:
            due = None
            self._paused_until.pop(key, None)
            return True
        finally:
            self._store.write_soon(lambda t: t.notifications.set_due(notification.id, due))


def _name_of(settings: NotifySettings) -> str:
    """Only a webhook's host is known to hold no token."""
    if settings.is_webhook:
        return urlsplit(settings.url).hostname or ""
    return f"{settings.url.partition('://')[0]}://"
