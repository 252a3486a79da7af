"""The garbage collector's settings for a process that runs one of our commands."""

import atexit
import gc

_ALLOCATIONS_BETWEEN_COLLECTIONS = 10_000


def collect_garbage_rarely() -> None:
    """Spare a command the collections that walk the MCP SDK's classes and free nothing.

    With Python's defaults, many run during the imports, and several more as the process exits.
    """
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
