"""The cap on how many persons have a connection of their own to one server."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import NoFreeConnection
from trunkline.sources.mcp.connection import ServerConnection

_MIN_IDLE_SECONDS = 0.5
"""A connection that has just opened must stay long enough for its caller's request."""
_POLL_SECONDS = 0.05


@dataclass(eq=False)
class _Slot:
    connection: ServerConnection | None = None
    """None while it opens."""

    @property
    def idle_seconds(self) -> float:
        connection = self.connection
        if connection is None or connection.protocol is None or not connection.is_usable:
            return 0
        return connection.idle_seconds


class ConnectionLimit:
    """Makes room for a person by closing the connections of the one who was idle longest."""

    def __init__(self, settings: Callable[[], ServerSettings]) -> None:
        self._settings = settings
        self._slots: dict[str, list[_Slot]] = {}
        """By person. One may have a session beside their first connection, and counts once."""

    @asynccontextmanager
    async def open(
        self, person: str, opening: AbstractAsyncContextManager[ServerConnection]
    ) -> AsyncGenerator[ServerConnection]:
        """Raises `NoFreeConnection` if every connection stays busy."""
        await self._make_room(person)
        self._slots.setdefault(person, []).append(slot := _Slot())
        try:
            async with opening as slot.connection:
                yield slot.connection
        finally:
            self._slots[person].remove(slot)
            if not self._slots[person]:
                del self._slots[person]

    async def _make_room(self, person: str) -> None:
        settings, closing = self._settings(), list[_Slot]()
        deadline = time.monotonic() + min(settings.timeout, settings.start_timeout / 2)
        while person not in self._slots and len(self._slots) >= settings.connection_limit:
            if time.monotonic() > deadline:
                raise NoFreeConnection(
                    f"{len(self._slots)} others have a connection to it, and all are busy "
                    "(max_connections)"
                )
            if not any(slot in slots for slot in closing for slots in self._slots.values()):
                closing = self._close_idlest()
            await asyncio.sleep(_POLL_SECONDS)

    def _close_idlest(self) -> list[_Slot]:
        def idle_seconds(slots: list[_Slot]) -> float:
            return min(slot.idle_seconds for slot in slots)

        idlest = list(max(self._slots.values(), key=idle_seconds))
        if idle_seconds(idlest) < _MIN_IDLE_SECONDS:
            return []
        for slot in idlest:
            if slot.connection:
                slot.connection.retire()
        return idlest
