"""A server as a child process, with all that it starts in turn."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import cast

import anyio

from trunkline.registry.schema import ServerSettings
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.lines import TOO_LARGE
from trunkline.sources.mcp.pipes import PipeDispatcher
from trunkline.sources.mcp.programs import child_environment, find_program
from trunkline.sources.mcp.sandbox import Sandbox

if sys.platform == "win32":
    from trunkline.sources.mcp.windows_job import WindowsJob as ProcessTree
else:
    from trunkline.sources.mcp.process_group import ProcessGroup as ProcessTree

_TAIL_BYTES = 20_000
_GRACE_SECONDS = 2


class ChildProcess(asyncio.SubprocessProtocol):
    """A running server process: its pipes, the end of its stderr, and how it is stopped."""

    def __init__(self) -> None:
        self.pipes, self.tree = PipeDispatcher(self._write), ProcessTree()
        self._tail = b""
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.pipes.feed(data)
        else:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.pipes.end()
        elif fd == 2:
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()
        # What it started may still hold its stdout open, so the end of the pipe may never come.
        asyncio.get_running_loop().call_later(0.5, self.pipes.end)

    async def exit_reason(self) -> str:
        """Why the connection ended."""
        if self.pipes.lines.overflowed:
            return TOO_LARGE
        with anyio.move_on_after(0.5):
            await self._exited.wait()
            await self._drained.wait()
        status = self._process.get_returncode()
        return "it closed its output" if status is None else f"it exited with status {status}"

    @property
    def stderr_tail(self) -> str:
        return self._tail.decode(errors="replace").strip()

    def _write(self, data: bytes) -> bool:
        if not self._stdin.is_closing():
            self._stdin.write(data)
        return not self._stdin.is_closing()  # a write to a dead process closes the pipe at once

    async def stop(self, graceful: bool) -> None:
        """Close its input, then ask, then force: the order that the protocol gives."""
        self._stdin.close()
        try:
            with anyio.move_on_after(_GRACE_SECONDS if graceful else 0):
                await self._exited.wait()
            self.tree.end(force=False)
            with anyio.move_on_after(_GRACE_SECONDS):
                await self._exited.wait()
        finally:
            self.tree.end(force=True)
        with anyio.move_on_after(_GRACE_SECONDS):
            await self._exited.wait()
        self._process.close()
        self.tree.close()


@asynccontextmanager
async def run_child(
    settings: ServerSettings, folder: Path, sandbox: Sandbox | None
) -> AsyncGenerator[ChildProcess]:
    if sandbox:
        raise CannotStart("it needs a sandbox, and none can be made here")
    if not await anyio.Path(folder).is_dir():
        raise CannotStart(f"its folder {folder} does not exist")
    program, child = find_program(settings, folder), ChildProcess()
    try:
        command = [str(program), *settings.args]
        await child.tree.start(lambda: child, command, child_environment(settings), folder)
    except (OSError, ValueError) as error:
        raise CannotStart(f"{program} could not be started: {error}") from None
    graceful = False
    try:
        yield child
        graceful = True
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop(graceful)
