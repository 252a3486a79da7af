"""A place for one link to a server: filled when it is needed, and again after the link dies."""

import asyncio
import logging
import time
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass
from typing import Any, cast

import anyio
from mcp import MCPError

from trunkline.registry.schema import ServerSettings
from trunkline.upstream.faults import CannotStart, Fault
from trunkline.upstream.link import Link
from trunkline.upstream.negotiation import DiedOnProbe, negotiate

log = logging.getLogger(__name__)

_STDERR_CHARS = 2000
_REST_SECONDS = 5
"""How long a server that hung while starting is left alone, so that its calls fail at once."""


@dataclass(frozen=True)
class Plan:
    """How a line gets its link."""

    settings: Callable[[], ServerSettings]
    open: Callable[[], AbstractAsyncContextManager[Link]]
    probe: Callable[[], bool]
    """Whether to try `server/discover`."""
    prepare: Callable[[Link], Coroutine[Any, Any, None]]
    """Runs after negotiation, before any caller gets the link."""
    attend: Callable[[Link], Coroutine[Any, Any, None]]
    """Runs for as long as the link lives."""
    mask: Callable[[str], str]


class Line:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.error: str | None = None
        """Why it last failed to start, in a sentence fit for a model."""
        self.last_words = ""
        """The end of its stderr at that time, which is for a person."""
        self._link: Link | None = None
        self._starting: asyncio.Future[Link | None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._links: set[Link] = set()
        self._rest_until = 0.0

    @property
    def live(self) -> Link | None:
        return self._link if self._link and self._link.usable else None

    async def link(self) -> Link:
        if link := self.live:
            return link
        if time.monotonic() < self._rest_until:
            raise CannotStart(self.error or "the host has stopped")
        if self._starting is None or self._starting.done():
            self._starting = asyncio.get_running_loop().create_future()
            # A task of its own owns the link from start to end, so that no caller does.
            self._tasks.add(task := asyncio.create_task(self._run(self._starting)))
            task.add_done_callback(self._tasks.discard)
        if link := await asyncio.shield(self._starting):
            return link
        raise CannotStart(self.error or "the host is stopping")

    async def close(self) -> None:
        self._rest_until = float("inf")
        for link in self._links:
            link.ended.set()
        if self._tasks:
            starting = self._starting is not None and not self._starting.done()
            await asyncio.wait(self._tasks, timeout=0 if starting else 8)
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _run(self, started: asyncio.Future[Link | None]) -> None:
        deadline = anyio.current_time() + self._plan.settings().start_timeout
        probe = self._plan.probe()
        try:
            try:
                await self._hold(started, deadline, probe=probe)
            except* (DiedOnProbe, MCPError) as refusals:
                # A server that we took for an old one may have been upgraded.
                if started.done() or (probe and not refusals.subgroup(DiedOnProbe)):
                    raise
                await self._hold(started, deadline, probe=not probe)
        except Exception as error:
            if started.done():
                log.debug("a link ended badly", exc_info=True)
            else:
                self.error = self._plan.mask(self._explain(error))
        finally:
            if not started.done():
                started.set_result(None)

    async def _hold(
        self, started: asyncio.Future[Link | None], deadline: float, *, probe: bool
    ) -> None:
        async with self._plan.open() as link:
            try:
                with anyio.fail_after(deadline - anyio.current_time()):
                    await negotiate(link, probe=probe, revision=self._plan.settings().protocol)
                    await self._plan.prepare(link)
            finally:
                # Masked before it is cut, so that the cut leaves no half of a secret.
                tail = self._plan.mask(link.child.last_words) if link.child else ""
                self.last_words = tail[-_STDERR_CHARS:]
            self._link, self.error = link, None
            self._links.add(link)
            started.set_result(link)
            attending = asyncio.create_task(self._plan.attend(link))
            try:
                await self._until_ended(link)
            finally:
                attending.cancel()
                self._links.discard(link)

    async def _until_ended(self, link: Link) -> None:
        while not link.ended.is_set():
            idle = self._plan.settings().idle_seconds
            if idle and link.idle_for >= idle:
                link.retire()
            with suppress(TimeoutError):
                async with asyncio.timeout(idle and max(idle - link.idle_for, 0.01)):
                    await link.ended.wait()

    def _explain(self, error: BaseException) -> str:
        if isinstance(error, ExceptionGroup):
            return self._explain(cast(ExceptionGroup[Exception], error).exceptions[0])
        if isinstance(error, TimeoutError):
            self._rest_until = max(self._rest_until, time.monotonic() + _REST_SECONDS)
            return (
                f"it was not ready within {self._plan.settings().start_timeout:g} s (start_timeout)"
            )
        if isinstance(error, MCPError):
            return f"it refused to start a session: {error.message}"
        return str(error) if isinstance(error, Fault) else f"{type(error).__name__}: {error}"
