"""Writing and editing a text file in the encoding and line ends that it already has."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trunkline_common.errors import Code, Failure
from trunkline_files import disk, limits
from trunkline_files.diff import show_changes
from trunkline_files.edits import apply_edit, with_line_ends_of
from trunkline_files.encoding import SAMPLE_BYTES, Encoding, detect, require_text
from trunkline_files.names import shown
from trunkline_files.output import Output


def write_text(path: Path, text: str) -> str | None:
    """Returns a note if the file's encoding had to change."""
    with disk.changing(path):
        seen, sample, note = disk.version(path), b"", None
        if seen:
            with disk.open_file(path) as file:
                sample = file.read(SAMPLE_BYTES)
        encoding = detect(sample)
        if encoding:
            text = with_line_ends_of(encoding.decode(sample, errors="replace"), text)
        try:
            data = (encoding or Encoding()).encode(text)
        except UnicodeEncodeError:
            data, note = text.encode(), "The file is now UTF-8: its old encoding lacks a character."
        disk.replace(path, _within_limit(data), seen)
    return note


def edit_text(path: Path, edits: Sequence[tuple[str, str]], dry_run: bool) -> Output:
    """Apply each (old, new) in turn: all of them, or none."""
    with disk.changing(path):
        seen = disk.version(path)
        data = disk.read_whole(path, limits.FILE_BYTES)
        encoding = require_text(path, data)
        before = _decode_exactly(path, data, encoding)
        after = _apply_all(before, edits)
        try:
            edited = _within_limit(encoding.encode(after))
        except UnicodeEncodeError as error:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"newText: the file is in {encoding.codec}, which has no "
                f"{error.object[error.start]!r}. Nothing was changed.",
            ) from None
        if edited != data and not dry_run:
            disk.replace(path, edited, seen)
    return show_changes(shown(path), before, after)


def _apply_all(text: str, edits: Sequence[tuple[str, str]]) -> str:
    deadline = limits.Deadline()
    for index, (old, new) in enumerate(edits):
        if deadline.passed:
            message = "edits: too many for a file this size. Nothing was changed. Send fewer."
            raise Failure(Code.INVALID_ARGUMENT, message)
        text = apply_edit(text, old, new, f"edits.{index}.oldText")
    return text


def _decode_exactly(path: Path, data: bytes, encoding: Encoding) -> str:
    with suppress(UnicodeError):
        text = encoding.decode(data)
        if encoding.encode(text) == data:
            return text
    raise Failure(
        Code.CONFLICT,
        f"{shown(path)} is not clean {encoding.codec}, so an edit would damage other parts of it. "
        "Nothing was changed. Tell the user.",
    )


def _within_limit(data: bytes) -> bytes:
    if len(data) > limits.FILE_BYTES:
        message = f"The file would be over the limit of {limits.FILE_BYTES:,} bytes."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return data
