"""Which kind of revision a server is offered first: one with sessions, or the stateless one.

A server that speaks both may put its questions as requests, which needs a session. So a client
with a session, who can be asked, gets a session with the server too, as it would directly.
"""

import re
import time
from collections.abc import Callable
from functools import cached_property

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.channel import ClientChannel
from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.mcp.connection import ServerConnection
from trunkline.sources.mcp.negotiation import Opening
from trunkline.sources.mcp.roots import RootsSetting
from trunkline_common.json_values import Json

_HOUR, _DAY = 3600, 86_400
# No error code says that a tool asked in the other revision's way. These are the words of the
# Python SDK, FastMCP and the TypeScript SDK.
_NEEDS_A_SESSION = re.compile(r"server-(initiated|to-client) requests", re.IGNORECASE)
_ONLY_ASKED = re.compile(r"InputRequiredResult .* only exists at MCP 2026")
_NEEDS_STATELESS = re.compile(rf"^Handler returned an invalid result$|{_ONLY_ASKED.pattern}")


def shows_only_a_question(error: str) -> bool:
    """Whether the tool ended in `input_required`, after which even a write is sent again."""
    return _ONLY_ASKED.search(error) is not None


class RevisionChoice:
    """The choice for one server, with what its earlier connections have shown."""

    def __init__(
        self,
        settings: Callable[[], ServerSettings],
        roots: RootsSetting,
        cache: DiskCache,
        never_asks: Callable[[], bool],
    ) -> None:
        self._settings, self._roots, self._cache = settings, roots, cache
        self._never_asks = never_asks

    def prefers_session(self, client: ClientChannel | None) -> bool:
        if client is None or not self._may_have_session(client):
            return False
        if time.time() < self._learned.get("until", 0):
            return self._learned["needs_session"]
        # Callers over HTTP share one process and its state, until it shows that it cannot ask so.
        return client.on_stdio or self._settings().url is not None

    def opening_of_main(self, stdio_client: ClientChannel | None) -> Opening:
        if self._is_known_as_old():
            return Opening.HANDSHAKE_ONLY
        # A session beside the main connection would be a second process of a command.
        has_one_connection = self._settings().command or not self._settings().per_principal
        if has_one_connection and self.prefers_session(stdio_client):
            return Opening.HANDSHAKE_FIRST
        return Opening.PROBE_FIRST

    def note_main(self, main: ServerConnection) -> None:
        """A server that exited on `server/discover`, or ignored it, is spared it for a day."""
        if main.is_stateless and self.opening_of_main(main.router.owner) is Opening.HANDSHAKE_FIRST:
            self.note_refused_session()
        if main.skips_probe and not self._is_known_as_old():
            self._cache.put({"until": time.time() + _DAY}, "old")

    def note_refused_session(self) -> None:
        self._learn(_HOUR, needs_session=False)

    def switch_if_needed(
        self, connection: ServerConnection, client: ClientChannel | None, error: str
    ) -> bool:
        """Take the other kind of revision from now on, if the error of a call shows the need."""
        if connection.chose_session and _NEEDS_STATELESS.search(error):
            self._learn(30 * _DAY, needs_session=False)
            connection.retire()
            return True
        could_switch = connection.is_stateless and client and self._may_have_session(client)
        if could_switch and _NEEDS_A_SESSION.search(error):
            self._learn(30 * _DAY, needs_session=True)
            if self.opening_of_main(connection.router.owner) is Opening.HANDSHAKE_FIRST:
                connection.retire()
            return True
        return False

    def _may_have_session(self, client: ClientChannel) -> bool:
        if client.session is None or not client.capabilities:
            return False
        if self._settings().protocol or self._never_asks():
            return False
        return bool(self._roots.capabilities(client).keys() & client.capabilities)

    @cached_property
    def _learned(self) -> Json:
        return self._cache.get("revision")

    def _learn(self, seconds: float, *, needs_session: bool) -> None:
        self._learned = {"until": time.time() + seconds, "needs_session": needs_session}
        self._cache.put(self._learned, "revision")

    def _is_known_as_old(self) -> bool:
        return time.time() < self._cache.get("old").get("until", 0)
