"""The files under the roots, addressed by callers' paths. This module does not use MCP."""

import mimetypes
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from trunkline_common.errors import Code, Failure
from trunkline_files import disk, limits
from trunkline_files.move_lock import MoveLock
from trunkline_files.names import display_name
from trunkline_files.output import Output
from trunkline_files.reader import read_lines
from trunkline_files.roots import Roots, has_folder_suffix


class Workspace:
    """The served files. A path cannot be moved out of the roots while a call uses it."""

    def __init__(self, roots: Roots) -> None:
        self.roots = roots
        self._move_lock = MoveLock()

    @contextmanager
    def resolved(self, path: str) -> Generator[Path]:
        """Yield the real path, which stays inside the roots until the block ends."""
        with self._move_lock.shared(), disk.translate_errors(path):
            yield self.roots.resolve(path)

    @contextmanager
    def resolved_in_all_roots(self, path: str) -> Generator[list[Path]]:
        """Like `resolved`, but a relative path gives one path for each root that has it."""
        with self._move_lock.shared(), disk.translate_errors(path):
            yield self.roots.resolve_all(path)

    def run(self, path: str, action: Callable[[Path], Output]) -> Output:
        """Run `action` on `path`. If several roots have it, use the first and note the others."""
        with self.resolved_in_all_roots(path) as places:
            return action(places[0]).with_note(_other_roots_note(places))

    def read_several(self, paths: Sequence[str]) -> Output:
        """Read files within one result's size limit. One that fails does not stop the others."""
        sections: list[str] = []
        notes: list[str] = []
        max_chars = limits.MAX_RESULT_CHARS
        for path in paths:
            try:
                output = self.run(path, partial(read_lines, max_chars=max_chars))
            except Failure as failure:
                sections.append(f"{path}: Error - {failure.message}")
                continue
            sections.append(f"{path}:\n{output.text}\n")
            max_chars -= len(output.text)
            if output.note:
                notes.append(f"{path}: {output.note}")
        return Output("\n---\n".join(sections), " ".join(notes) or None)

    def read_media(self, path: str) -> tuple[bytes, str, str]:
        """Return the file's bytes, MIME type and URI."""
        with self.resolved(path) as file:
            data = disk.read_whole(file, limits.MAX_MEDIA_BYTES)
        mime_type, compression = mimetypes.guess_type(file)
        known = None if compression else mime_type
        return data, known or "application/octet-stream", file.as_uri()

    def move(self, source: str, destination: str) -> str | None:
        """Move a file or folder. Return a note if several roots have the source."""
        with self._move_lock.exclusive(), disk.translate_errors(source):
            note = _other_roots_note(self.roots.resolve_all(source))
            origin, target = self.roots.resolve_move(source, destination)
            if any(root.is_relative_to(origin) for root in self.roots.folders):
                message = f"{source} is or contains an allowed directory, so it cannot be moved."
                raise Failure(Code.PERMISSION_DENIED, message)
            origin.lstat()
            if has_folder_suffix(source) and not origin.is_dir():
                raise Failure(
                    Code.INVALID_ARGUMENT, f"source: {display_name(origin)} is not a folder."
                )
            if not origin.is_dir():
                require_file_name(destination, "destination")
            with disk.translate_errors(destination):
                disk.move(origin, target)
        return note


def require_file_name(path: str, argument: str) -> None:
    if has_folder_suffix(path):
        raise Failure(
            Code.INVALID_ARGUMENT,
            f"{argument}: {path} names a folder. Add the file's name, "
            "and use create_directory first if the folder does not exist.",
        )


def _other_roots_note(places: Sequence[Path]) -> str | None:
    first, *others = map(display_name, places)
    return f"This is {first}. There is also: {', '.join(others)}." if others else None
