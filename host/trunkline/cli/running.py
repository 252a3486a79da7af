"""Running one command's work against a host, and stopping cleanly on a signal."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trunkline.cli.output import say

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from trunkline.host import Host

T = TypeVar("T")


def with_host(registry: Path | None, work: Callable[["Host"], Awaitable[T]]) -> T:
    from trunkline.host import Host

    async def hosted() -> T:
        async with Host.open(registry) as host:
            return await work(host)

    return until_signal(hosted)


def until_signal(
    work: Callable[[], Awaitable[T]], loop_factory: "Callable[[], AbstractEventLoop] | None" = None
) -> T:
    import asyncio

    _show_warnings()
    received: list[int] = []

    async def main() -> T:
        task = asyncio.current_task()

        def stop(number: int) -> None:
            received.append(number)
            if task and len(received) == 1:
                task.cancel()

        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        return await work()

    try:
        with asyncio.Runner(loop_factory=loop_factory) as runner:
            return runner.run(main())
    except asyncio.CancelledError:
        sys.exit(128 + received[0])


def _show_warnings() -> None:
    """Ours in a line each. The SDK's tracebacks repeat what a result says, so they are opt-in."""
    import logging

    from trunkline_common.logs import json_handler

    class Line(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith("trunkline"):
                say(f"{record.levelname.capitalize()}: {record.getMessage()}")

    level = logging.getLevelNamesMapping().get(os.environ.get("LOG_LEVEL", "").upper())
    if handler := json_handler():
        logging.basicConfig(level=level or logging.WARNING, handlers=[handler])
    elif level == logging.DEBUG:
        logging.basicConfig(level=level)
    else:
        logging.basicConfig(level=level or logging.WARNING, handlers=[Line()])
