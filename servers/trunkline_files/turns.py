"""Keeps moves apart from every other call.

A move can put a link where a checked path had a folder. Were it to land between another
call's check and its use of the path, that call would follow the link out of the root.
"""

import threading
from collections.abc import Generator
from contextlib import contextmanager


class Turns:
    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._left = threading.Condition()
        self._sharing = 0

    @contextmanager
    def shared(self) -> Generator[None]:
        with self._entrance, self._left:
            self._sharing += 1
        try:
            yield
        finally:
            with self._left:
                self._sharing -= 1
                self._left.notify_all()

    @contextmanager
    def alone(self) -> Generator[None]:
        with self._entrance:
            with self._left:
                self._left.wait_for(lambda: self._sharing == 0)
            yield
