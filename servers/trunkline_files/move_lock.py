"""A lock that keeps a move from running at the same time as any other call.

A move can put a link where a checked path had a folder. If that happened between another call's
check and its use of the path, that call would follow the link out of the root.
"""

import threading
from collections.abc import Generator
from contextlib import contextmanager


class MoveLock:
    """A readers-writer lock. A move takes it exclusively, and other calls share it."""

    def __init__(self) -> None:
        self._entry_lock = threading.Lock()
        self._released = threading.Condition()
        self._shared_count = 0

    @contextmanager
    def shared(self) -> Generator[None]:
        with self._entry_lock, self._released:
            self._shared_count += 1
        try:
            yield
        finally:
            with self._released:
                self._shared_count -= 1
                self._released.notify_all()

    @contextmanager
    def exclusive(self) -> Generator[None]:
        with self._entry_lock:
            with self._released:
                self._released.wait_for(lambda: self._shared_count == 0)
            yield
