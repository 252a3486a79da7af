"""Questions for the person at the terminal."""

import sys
from typing import TYPE_CHECKING

from trunkline.cli.output import print_message

if TYPE_CHECKING:
    from concurrent.futures import Future

    from trunkline.guard.questions import Answer, Question

_abandoned_reads: "list[Future[str]]" = []
"""A thread still waits for the line of a prompt that was cancelled. The next prompt gets it."""


def approve_all(_: "Question") -> bool:
    return True


async def ask_approval(question: "Question") -> "Answer":
    from trunkline.guard.questions import AN_HOUR

    line = await _ask(question.summary, "Run it? (Type h to allow this tool for an hour.) [y/N] ")
    if line.strip().lower() in ("h", "hour", "1h"):
        return AN_HOUR
    return is_yes(line) if line else None


async def ask_repeat(question: "Question") -> bool | None:
    warning = f"This was sent before, got no answer, and may have happened: {question.summary}"
    line = await _ask(warning, "Run it again? [y/N] ")
    return is_yes(line) if line else None


async def _ask(context: str, prompt: str) -> str:
    """The line that was typed. It is empty if there is nobody to ask."""
    import asyncio

    if not is_interactive():
        return ""
    print_message(context)
    try:
        return await read_line(prompt)
    except asyncio.CancelledError:  # as when someone else has decided
        print(file=sys.stderr)
        raise


def confirm(question: str) -> bool:
    """For use outside an event loop."""
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return is_yes(sys.stdin.readline())


def is_interactive() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))


def is_yes(line: str) -> bool:
    return line.strip().lower() in ("y", "yes", "是")


async def read_line(prompt: str) -> str:
    """Read stdin in a daemon thread, so that Ctrl-C ends the command at once."""
    import asyncio

    print(prompt, end="", file=sys.stderr, flush=True)
    line = _abandoned_reads.pop() if _abandoned_reads else None
    if line is None or line.done():  # what was typed before this prompt is no answer to it
        line = _start_reading()
    try:
        return await asyncio.wrap_future(line)
    except asyncio.CancelledError:
        _abandoned_reads.append(line)
        raise


def _start_reading() -> "Future[str]":
    import threading
    from concurrent.futures import Future

    line = Future[str]()
    line.set_running_or_notify_cancel()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as raw:
            line.set_result(raw.readline().decode(sys.stdin.encoding, "replace"))

    threading.Thread(target=read, daemon=True).start()
    return line
