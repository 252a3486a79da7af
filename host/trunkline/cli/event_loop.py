"""The event loop of a command: it opens a host, logs, and stops cleanly on a signal."""

import os
import signal
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from trunkline.cli.output import print_message

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from trunkline.host import Host

T = TypeVar("T")

_CLIENT = "cli"


def run_with_host(registry: Path | None, work: Callable[["Host"], Awaitable[T]]) -> T:
    from trunkline.host import Host
    from trunkline.runtime.runtime import Runtime

    async def open_and_work() -> T:
        async with Runtime.open(registry) as runtime:
            return await work(Host(runtime, _CLIENT))

    return run_until_signal(open_and_work, prints_results=True)


def run_with_listing_host(
    registry: Path | None, work: Callable[["Host"], Awaitable[T]], *, fresh: bool
) -> T:
    """Like `run_with_host`. Unless `fresh`, no server whose tools are known is started for them."""
    from trunkline.host import Host
    from trunkline.runtime.runtime import Runtime

    async def open_and_work() -> T:
        async with Runtime.open(registry) as runtime:
            if not fresh:
                runtime.catalog.use_current_cached_listings()
            result = await work(Host(runtime, _CLIENT))
            if runtime.catalog.known_from_cache and sys.stderr.isatty():
                print_message("Tools are as servers last listed them. --fresh asks them again.")
            return result

    return run_until_signal(open_and_work, prints_results=True)


def run_with_reloading_host(registry: Path | None, work: Callable[["Host"], Awaitable[T]]) -> T:
    """Like `run_with_host`, for long work: edits to the registry apply while it runs."""
    from trunkline.host import Host
    from trunkline.runtime.runtime import Runtime

    async def open_and_work() -> T:
        async with Runtime.open(registry) as runtime, runtime.following_edits():
            return await work(Host(runtime, _CLIENT))

    return run_until_signal(open_and_work, prints_results=True)


def run_until_signal(
    work: Callable[[], Awaitable[T]],
    loop_factory: "Callable[[], AbstractEventLoop] | None" = None,
    *,
    prints_results: bool = False,
) -> T:
    """If it `prints_results`, no process that a Python tool starts may write among them."""
    import asyncio

    from trunkline.sources.python.stdout import reserved_stdout

    _configure_logging()
    signals: list[int] = []

    async def main() -> T:
        task = asyncio.current_task()

        def stop(number: int) -> None:
            signals.append(number)
            if task and len(signals) == 1:
                task.cancel()

        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP):
                asyncio.get_running_loop().add_signal_handler(number, stop, number)
        return await work()

    try:
        with (
            reserved_stdout(from_children=prints_results),
            asyncio.Runner(loop_factory=loop_factory) as runner,
        ):
            return runner.run(main())
    except asyncio.CancelledError:
        sys.exit(128 + signals[0])


def _configure_logging() -> None:
    """Print our own log records as one line each.

    The SDK's tracebacks repeat what a result says, so they are shown only at the level DEBUG.
    """
    import logging

    from trunkline.registry.secrets import mask_log_line
    from trunkline_common.logs import json_handler

    class _OneLineHandler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if record.name.startswith("trunkline"):
                print_message(
                    f"{record.levelname.capitalize()}: {mask_log_line(record.getMessage())}"
                )

    level = logging.getLevelNamesMapping().get(os.environ.get("LOG_LEVEL", "").upper())
    handler = json_handler() or (
        logging.StreamHandler() if level == logging.DEBUG else _OneLineHandler()
    )
    logging.basicConfig(level=level or logging.WARNING, handlers=[handler])
    plain = handler.formatter or logging.Formatter()

    class _MaskingFormatter(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            return mask_log_line(plain.format(record))

    handler.setFormatter(_MaskingFormatter())
