"""One server of the registry: started when it is needed, and again after it dies."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import anyio
from mcp import MCPError
from mcp.shared.dispatcher import ProgressFnT

from trunkline.registry.schema import ServerSettings
from trunkline.upstream.faults import CannotStart, Fault, SessionGone
from trunkline.upstream.link import Link, open_link
from trunkline.upstream.negotiation import DiedOnProbe, list_all, negotiate
from trunkline_common.json_values import Json, as_object

log = logging.getLogger(__name__)

_REST_SECONDS = 5
"""How long a server that hung while starting is left alone, so that its calls fail at once."""
_SESSION_TRIES = 10


@dataclass(frozen=True)
class Listing:
    """What a server said of itself when it was last asked."""

    protocol: str
    capabilities: Json
    instructions: str | None
    tools: list[object]


class Server:
    def __init__(
        self,
        name: str,
        settings: ServerSettings,
        folder: Path,
        disabled: str | None,
        on_listing: Callable[[], None],
    ) -> None:
        self.name, self.settings = name, settings
        self.prefix = name if settings.prefix is None else settings.prefix
        self.listing: Listing | None = None
        self.error = disabled
        """Why it last failed to start, in a sentence fit for a model."""
        self.last_words = ""
        """The end of its stderr at that time, which is for a person."""
        self._folder, self._disabled, self._on_listing = folder, disabled, on_listing
        self._link: Link | None = None
        self._starting: asyncio.Future[Link | None] | None = None
        self._relisting: asyncio.Task[None] | None = None
        self._stale = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._links: set[Link] = set()
        self._probe = True
        self._rest_until = 0.0

    @property
    def ready(self) -> bool:
        """Whether it is running, and its listing is the current one."""
        return self._link is not None and self._link.usable and self._relisting is None

    async def link(self) -> Link:
        """The live link, with `listing` up to date. Raises `CannotStart`."""
        if self._relisting:
            await asyncio.wait([self._relisting])
        if self._link and self._link.usable:
            return self._link
        if self._disabled or time.monotonic() < self._rest_until:
            raise CannotStart(self._disabled or self.error or "")
        if self._starting is None or self._starting.done():
            self._starting = asyncio.get_running_loop().create_future()
            self._spawn(self._run(self._starting))
        if link := await asyncio.shield(self._starting):
            return link
        raise CannotStart(self.error or "the host is stopping")

    async def request(
        self,
        method: str,
        params: Json,
        *,
        on_progress: ProgressFnT | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Json:
        for _ in range(_SESSION_TRIES):
            link = await self.link()
            with suppress(SessionGone):  # nothing ran, so even a write may be sent again
                return await link.request(method, params, on_progress=on_progress, headers=headers)
        raise SessionGone("it keeps forgetting our session")

    async def close(self) -> None:
        self._disabled = "the host has stopped"
        for link in self._links:
            link.ended.set()
        if self._tasks:
            starting = self._starting is not None and not self._starting.done()
            await asyncio.wait(self._tasks, timeout=0 if starting else 8)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _run(self, started: asyncio.Future[Link | None]) -> None:
        """Own one link from start to end, in a task of its own, so that no caller does."""
        deadline = anyio.current_time() + self.settings.start_timeout
        try:
            try:
                await self._hold(started, deadline, probe=self._probe)
            except* DiedOnProbe:
                await self._hold(started, deadline, probe=False)
        except Exception as error:
            if started.done():
                log.debug("the link to %s ended badly", self.name, exc_info=True)
            else:
                self.error = self._explain(error)
        finally:
            if not started.done():
                started.set_result(None)

    async def _hold(
        self, started: asyncio.Future[Link | None], deadline: float, *, probe: bool
    ) -> None:
        async with open_link(self.settings, self._folder, self._noticed) as link:
            try:
                with anyio.fail_after(deadline - anyio.current_time()):
                    await negotiate(link, probe=probe)
                    await self._list(link)
            finally:
                self.last_words = link.child.last_words if link.child else ""
            self._link, self._probe, self.error = link, probe, None
            self._links.add(link)
            started.set_result(link)
            listening = self._spawn(self._listen(link))
            if self._stale:
                self._noticed("notifications/tools/list_changed", {})
            try:
                await link.ended.wait()
            finally:
                listening.cancel()
                self._links.discard(link)

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, ExceptionGroup):
            return self._explain(cast(ExceptionGroup[Exception], error).exceptions[0])
        if isinstance(error, TimeoutError):
            self._rest_until = time.monotonic() + _REST_SECONDS
            return f"it was not ready within {self.settings.start_timeout:g} s (start_timeout)"
        if isinstance(error, MCPError):
            return f"it refused to start a session: {error.message}"
        return str(error) if isinstance(error, Fault) else f"{type(error).__name__}: {error}"

    async def _list(self, link: Link) -> None:
        self._stale = False
        try:
            tools = await list_all(link, "tools/list", "tools")
        except MCPError:
            if "tools" in link.capabilities:
                raise
            tools = []
        listing = Listing(link.protocol or "", link.capabilities, link.instructions, tools)
        if listing != self.listing:
            self.listing = listing
            self._on_listing()

    def _noticed(self, method: str, params: Json) -> None:
        if method == "notifications/tools/list_changed":
            self._stale = True
            if self._link and self.ready:
                self._relisting = self._spawn(self._relist(self._link))

    async def _relist(self, link: Link) -> None:
        try:
            with anyio.fail_after(self.settings.timeout):
                for _ in range(3):  # a server may announce a change every time that it is listed
                    if self._stale:
                        await self._list(link)
        except (Fault, MCPError, TimeoutError) as error:
            if link.usable:  # else it is listed when it is next started
                why = str(error) or "it took too long"
                log.warning("%s changed its tools, but listing them failed: %s", self.name, why)
        finally:
            self._relisting = None

    async def _listen(self, link: Link) -> None:
        """A server of the stateless era tells of changes only on a stream that we hold open."""
        if not link.modern or not as_object(link.capabilities.get("tools")).get("listChanged"):
            return
        wanted = {"notifications": {"toolsListChanged": True}}
        pause = 1
        while True:
            try:
                await link.send("subscriptions/listen", wanted, link.protocol, {})
            except MCPError:
                return
            except Fault:
                log.debug("%s dropped its stream of changes", self.name)
            await asyncio.sleep(pause := min(pause * 2, 30))
            self._noticed("notifications/tools/list_changed", {})  # we may have missed one
