"""Questions for the person at the terminal."""

import sys
from typing import TYPE_CHECKING

from trunkline.cli.output import print_message

if TYPE_CHECKING:
    from trunkline.guard.approvals import Question


def approve_all(_: "Question") -> bool:
    return True


async def ask_approval(question: "Question") -> bool | None:
    return await confirm(question.summary, "Run it?")


async def ask_repeat(question: "Question") -> bool | None:
    warning = f"This was sent before, got no answer, and may have happened: {question.summary}"
    return await confirm(warning, "Run it again?")


async def confirm(context: str, question: str) -> bool | None:
    """Ask for a yes or no. Returns None if there is nobody to ask."""
    if not is_interactive():
        return None
    print_message(context)
    line = await read_line(f"{question} [y/N] ")
    return is_yes(line) if line else None


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def is_yes(line: str) -> bool:
    return line.strip().lower() in ("y", "yes", "是")


async def read_line(prompt: str) -> str:
    """Read stdin in a daemon thread, so that Ctrl-C ends the command at once."""
    import asyncio
    import threading
    from concurrent.futures import Future

    print(prompt, end="", file=sys.stderr, flush=True)
    line = Future[str]()
    line.set_running_or_notify_cancel()

    def read() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as raw:
            line.set_result(raw.readline().decode(sys.stdin.encoding, "replace"))

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)
