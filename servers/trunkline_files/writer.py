"""Writing and editing a text file in the encoding and line ends that it already has."""

import io
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from trunkline_common.errors import Code, Failure
from trunkline_files import disk, limits
from trunkline_files.diff import format_diff
from trunkline_files.edits import apply_edit, common_prefix_and_suffix, with_line_ends_of
from trunkline_files.encoding import Encoding, detect, require_text
from trunkline_files.names import display_name
from trunkline_files.output import Output


def write_text(path: Path, text: str) -> str | None:
    """Create or replace a file. Return a note if its encoding had to change."""
    with disk.lock_for_change(path):
        version, encoding, note = disk.version(path), None, None
        if version:
            with disk.open_file(path) as file:
                encoding = detect(file)
                file.seek(0)
                old = file.read(limits.MAX_FILE_BYTES)
            if encoding:
                if "\ufffd" in text:  # It may replace bytes that a read could not decode.
                    _decode_strictly(path, old, encoding)
                text = with_line_ends_of(encoding.decode(old, errors="replace"), text)
        try:
            data = (encoding or Encoding()).encode(text)
        except UnicodeEncodeError:
            data, note = text.encode(), "The file is now UTF-8: its old encoding lacks a character."
        disk.replace(path, _check_size(data), version)
    return note


def edit_text(
    path: Path, edits: Sequence[tuple[str, str]], dry_run: bool, codec: str | None = None
) -> Output:
    """Apply each (old, new) edit in order. If one fails, none is applied."""
    with disk.lock_for_change(path):
        version = disk.version(path)
        data = disk.read_whole(path, limits.MAX_FILE_BYTES)
        encoding = require_text(path, io.BytesIO(data), codec)
        before = _decode_strictly(path, data, encoding)
        try:
            after, edited = _apply_all(before, data, encoding, edits)
        except UnicodeEncodeError as error:
            raise Failure(
                Code.INVALID_ARGUMENT,
                f"newText: the file is in {encoding.codec}, which has no "
                f"{error.object[error.start]!r}. Nothing was changed.",
            ) from None
        if _decode_strictly(path, _check_size(edited), encoding) != after:
            message = f"newText cannot be stored exactly in {encoding.codec}. Nothing was changed."
            raise Failure(Code.INVALID_ARGUMENT, message)
        if edited != data and not dry_run:
            disk.replace(path, edited, version)
    return format_diff(display_name(path), before, after)


def _apply_all(
    text: str, data: bytes, encoding: Encoding, edits: Sequence[tuple[str, str]]
) -> tuple[str, bytes]:
    # Shift-JIS and Big5 have two codes for some characters. Encoding the whole text again could
    # change which one is used.
    must_splice = encoding.encode(text) != data
    deadline = limits.Deadline()
    for index, (old, new) in enumerate(edits):
        if deadline.passed:
            message = "edits: too many for a file this size. Nothing was changed. Send fewer."
            raise Failure(Code.INVALID_ARGUMENT, message)
        edited = apply_edit(text, old, new, f"edits.{index}.oldText")
        if must_splice:
            data = _splice(data, text, edited, encoding)
        text = edited
    return text, data if must_splice else encoding.encode(text)


def _splice(data: bytes, old: str, new: str, encoding: Encoding) -> bytes:
    """Change `data`, which decodes to `old`, only in the bytes where `new` differs."""
    start, end = common_prefix_and_suffix(old, new)
    head = len(encoding.bom) + len(old[:start].encode(encoding.codec))
    tail = len(data) - len(old[len(old) - end :].encode(encoding.codec))
    return data[:head] + new[start : len(new) - end].encode(encoding.codec) + data[tail:]


def _decode_strictly(path: Path, data: bytes, encoding: Encoding) -> str:
    with suppress(UnicodeError):
        return encoding.decode(data)
    raise Failure(
        Code.CONFLICT,
        f"{display_name(path)} is not valid {encoding.codec}, so this would damage other parts "
        "of it. Nothing was changed. Tell the user.",
    )


def _check_size(data: bytes) -> bytes:
    if len(data) > limits.MAX_FILE_BYTES:
        message = f"The file would be over the limit of {limits.MAX_FILE_BYTES:,} bytes."
        raise Failure(Code.INVALID_ARGUMENT, message)
    return data
