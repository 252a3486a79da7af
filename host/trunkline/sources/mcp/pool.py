"""The connections to one server, and which of them serves which caller."""

import asyncio
from collections.abc import Callable

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.errors import CannotStart, NoFreeConnection
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.reconnector import ConnectionRecipe, Reconnector
from trunkline.sources.mcp.revisions import RevisionChoice
from trunkline.sources.mcp.roots import RootsSetting
from trunkline_common.json_values import compact_json


class ConnectionPool:
    """A main connection that all callers share, and a session for each caller who needs one."""

    def __init__(
        self,
        settings: Callable[[], ServerSettings],
        roots: RootsSetting,
        revisions: RevisionChoice,
        recipe_for: Callable[[ClientChannel | None], ConnectionRecipe],
        *,
        has_one_caller: bool,
    ) -> None:
        self._has_one_caller = has_one_caller
        self._settings, self._roots, self._revisions = settings, roots, revisions
        self._recipe_for = recipe_for
        self.main = Reconnector(recipe_for(None))
        self._main_is_taken = False
        self._sessions: dict[tuple[str, str], Reconnector] = {}
        """By person and client capabilities."""

    async def connection(self, channel: ClientChannel | None) -> ServerConnection:
        """Raises `CannotStart`."""
        main = self.main.live or await self.main.connection()
        if channel is None or not self._settings().per_principal:
            return main
        if not main.is_stateless:
            return await self._session_of(channel, main)
        if self._revisions.prefers_session(channel):
            try:
                if not (session := await self._session_of(channel, main)).is_stateless:
                    return session
                session.retire()
            except CannotStart as error:
                if isinstance(error.__cause__, NoFreeConnection):
                    return main
            self._revisions.note_refused_session()
        return main

    def live_sessions(self, person: str, *, with_main: bool) -> list[ServerConnection]:
        sessions = {one for (owner, _), one in self._sessions.items() if owner == person}
        if with_main:
            sessions.add(self.main)
        return [live for one in sessions if (live := one.live) and not live.is_stateless]

    def retire(self) -> None:
        for one in {self.main, *self._sessions.values()}:
            one.retire()

    async def close(self) -> None:
        await asyncio.gather(*(one.close() for one in {self.main, *self._sessions.values()}))

    async def _session_of(self, channel: ClientChannel, main: ServerConnection) -> ServerConnection:
        """A server with sessions does not say which call it asks about, so none is shared."""
        capabilities = self._roots.capabilities(channel)
        key = (channel.person, compact_json(capabilities))
        if key not in self._sessions:
            # What is listed on the main connection is shown to all, so it suits only a sole caller.
            is_sole_caller = self._has_one_caller or channel.on_stdio or channel.person == "local"
            is_alike = not main.is_stateless and main.client_capabilities == capabilities
            if is_sole_caller and is_alike and not self._main_is_taken:
                self._sessions[key], self._main_is_taken = self.main, True
            else:
                self._sessions[key] = Reconnector(self._recipe_for(channel))
        connection = await self._sessions[key].connection()
        if not connection.is_stateless:
            connection.router.owner = channel
        return connection
