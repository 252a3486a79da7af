"""A server as a child process, with all that it starts in turn."""

import asyncio
import sys
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path
from typing import TYPE_CHECKING, cast

import anyio

from trunkline.registry.source_settings import ServerSettings
from trunkline.sources.errors import CannotStart
from trunkline.sources.mcp.lines import TOO_LARGE
from trunkline.sources.mcp.pipes import PipeConnection
from trunkline.sources.mcp.programs import child_environment, find_program
from trunkline.sources.mcp.sandbox import Sandbox
from trunkline.sources.mcp.stderr import StderrLines
from trunkline.sources.server_log import ServerLog

if sys.platform == "win32":
    from trunkline.sources.mcp.windows_job import WindowsJob as ProcessTree
else:
    from trunkline.sources.mcp.process_group import ProcessGroup as ProcessTree

if TYPE_CHECKING:
    from trunkline.sources.mcp.sandbox.mechanism import Launch

_TAIL_BYTES = 20_000
_DOWNLOAD_ERROR_LINES = 4
_GRACE_SECONDS = 2
_DRAIN_SECONDS = 0.2


class ChildProcess(asyncio.SubprocessProtocol):
    """A running server process: its pipes, the end of its stderr, and how it is stopped."""

    def __init__(self, log: ServerLog, *, is_wrapped: bool = False) -> None:
        """`is_wrapped` says that the server may be a child of the process that we start."""
        self._is_wrapped = is_wrapped
        self.pipes, self.tree = PipeConnection(self._write), ProcessTree()
        self._tail, self._stderr = b"", StderrLines(log)
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 1:
            self.pipes.feed(data)
        else:
            self._tail = (self._tail + data)[-_TAIL_BYTES:]
            self._stderr.feed(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self.pipes.end()
        elif fd == 2:
            self._stderr.end()
            self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()
        # What it started may still hold its stdout open, so the end of the pipe may never come.
        asyncio.get_running_loop().call_later(0.5, self.pipes.end)

    async def wait(self) -> int | None:
        await self._exited.wait()
        return self._process.get_returncode()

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
                if self._is_wrapped:  # bwrap ends at once, while the server still handles SIGTERM
                    await self._drained.wait()
        finally:
            self.tree.end(force=True)
        with anyio.move_on_after(_GRACE_SECONDS):
            await self._exited.wait()
        with anyio.move_on_after(_DRAIN_SECONDS):
            await self._drained.wait()
        self._stderr.end()
        self._process.close()
        self.tree.close()


@asynccontextmanager
async def run_child(
    settings: ServerSettings, folder: Path, sandbox: Sandbox | None, log: ServerLog
) -> AsyncGenerator[ChildProcess]:
    if not await anyio.Path(folder).is_dir():
        raise CannotStart(f"its folder {folder} does not exist")
    program = find_program(settings, folder)
    command = [str(program), *settings.args]
    async with AsyncExitStack() as stack:
        try:
            if sandbox:
                child = await _start_in_sandbox(sandbox, settings, command, folder, log, stack)
            else:
                child = ChildProcess(log)
                await child.tree.start(lambda: child, command, child_environment(settings), folder)
        except (OSError, ValueError) as error:
            raise CannotStart(f"{program} could not be started: {error}") from None
        async with _stopping(child):
            yield child


@asynccontextmanager
async def _stopping(child: ChildProcess) -> AsyncGenerator[None]:
    graceful = False
    try:
        yield
        graceful = True
    finally:
        with anyio.CancelScope(shield=True):
            await child.stop(graceful)


async def _start_in_sandbox(
    sandbox: Sandbox,
    settings: ServerSettings,
    command: list[str],
    folder: Path,
    log: ServerLog,
    stack: AsyncExitStack,
) -> ChildProcess:
    if sys.platform != "linux":
        raise sandbox.refusal(
            "works only on Linux. Run Trunkline on Linux, or run the server in a container "
            "and remove this key."
        )
    from trunkline.sources.mcp.sandbox.confinement import Confinement
    from trunkline.sources.mcp.sandbox.temporary_folder import temporary_folder

    temporary = await stack.enter_async_context(temporary_folder())
    confinement = await asyncio.to_thread(
        Confinement, sandbox, settings, command, folder, temporary
    )
    async with confinement.pending_download() as launch:
        if launch and (failure := await _download(launch, log, settings.start_timeout)):
            raise sandbox.refusal(f"its package could not be downloaded: {failure}")
    return await _start_confined(await asyncio.to_thread(confinement.server_launch), log)


async def _start_confined(launch: "Launch", log: ServerLog) -> ChildProcess:
    assert sys.platform == "linux"
    child = ChildProcess(log, is_wrapped=True)
    with closing(launch):
        await child.tree.start(lambda: child, launch.command, {}, Path("/"), launch.descriptors)
    return child


async def _download(launch: "Launch", log: ServerLog, timeout: float) -> str | None:
    """Run a download to its end. Return why it failed, if it did."""
    child = await _start_confined(launch, log)
    async with _stopping(child):
        with anyio.move_on_after(timeout):
            if await child.wait() == 0:
                return None
            reason = await child.exit_reason()
            return " ".join(child.stderr_tail.splitlines()[:_DOWNLOAD_ERROR_LINES]) or reason
    return f"it took more than {timeout:g} s (start_timeout)"
