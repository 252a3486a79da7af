"""A cache for values that are computed from a store."""

import threading
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class VersionedCache(Generic[T]):
    """The most recently used values, each valid for one version of the data.

    Threads share it. Two of them may build the same value, but neither waits for the other.
    """

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, threading.Lock()
        self._values: dict[Hashable, tuple[Hashable, T]] = {}

    def get(self, key: Hashable, version: Hashable, build: Callable[[], T]) -> T:
        with self._lock:
            found = self._values.pop(key, None)
            if found and found[0] == version:
                self._values[key] = found
                return found[1]
        value = build()
        with self._lock:
            self._values[key] = (version, value)
            if len(self._values) > self._size:
                del self._values[next(iter(self._values))]
        return value
