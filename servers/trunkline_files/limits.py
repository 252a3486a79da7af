"""The limits on one call's input, output and time. docs/files.md lists them."""

import time

MAX_RESULT_CHARS = 250_000
MAX_RESULT_ENTRIES = 2_000
MAX_FILE_BYTES = 16 * 1024 * 1024
MAX_SCANNED_BYTES = 256 * 1024 * 1024
MAX_MEDIA_BYTES = 10 * 1024 * 1024
MAX_PATH_CHARS = 4_096
MAX_PATTERN_CHARS = 2_000
MAX_LIST_ITEMS = 200
MAX_TREE_DEPTH = 50
MAX_DIFF_LINES = 10_000
MAX_SECONDS = 20


class Deadline:
    """The time by which a call must end: `MAX_SECONDS` after this object is created."""

    def __init__(self) -> None:
        self._end = time.monotonic() + MAX_SECONDS

    @property
    def passed(self) -> bool:
        return time.monotonic() >= self._end
