"""What is remembered of a command's last start, to tell whether its cached tools still hold."""

import time
from collections.abc import Callable

from trunkline.sources.disk_cache import DiskCache
from trunkline.sources.listings import Listing
from trunkline.sources.mcp.program_version import ProgramVersion
from trunkline_common.json_values import Json, digest

MAX_AGE_SECONDS = 86_400
"""A launcher such as npx or docker may run a new version although no file of the entry changed."""
_KEY = "last start"


class LastStart:
    """The version of a server's program when it last started, and the tools that it then had."""

    def __init__(self, cache: DiskCache, read_version: Callable[[], ProgramVersion | None]) -> None:
        self._cache, self._read_version = cache, read_version
        self._starting: ProgramVersion | None = None

    def note_starting(self) -> None:
        """Before the process starts, so that an edit during its start counts as a later one."""
        self._starting = self._read_version()

    def note_started(self, listing: Listing, *, for_one_client: bool) -> None:
        """A server that was told of one client's capabilities may list other tools for that."""
        if (version := self._starting) is None:
            return
        entry: Json = {"code": version.code}
        if not for_one_client:
            entry |= {"inputs": version.inputs, "tools": digest(listing.tools), "at": time.time()}
        elif self._cache.get(_KEY).get("code") == version.code:
            return
        self._cache.put(entry, _KEY)

    def note_failed(self) -> None:
        if code := self._cache.get(_KEY).get("code"):
            self._cache.put({"code": code}, _KEY)

    def has_code_changed(self) -> bool:
        version = self._read_version()
        return version is None or version.code != self._cache.get(_KEY).get("code")

    def would_list(self, listing: Listing) -> bool:
        """Whether a new start would give these tools, as far as anything shows."""
        entry, version = self._cache.get(_KEY), self._read_version()
        return (
            version == ProgramVersion(entry.get("code", ""), entry.get("inputs", ""))
            and 0 <= time.time() - entry.get("at", 0) < MAX_AGE_SECONDS
            and entry.get("tools") == digest(listing.tools)
        )
