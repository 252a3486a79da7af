"""Questions for the person at the terminal."""

import sys
from typing import TYPE_CHECKING

from trunkline.cli.output import say

if TYPE_CHECKING:
    from trunkline.guard.approvals import Question


def agree(_: "Question") -> bool:
    return True


async def approve(question: "Question") -> bool | None:
    return await confirm(question.summary, "Run it?")


async def repeat(question: "Question") -> bool | None:
    doubt = f"This was sent before, got no answer, and may have happened: {question.summary}"
    return await confirm(doubt, "Run it again?")


async def confirm(about: str, question: str) -> bool | None:
    """None if there is nobody to ask."""
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    say(about)
    line = await read_line(f"{question} [y/N] ")
    return line.strip().lower() in ("y", "yes", "是") if line else None


async def read_line(prompt: str) -> str:
    """In a thread that nothing waits for, so that Ctrl-C ends the command at once."""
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
