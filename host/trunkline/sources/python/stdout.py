"""Keeping what the user's code prints out of a command's own output, which programs parse."""

import logging
import os
import sys
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, redirect_stdout
from contextvars import ContextVar
from typing import Any, TextIO, cast

owns_stdout = ContextVar("owns_stdout", default=False)
"""True in the command's own code. A thread that the user's code starts has the default."""


class _StdoutByOwner:
    """Stands for `sys.stdout`. It is stderr for everyone but the command."""

    def __init__(self, stdout: TextIO) -> None:
        self._stdout = stdout

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stdout if owns_stdout.get() else sys.stderr, name)


@contextmanager
def reserved_stdout(*, from_children: bool) -> Generator[None]:
    """Within the block, only the caller and its tasks write to stdout, unless that is a terminal.

    With `from_children`, a process that is started in the block does not inherit it either.
    """
    with ExitStack() as stack:
        if not sys.stdout.isatty():
            stdout = sys.stdout
            if from_children and stdout is sys.__stdout__:
                stdout = stack.enter_context(_moved_stdout())
            stack.callback(owns_stdout.reset, owns_stdout.set(True))
            stack.enter_context(redirect_stdout(cast(TextIO, _StdoutByOwner(stdout))))
        yield


def move_log_handlers_to_stderr() -> None:
    """A handler that the user's code gives stdout would also get the command's own log records."""
    loggers = [logging.root, *list(logging.root.manager.loggerDict.values())]
    for handler in (one for logger in loggers for one in getattr(logger, "handlers", ())):
        if isinstance(getattr(handler, "stream", None), _StdoutByOwner):
            handler.setStream(sys.stderr)


@contextmanager
def _moved_stdout() -> Generator[TextIO]:
    sys.stdout.flush()
    with os.fdopen(os.dup(1), "w", 1, sys.stdout.encoding, sys.stdout.errors) as moved:
        os.dup2(2, 1)
        try:
            yield moved
        finally:
            os.dup2(moved.fileno(), 1)
