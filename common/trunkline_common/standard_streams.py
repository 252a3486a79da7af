"""Stdin and stdout as the transport of an MCP server."""

import asyncio
import os
import sys
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import AnyStr


def take_stdio() -> tuple[int, int]:
    """Copies of the descriptors of stdin and stdout, which only the caller has.

    From then on a stray print goes to stderr, and a child process reads no message.
    """
    copies = os.dup(0), os.dup(1)
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    if sys.platform == "win32":  # there a child inherits handles, and not descriptors
        from mcp.os.win32.utilities import rebind_std_handle_to_fd

        for descriptor in (0, 1):
            with suppress(OSError):
                rebind_std_handle_to_fd(descriptor)
    return copies


async def read_until_end(read: Callable[[], AnyStr]) -> AsyncGenerator[AnyStr]:
    """What a blocking `read` returns, until that is empty or it fails.

    It runs in a daemon thread. A worker thread would keep the process alive after Ctrl-C, until
    more input came.
    """
    loop, is_wanted = asyncio.get_running_loop(), threading.Semaphore(0)
    parts = asyncio.Queue[AnyStr | None]()

    def read_all() -> None:
        with suppress(RuntimeError):  # the event loop has closed
            with suppress(OSError):
                while part := read():
                    loop.call_soon_threadsafe(parts.put_nowait, part)
                    is_wanted.acquire()
            loop.call_soon_threadsafe(parts.put_nowait, None)

    threading.Thread(target=read_all, name="stdin", daemon=True).start()
    while part := await parts.get():
        yield part
        is_wanted.release()
