"""Reading parts of a text file of any size, in bounded memory."""

import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from trunkline_common.errors import Code, Failure
from trunkline_files import limits
from trunkline_files.disk import open_file
from trunkline_files.encoding import Encoding, require_text
from trunkline_files.output import Output

_PIECE_CHARS = 64 * 1024
_MAX_CHARACTER_BYTES = 4


def read_lines(
    path: Path,
    first: int = 1,
    last: int | None = None,
    column: int = 1,
    max_chars: int | None = None,
    codec: str | None = None,
) -> Output:
    """Read lines `first` to `last` with their own line ends, up to `max_chars` characters."""
    max_chars = limits.MAX_RESULT_CHARS if max_chars is None else max_chars
    with open_file(path) as file:
        encoding = require_text(path, file, codec)
        with encoding.reader(file, newline="") as stream:
            return _with_encoding_note(
                _read_range(stream, first, last, column, max_chars), encoding
            )


def read_head(path: Path, count: int, codec: str | None = None) -> Output:
    with open_file(path) as file:
        encoding = require_text(path, file, codec)
        with encoding.reader(file, newline="") as stream:
            output = _read_range(stream, 1, count, 1, limits.MAX_RESULT_CHARS)
    whole = Output(_without_line_end(output.text))
    return _with_encoding_note(output if output.note else whole, encoding)


def read_tail(path: Path, count: int, codec: str | None = None) -> Output:
    with open_file(path) as file:
        encoding = require_text(path, file, codec)
        # A little more than a result holds, so a character that the seek splits is never shown.
        characters = file.seek(0, os.SEEK_END) // _MAX_CHARACTER_BYTES
        window = limits.MAX_RESULT_CHARS + 16
        file.seek(max(characters - window, 0) * _MAX_CHARACTER_BYTES)
        text = encoding.decode(file.read((window + 1) * _MAX_CHARACTER_BYTES), errors="replace")
    lines = io.StringIO(text, newline="").readlines()
    tail = _without_line_end("".join(lines[max(len(lines) - count, 0) :]))
    if len(tail) <= limits.MAX_RESULT_CHARS:
        return _with_encoding_note(Output(tail), encoding)
    note = (
        f"Only the last {limits.MAX_RESULT_CHARS:,} characters fit. Use startLine for earlier ones."
    )
    return _with_encoding_note(Output(tail[-limits.MAX_RESULT_CHARS :], note), encoding)


def _read_range(
    stream: TextIO, first: int, last: int | None, column: int, max_chars: int
) -> Output:
    parts: list[str] = []
    line = 0
    for line, start, piece in _pieces(stream):
        if last is not None and line > last:
            break
        if line < first:
            continue
        skipped = max(column - start, 0) if line == first else 0
        wanted = piece[skipped:]
        if len(wanted) > max_chars:
            kept = "" if parts and start == 1 else wanted[:max_chars]
            return _truncated_output("".join(parts) + kept, line, start + skipped + len(kept))
        if wanted:
            parts.append(wanted)
            max_chars -= len(wanted)
    past_the_end = first > max(line, 1)
    return Output("".join(parts), f"The file ends at line {line}." if past_the_end else None)


def _with_encoding_note(output: Output, encoding: Encoding) -> Output:
    if output.text.isascii():
        return output
    if "\ufffd" in output.text:
        return output.with_note(
            f"Bytes that are not {encoding.codec} show as \ufffd. Try another encoding."
        )
    if encoding.is_guessed:
        return output.with_note(
            f"Read as {encoding.codec}, a guess. If the text looks wrong, set encoding."
        )
    return output


def _pieces(stream: TextIO) -> Iterator[tuple[int, int, str]]:
    """Yield (line number, column, text). A very long line comes in several pieces."""
    deadline = limits.Deadline()
    line, column, previous = 1, 1, ""
    while piece := stream.readline(_PIECE_CHARS):
        if previous.endswith("\n") or (previous.endswith("\r") and piece != "\n"):
            line, column = line + 1, 1
        if deadline.passed:
            message = f"Reached only line {line:,} in {limits.MAX_SECONDS} s. Use tail for the end."
            raise Failure(Code.TIMEOUT, message)
        yield line, column, piece
        column, previous = column + len(piece), piece


def _truncated_output(text: str, line: int, column: int) -> Output:
    place = f"startLine={line}" + (f", startColumn={column}" if column > 1 else "")
    return Output(text, f"There is more. Continue with read_text_file and {place}.")


def _without_line_end(text: str) -> str:
    return text.removesuffix("\n").removesuffix("\r")
