"""The garbage collector's settings for a process that runs one of our commands."""

import atexit
import gc

_ALLOCATIONS_IN_A_START = 300_000
"""More than the imports of any command make."""
_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000
"""A gateway's full collection walks the connections of all persons, so it must be rare."""


def collect_garbage_rarely() -> None:
    """Spare a command the collections that walk imported classes and free nothing.

    With Python's defaults, many run during the imports, and several more as the process exits.
    The start lasts until `end_start`, or until the first collection.
    """
    gc.set_threshold(_ALLOCATIONS_IN_A_START)
    gc.callbacks.append(_after_collection)
    atexit.register(gc.freeze)


def end_start() -> None:
    """For a process that now begins to serve. What it has loaded is never walked again."""
    if _after_collection in gc.callbacks:
        gc.callbacks.remove(_after_collection)
        gc.freeze()
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)


def _after_collection(phase: str, _details: object) -> None:
    if phase == "stop":
        end_start()
