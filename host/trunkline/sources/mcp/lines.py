"""JSON-RPC messages, one a line, from a stream of bytes that may hold other things too."""

import logging
import re

from pydantic_core import from_json

from trunkline_common.json_values import Json, is_object

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 64 << 20
TOO_LARGE = f"it sent a message of more than {MAX_MESSAGE_BYTES >> 20} MB"
_ESCAPES = re.compile(
    rb"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})|(?P<half>\\u(?i:d[89a-f][0-9a-f]{2}))"
)
"""An escaped backslash, a whole surrogate pair, or half of one."""


class LineBuffer:
    """A buffer that splits a stream of bytes into lines, up to a maximum length."""

    def __init__(self) -> None:
        self._partial = bytearray()
        self.overflowed = False

    def feed(self, data: bytes) -> list[bytes]:
        """The lines that this completes."""
        lines: list[bytes] = []
        start = 0
        while not self.overflowed:
            end = data.find(b"\n", start)  # far quicker than `split` for a long line
            piece = data[start:] if end < 0 else data[start:end]
            if len(self._partial) + len(piece) > MAX_MESSAGE_BYTES:
                self.overflowed, self._partial = True, bytearray()
            elif end < 0:
                self._partial += piece
                break
            else:
                lines.append(b"".join((self._partial, piece)) if self._partial else piece)
                self._partial.clear()
                start = end + 1
        return lines


def parse_line(line: bytes) -> Json | None:
    """None for a line that is no message, such as a server's logging."""
    try:
        message = from_json(line)
    except ValueError:
        message = _parse_damaged(line)
    if is_object(message) and message.get("jsonrpc") == "2.0":
        return message
    log.debug("skipped a line that is no JSON-RPC message: %r", line[:200])
    return None


def repair_text(data: bytes) -> bytes:
    """JSON text with a few broken characters is better repaired than lost.

    JavaScript cuts text in the middle of a surrogate pair, and other languages in the middle of a
    character's bytes.
    """
    if not data.isascii():
        data = data.decode("utf-8-sig", errors="replace").encode()
    return repair_escapes(data)


def repair_escapes(data: bytes) -> bytes:
    if b"\\ud" not in data and b"\\uD" not in data:
        return data
    return _ESCAPES.sub(lambda escape: b"?" if escape["half"] else escape[0], data)


def _parse_damaged(line: bytes) -> object:
    """A progress bar may leave its last state before the message."""
    try:
        return from_json(repair_text(line[line.index(b'{"') :]))
    except ValueError:
        return None
